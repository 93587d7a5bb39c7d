"""A script that stands between a run and Terraform, so that Terraform stops in good order even if the run is killed.

    python supervisor.py MARK PROGRAM ARGUMENT...

Each byte on standard input interrupts the program, and so does the end of that input, unless it has been interrupted
already. Its output is passed on for as long as anybody reads it: a broken pipe would end it before it saved its state.
The file MARK, if one is named, is removed once the program is known to have ended in good order.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading

# What Terraform says when it abandons its calls in flight, and when it cannot write its state.
_DISORDER = (b"Two interrupts received", b"Error: Failed to persist state")


def main(mark: str, *command: str) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Not SIG_IGN, which the program would inherit.
        signal.signal(number, lambda *_: None)
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, process_group=0)
    except OSError as error:
        os.write(2, f"Error: {error}\n".encode())
        _remove(mark)
        return 127
    interrupts = 0

    def listen() -> None:
        nonlocal interrupts
        while os.read(0, 1) or not interrupts:
            interrupts += 1
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGINT)

    assert child.stdout
    assert child.stderr
    disorder = threading.Event()
    streams = ((child.stdout.fileno(), 1, disorder), (child.stderr.fileno(), 2, disorder))
    relays = [threading.Thread(target=_relay, args=it, daemon=True) for it in streams]
    for thread in (*relays, threading.Thread(target=listen, daemon=True)):
        thread.start()
    status = child.wait()
    # Any other is a crash, or terragrunt's word for a Terraform that was killed.
    has_crashed = status not in (0, 1)
    if has_crashed:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)  # Its plugins, which nothing else would end.
    for thread in relays:
        thread.join()
    # Counting is not enough, as terragrunt sends a second interrupt of its own.
    if not has_crashed and not (status and (interrupts > 1 or disorder.is_set())):
        _remove(mark)
    return status if status >= 0 else 128 - status


def _relay(source: int, target: int, disorder: threading.Event) -> None:
    recent = b""
    while data := os.read(source, 2**16):
        recent = recent[-max(map(len, _DISORDER)) :] + data
        if any(sign in recent for sign in _DISORDER):
            disorder.set()
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(target, data) :]


def _remove(mark: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(mark)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
