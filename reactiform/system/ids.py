"""The ids of objects, states, tokens and locks."""

from uuid6 import uuid7


def new_id() -> str:
    return str(uuid7())
