"""Reading JSON that people and other tools have saved, edited and merged."""

from __future__ import annotations

import collections
import json
from decimal import Decimal
from typing import Any, NoReturn

import msgspec

from reactiform.values.text import quoted

MOST_DIGITS = 4300
"""Python's own limit for a whole number. Here it holds for the zeros that an exponent stands for, too."""


class BadJson(Exception):
    """Its text follows the name of the file in a sentence, and quotes none of its values."""


def load(data: bytes) -> Any:
    """A number with a fraction is a `Decimal`. Whatever is read can be written again, and nothing is dropped."""
    try:
        document = json.loads(data, parse_float=_number, parse_constant=_no_number, object_pairs_hook=_once_each)
        msgspec.json.encode(document)
        return document
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            problem = "is empty"
        elif error.doc.lstrip().startswith("{") and _ends_early(error):
            problem = "is truncated: it ends in the middle of its JSON"
        else:
            problem = f"is not JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except UnicodeDecodeError as error:
        if error.end >= len(error.object):
            problem = "is truncated: it ends in the middle of a character"
        else:
            problem = f"is not text in UTF-8 or UTF-16, at byte {error.start}"
    except UnicodeEncodeError:
        problem = "holds a lone surrogate, which is half of a character"
    except (ValueError, ArithmeticError):
        problem = "holds a number that is not finite, or has thousands of digits"
    except RecursionError:
        problem = "is nested too deeply"
    raise BadJson(problem)


def _number(spelling: str) -> Decimal:
    number = Decimal(spelling)
    return number if abs(number.adjusted()) < MOST_DIGITS else _no_number(spelling)


def _no_number(spelling: str) -> NoReturn:
    raise ValueError(spelling)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise BadJson(f"names {quoted(key[:200])} twice in one object")
    return found


def _ends_early(error: json.JSONDecodeError) -> bool:
    """Whether all that follows the fault is the start of one token."""
    rest = error.doc[error.pos :].rstrip()
    if error.msg.startswith("Unterminated string"):
        return True
    return error.msg != "Extra data" and len(rest) <= len("uFFFF") and not any(mark in rest for mark in '"]}')
