"""Schema text as Python literals. No such text enters generated code in any other way, comments included."""

from __future__ import annotations

import re

from reactiform.values.text import printable_lines, quoted


def literal(value: str | bool | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(quoted, value))}]"
    return quoted(value) if isinstance(value, str) else repr(value)


def docstring(text: str, indent: str = "") -> str:
    # A quote is escaped if another follows it, be it the first of the closing three.
    body = re.sub(r'"(?="|\Z)', r'\\"', printable_lines(text.replace("\r\n", "\n").replace("\\", "\\\\")))
    first, *rest = body.split("\n")
    if not rest:
        return f'{indent}"""{first}"""'
    return "\n".join([f'{indent}"""{first}', *(line and indent + line for line in rest), f'{indent}"""'])
