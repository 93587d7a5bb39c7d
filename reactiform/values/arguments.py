"""Checks of the arguments that users pass, whose errors name the keyword."""

from __future__ import annotations

import inspect
import math
import sys
from typing import Any, get_args

from reactiform.values.errors import DeclarationError
from reactiform.values.text import kind_of, suggestion


def check_kind(keyword: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        hint = " Is an await missing?" * inspect.iscoroutine(value)
        raise DeclarationError(f"{keyword} must be {wanted}, but got {kind_of(value)}.{hint}")


def check_count(keyword: str, value: object, least: int) -> None:
    if type(value) is not int or value < least:
        raise DeclarationError(f"{keyword} must be a whole number of at least {least}, but got {value!r}.")


def check_seconds(keyword: str, value: object) -> None:
    is_in_range = isinstance(value, int | float) and (0 <= value <= sys.float_info.max or value == math.inf)
    if isinstance(value, bool) or not is_in_range:
        raise DeclarationError(f"{keyword} must be a number of seconds, zero or more, but got {value!r}.")


def check_choice(keyword: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise DeclarationError(f"{keyword} cannot be {value!r}.{suggestion(str(value), get_args(choices))}")
