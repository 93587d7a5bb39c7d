"""Child processes that are cheap to start: each is forked from one that has the library loaded."""

import asyncio
import contextlib
import multiprocessing

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["reactiform", "reactiform.backends.file", "anyio._backends._asyncio", "sqlite3"])


def _main(work, *arguments):
    asyncio.run(work(*arguments))


@contextlib.contextmanager
def child(work, *arguments):
    """Run `await work(line, *arguments)` in a process, and give that with the other end of `line`. Leaving kills it."""
    ours, theirs = _CONTEXT.Pipe()
    process = _CONTEXT.Process(target=_main, args=(work, theirs, *arguments), daemon=True)
    with ours:
        with theirs:
            process.start()
        try:
            yield process, ours
        finally:
            process.kill()
            process.join()


def remaining(line):
    """All that a child which has ended had still to say."""
    messages = []
    with contextlib.suppress(EOFError):
        while True:
            messages.append(line.recv())
    return messages
