from reactiform import App, Stack
from reactiform.values import urns


def app(*members):
    return App("local", Stack("main", *members))


def actions(plan):
    return {urns.parse(change.urn).id: change.action for change in plan.changes}


def names(folder):
    return sorted(path.name for path in folder.iterdir())
