"""The process's standard streams, set up so that whatever happens to them cannot break off a deploy."""

from __future__ import annotations

import errno
import io
import os
import select
import sys
from typing import Any


class _TolerantFile(io.FileIO):
    """Drops what it cannot write. Else a `print` in a provider would fail its call once the reader has left."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            while (size := super().write(data)) is None:  # Somebody has made the pipe non-blocking.
                select.select([], [self], [])
        except OSError as error:
            self.error = error
            return len(data)
        return size


_output: _TolerantFile | None = None


def take_over() -> None:
    """Standard output becomes `sys.stdout`'s alone: child processes and C libraries get standard error in its place."""
    global _output
    # The number of a closed stream would go to the next file that is opened, which may be the state.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    _output = _TolerantFile(os.dup(1), "w", closefd=False)
    os.dup2(2, 1)
    sys.stdout, sys.stderr = _text(_output, sys.stdout), _text(_TolerantFile(2, "w", closefd=False), sys.stderr)


def _text(file: _TolerantFile, like: Any) -> io.TextIOWrapper:
    encoding = like and like.encoding
    return io.TextIOWrapper(io.BufferedWriter(file), encoding, "backslashreplace", line_buffering=True)


def output_error() -> str | None:
    """Why standard output could not be written, if so. A pipe closed by its reader, such as `head`, is no error."""
    error = _output and _output.error
    return f"Cannot write to standard output: {error.strerror}." if error and error.errno != errno.EPIPE else None
