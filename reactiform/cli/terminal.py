"""All that the commands write and read. Whatever passes through here is shown as text, never acted on."""

from __future__ import annotations

import io
import logging
import os
import sys

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from reactiform.render.text import Line, Tone
from reactiform.text import printable, printable_lines

_STYLES: dict[Tone, Style | None] = {
    "plain": None,
    "add": Style(color="green"),
    "change": Style(color="yellow"),
    "remove": Style(color="red"),
    "note": Style(dim=True),
    "warning": Style(color="yellow", bold=True),
    "refusal": Style(color="red", bold=True),
}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # A reader that has seen enough, such as `head`, is no reason to stop half way through a deploy.
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())

    def lines(self, lines: tuple[Line | str, ...]) -> None:
        segments = []
        for line in lines:
            text, tone = Line(line) if isinstance(line, str) else line
            segments += [Segment(printable_lines(text), _STYLES[tone]), Segment.line()]
        self.print(Segments(segments), end="", crop=False)


_out = _Console()
_err = _Console(stderr=True)


def prepare() -> None:
    """Make every value printable: an integer of any size, and any character in any locale."""
    sys.set_int_max_str_digits(0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def say(*lines: Line | str) -> None:
    _out.lines(lines)


def complain(*lines: Line | str) -> None:
    _err.lines(lines)


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def agrees(question: str) -> bool:
    _err.print(Segments([Segment(f"{printable(question)} [y/N] ")]), end="", crop=False)
    answer = sys.stdin.buffer.readline()
    if not answer.endswith(b"\n"):
        complain("")
    return answer.strip().lower() in (b"y", b"yes")


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(Line(self.format(record), "note"))


def log_everything() -> None:
    """Of reactiform's alone: the debug output of HTTP clients holds credentials."""
    handler = _Log()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("reactiform")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
