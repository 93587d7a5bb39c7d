"""The command line and the environment as lines of text."""

import re
import tempfile
from pathlib import Path

import reactiform
from reactiform.cli.commands import cli
from reactiform.cli.records import FIELDS, STAND_INS
from tests.cli.support import call

_STATUSES = {
    "success": ["plan", "infra.py"],
    "a usage error": ["plan"],
    "a failure": ["outputs", "infra.py"],
    "no consent": ["deploy", "infra.py"],
    "changes under --detailed-exitcode": ["plan", "infra.py", "--detailed-exitcode"],
    "no changes under --detailed-exitcode": ["plan", "infra.py", "--destroy", "--detailed-exitcode"],
}


def commands(parent=cli, path=()):
    for name in parent:
        if not name.startswith("-"):
            child = parent[name]
            yield from [((*path, name), child)] if child.default_command else commands(child, (*path, name))


def arguments_of(command):
    return command.assemble_argument_collection(default_parameter=cli.default_parameter)


def _command(name, command):
    arguments = [it for it in arguments_of(command) if it.parse and not it.children]
    words = [name]
    for it in arguments:
        if not it.name.startswith("-"):
            word = it.name + "..." * it.is_var_positional()
            words.append(word if it.required else f"[{word}]")
        elif it.required:
            words.append(it.name)
    yield " ".join(words)
    for it in arguments:
        if it.name.startswith("-"):
            count, default = it.token_count()[0], it.field_info.default
            for spelling in it.names:
                has_default = bool(count) and not it.required and default not in (None, (), "")
                facts = " VALUE" * count + " (repeatable)" * (default == ()) + f" (default {default})" * has_default
                yield f"{name} {spelling}{facts}"
        yield from (f"{name} {it.name} may be {choice}" for choice in it.get_choices() or ())


def _statuses():
    with tempfile.TemporaryDirectory() as folder:
        (here := Path(folder, "here")).mkdir()
        call("init", cwd=here)
        for case, arguments in _STATUSES.items():
            yield f"exit status {call(*arguments, cwd=here, status=None).returncode}: {case}"


def mentioned(pattern, files="*.py"):
    sources = Path(reactiform.__file__).parent.rglob(files)
    return sorted({name for path in sources for name in re.findall(pattern, path.read_text("utf-8"))})


def lines():
    yield from (f"reactiform {flag}" for flag in (*cli.help_flags, *cli.version_flags))
    for path, command in sorted(commands(), key=lambda it: it[0]):
        yield from _command(" ".join(("reactiform", *path)), command)
    yield from _statuses()
    for kind, fields in sorted(FIELDS.items()):
        yield from (f"JSON line {kind}: {field}" for field in fields.split())
    yield from (f"JSON stand-in: {type}" for type in STAND_INS.values())
    yield from (f"environment variable {name}" for name in mentioned(r'"(REACTIFORM_\w+)"'))
    yield from (f"span attribute {name}" for name in mentioned(r'"(reactiform\.\w+|error\.type)"', "tracing.py"))
    yield from (f"logger {name}" for name in mentioned(r'getLogger\("(reactiform[\w.]*)"\)'))
