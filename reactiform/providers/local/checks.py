"""Checks of inputs during a plan. Each passes a value that is absent or not known yet."""

from __future__ import annotations

from types import UnionType
from typing import Any, TypeGuard

from reactiform.values.errors import ResourceError
from reactiform.values.marks import UNKNOWN
from reactiform.values.text import kind_of


def bad(field: str, problem: str) -> ResourceError:
    return ResourceError(f"field {field}: {problem}")


def is_given(value: Any, field: str, kind: type | UnionType, what: str) -> TypeGuard[Any]:
    """Whether there is a value to look at. It raises if that is of the wrong kind."""
    if value is None or value is UNKNOWN:
        return False
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise bad(field, f"must be {what}, but got {kind_of(value)}.")
    return True


def check_os_text(value: Any, field: str) -> None:
    """For a string that is handed to the operating system, where `None` is no value."""
    if value is None:
        raise bad(field, "must be a string, but got None.")
    if is_given(value, field, str, "a string") and "\0" in value:
        raise bad(field, "must not contain a NUL character.")


def check_path(value: Any, field: str) -> None:
    if is_given(value, field, str, "a string or a Path"):
        check_os_text(value, field)
        if not value:
            raise bad(field, "must not be empty.")


def check_range(value: Any, field: str, least: int, most: int) -> None:
    if is_given(value, field, int, "an int") and not least <= value <= most:
        raise bad(field, f"must be from {least} to {most}.")
