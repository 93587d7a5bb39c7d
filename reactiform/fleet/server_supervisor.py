"""A script: run the development server until nobody uses it. `development.py` describes the locks."""

import fcntl
import os
import subprocess
import sys
import threading

_GRACE = 10


def supervise(address_lock: int, command: list[str]) -> None:
    server = subprocess.Popen(command, pass_fds=[address_lock])

    def stop_when_unused() -> None:
        fcntl.flock(os.open("users", os.O_RDONLY), fcntl.LOCK_EX)
        server.terminate()
        threading.Event().wait(_GRACE)
        server.kill()

    threading.Thread(target=stop_when_unused, daemon=True).start()
    server.wait()
    # Release this before exiting releases `users`, or a process waiting for `users` would trust the dead address.
    os.close(address_lock)


# Fork and let the parent exit, so that the caller is not left with a child process to reap.
if __name__ == "__main__" and os.fork() == 0:
    supervise(int(sys.argv[1]), sys.argv[2:])
