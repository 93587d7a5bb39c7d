"""A script: run the development server until nobody uses it. `development.py` describes the locks."""

import fcntl
import os
import subprocess
import sys
import threading

_GRACE = 10


def keep(address_lock: int, command: list[str]) -> None:
    server = subprocess.Popen(command, pass_fds=[address_lock])

    def stop_when_unused() -> None:
        fcntl.flock(os.open("users", os.O_RDONLY), fcntl.LOCK_EX)
        server.terminate()
        threading.Event().wait(_GRACE)
        server.kill()

    threading.Thread(target=stop_when_unused, daemon=True).start()
    server.wait()
    # Before `users`, or whoever waits for that would take the address for a live one.
    os.close(address_lock)


# The fork leaves whoever started this no child to wait for.
if __name__ == "__main__" and os.fork() == 0:
    keep(int(sys.argv[1]), sys.argv[2:])
