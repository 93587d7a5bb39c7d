"""What the tests' other processes do: `python -m tests.backends.file.actors ROLE ROOT ...`."""

import asyncio
import itertools
import os
import signal
import subprocess
import sys

from reactiform.backends import FileBackend
from reactiform.values.errors import LockError
from tests.support.backends import CHANGE, OLD, Intercepted, acquire, append, content, save


def say(text):
    print(text, flush=True)


def hold(root, child=None):
    """Take the lock, then try to write once told to."""
    backend = FileBackend(root)
    lease = asyncio.run(acquire(backend))
    asyncio.run(save(backend, lease, put=OLD))
    # Either child lives until the test closes the standard input that they share.
    if child == "fork" and os.fork() == 0:
        say("holding")
        sys.stdin.read()
        os._exit(0)
    if child == "exec":
        echo = "import sys; print('holding', flush=True); sys.stdin.read()"
        subprocess.Popen([sys.executable, "-c", echo], close_fds=False).wait()
    if child:
        signal.pause()
    say("holding")
    sys.stdin.readline()
    try:
        asyncio.run(append(backend, b"late\n", lease))
        say("written")
    except LockError as error:
        say(error.reason)
    asyncio.run(backend.lock.release(lease))


def suspend_in_mid_write(root):
    def stop(name, args):
        if name == "write":
            Intercepted(lambda name, args: None)
            os.kill(os.getpid(), signal.SIGSTOP)

    backend = FileBackend(root)
    lease = asyncio.run(acquire(backend))
    asyncio.run(save(backend, lease, put=OLD))
    Intercepted(stop)
    asyncio.run(append(backend, b"resumed\n", lease))


def die_at_each_call(root, which):
    """In one new store after another, kill a save one system call later. Say how many were killed."""

    async def doomed(backend, point):
        if which == "later":
            await save(backend, put=OLD)
        calls = itertools.count()
        Intercepted(lambda name, args: next(calls) == point and os.kill(os.getpid(), signal.SIGKILL))
        await save(backend, await acquire(backend), **(CHANGE if which == "later" else {"put": OLD}))

    for point in itertools.count():
        if (pid := os.fork()) == 0:
            asyncio.run(doomed(FileBackend(f"{root}/{point}"), point))
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) != -signal.SIGKILL:
            say(point)
            sys.exit(code)


def count(root, lock_id, times):
    """Add to a counter under the lock, which only works if nobody else has it."""

    async def run():
        backend = FileBackend(root)
        for _ in range(int(times)):
            while True:
                try:
                    lease = await acquire(backend, lock_id)
                    break
                except LockError:
                    await asyncio.sleep(0.002)
            number = b"%d" % (int((await content(backend))["state.json"]) + 1)
            await save(backend, lease, put={"state.json": number, "journal.jsonl": number})
            await append(backend, b"!", lease)
            await backend.lock.release(lease)

    say("ready")
    sys.stdin.readline()
    asyncio.run(run())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
