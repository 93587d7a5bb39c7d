"""Following downloads. Nothing is shown unless the program asks for it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import attrs


@attrs.frozen
class Download:
    """How far a download is, in bytes. Its last report has `ended` set, whether it succeeded or not."""

    source: str
    version: str
    received: int
    total: int | None
    ended: bool = False


_watchers: ContextVar[tuple[Callable[[Download], object], ...]] = ContextVar("download_watchers", default=())


def report(download: Download) -> None:
    for watcher in _watchers.get():
        watcher(download)


@contextlib.contextmanager
def watch_downloads(callback: Callable[[Download], object]) -> Iterator[None]:
    """Call `callback`, on the event loop, as plugins are downloaded by this block and the tasks that it starts."""
    token = _watchers.set((*_watchers.get(), callback))
    try:
        yield
    finally:
        _watchers.reset(token)


@contextlib.contextmanager
def show_downloads() -> Iterator[None]:
    """Draw a bar on standard error for each download of this block, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, progress.TaskID] = {}

    def draw(download: Download) -> None:
        name = f"{download.source} {download.version}"
        if name not in tasks:
            tasks[name] = bars.add_task(name, total=download.total)
            bars.start()
        bars.update(tasks[name], completed=download.received)
        if download.ended:
            # The terminal is given back between downloads, for prompts and other displays.
            if len(tasks) == 1:
                bars.stop()
            bars.remove_task(tasks.pop(name))

    try:
        with watch_downloads(draw):
            yield
    finally:
        if tasks:
            bars.stop()
