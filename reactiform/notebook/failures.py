"""Errors: as a card when one is displayed, and as a short traceback when a cell raises one."""

from __future__ import annotations

import traceback
from collections.abc import Iterator

from reactiform.notebook import markup
from reactiform.notebook.markup import MOST_NOTICES, Html, View, badge, block, card, tag
from reactiform.notebook.timeline import badges, timeline
from reactiform.render.frames import own_frames, without_strings
from reactiform.render.timings import Timings
from reactiform.values.displayed import source_name
from reactiform.values.errors import ReactiformError
from reactiform.values.promises import error_name
from reactiform.values.text import printable, printable_lines
from reactiform.workspace import AppError, details_of

_MOST_FRAMES = 5
_MOST_LINES = 60
_RED, _GREEN, _RESET = "\x1b[31m", "\x1b[32m", "\x1b[0m"


def _message(error: BaseException) -> list[str]:
    lines = "\n".join([str(error), *getattr(error, "__notes__", ())]).split("\n")
    rest = [f"... {len(lines) - _MOST_LINES:,} more lines not shown. See str(error)."] * (len(lines) > _MOST_LINES)
    return [printable_lines(markup.clipped(line)) for line in lines[:_MOST_LINES]] + rest


def _places(frames: list[traceback.FrameSummary]) -> Iterator[tuple[str, str]]:
    for frame in frames[-_MOST_FRAMES:]:
        function = "" if frame.name == "<module>" else f", in {frame.name}"
        place = f"{source_name(frame.filename)}, line {frame.lineno}{function}"
        yield printable(place), printable(markup.clipped(without_strings(frame.line or ""), 200))


def _origin(error: BaseException) -> tuple[tuple[str, str], ...]:
    """Where the user's code raised what caused `error`. The engine has already dropped a cause that tells a secret."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and not any(cause is link for link in chain):
        chain.append(cause)
        if frames := own_frames(cause):
            return tuple(_places(frames))
    if type(error) is ReactiformError and error.__cause__:
        # None of the user's code took part, so ours is what a report of this fault needs.
        return tuple(_places(traceback.extract_tb(error.__cause__.__traceback__)))
    return ()


def _roots(error: ReactiformError) -> tuple[ReactiformError, ...]:
    return error.errors if isinstance(error, AppError) else (error,)


def _timings(error: ReactiformError) -> Timings | None:
    timings = details_of(error.deployment)[1] if isinstance(error, AppError) and error.deployment else None
    if timings:
        timings.update()
    return timings if timings and timings.ended else None


def error_view(error: ReactiformError) -> View:
    def source(places: tuple[tuple[str, str], ...]) -> Html:
        return [markup.footnote(place, ": ", markup.code(line)) for place, line in places]

    roots, timings = _roots(error), _timings(error)
    message = tag("div", (f"{line}\n" for line in _message(error)), style="white-space:pre-wrap")
    origins = dict.fromkeys(_origin(root) for root in roots[:MOST_NOTICES])
    html = card(
        error_name(error),
        badges(timings) if timings else badge("error", "refusal"),
        block("refusal", message, map(source, origins)),
        timeline(timings, is_open=not timings.was_shown)[0] if timings else None,
    )
    return View(html, f"{error_name(error)}: " + "\n".join(_message(error)))


def failed_run_view(error: ReactiformError, name: str) -> View | None:
    """What the run behind a raised error got done, unless the cell shows that already."""
    timings = _timings(error)
    if timings is None or timings.was_shown:
        return None
    # IPython asks for a traceback twice: to show it, and for its history.
    timings.was_shown = True
    bars, path = timeline(timings)
    return View(card(name, badges(timings), bars), markup.plain(path))


def traceback_lines(error: ReactiformError, name: str) -> list[str]:
    def source(places: tuple[tuple[str, str], ...]) -> list[str]:
        return [f"{_GREEN}{place}{_RESET}\n    {line}" for place, line in places]

    lines = source(tuple(_places(own_frames(error))))
    lines.append(f"{_RED}{name}{_RESET}: " + "\n".join(_message(error)))
    for origin in dict.fromkeys(_origin(root) for root in _roots(error)[:MOST_NOTICES]):
        lines += ["\nCaused at:", *source(origin)] if origin else []
    return lines
