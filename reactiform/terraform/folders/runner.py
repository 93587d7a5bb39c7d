"""Running tofu or terraform in a folder, by itself or through terragrunt."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import anyio
from anyio.abc import ByteReceiveStream, Process

from reactiform.terraform.folders.directory import RenderDirectory
from reactiform.values.arguments import check_kind
from reactiform.values.errors import DeclarationError
from reactiform.values.text import printable, quoted

Executable: TypeAlias = str | os.PathLike[str]

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
# Each would have Terraform keep its state or its working files elsewhere.
_WITHHELD = ("TF_WORKSPACE", "TF_DATA_DIR", "TF_ENCRYPTION")


class ProcessResult(NamedTuple):
    status: int
    output: bytes
    errors: bytes


def _found(keyword: str, given: Executable | None, *usual: str) -> str:
    check_kind(keyword, given, str | os.PathLike | None, "the name or path of a program")
    names = usual if given is None else (os.fspath(given),)
    if path := next(filter(None, map(shutil.which, names)), None):
        return os.path.abspath(path)
    raise DeclarationError(f"Cannot find {' or '.join(map(quoted, names))}. Install it, or give its path.")


class TerraformRunner:
    """Constructing this looks on the disk."""

    def __init__(self, directory: RenderDirectory, program: Executable | None, terragrunt: bool | Executable) -> None:
        self._directory = directory
        self._terraform = _found("program=", program, "tofu", "terraform")
        self._terragrunt = None
        if terragrunt is not False:
            self._terragrunt = _found("terragrunt=", None if terragrunt is True else terragrunt, "terragrunt")
        self.name = os.path.basename(self._terraform)
        self.paths = (self._terraform, self._terragrunt)
        self._live: set[Process] = set()

    async def init(self, folder: str, variables: Mapping[str, str], mirrors: Iterable[Path]) -> ProcessResult:
        """With `mirrors`, plugins come from those folders alone."""
        # The folders pin exact versions, so `-upgrade` only updates the lock file to those.
        return await self.run(folder, ["init", "-upgrade", "-no-color"], variables, mirrors=mirrors)

    async def run(
        self,
        folder: str,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        *,
        mirrors: Iterable[Path] = (),
        mark: Path | None = None,
        on_line: Callable[[str], None] | None = None,
    ) -> ProcessResult:
        """If this is cancelled, Terraform is interrupted and waited for.

        A command that changes the state gets a `mark`: a file that is removed only if Terraform ends in good order.
        """
        watched = [str(mark), str(self._directory.state_path(folder))] if mark else ["", ""]
        environment = self._environment(folder, variables, mirrors)
        command = [self._terragrunt, "run", "--"] if self._terragrunt else [self._terraform]
        await anyio.lowlevel.checkpoint()
        with anyio.CancelScope(shield=True), self._directory.explaining():
            if mark:
                await anyio.Path(mark).touch()
            try:
                process = await anyio.open_process(
                    [sys.executable, "-I", "-S", _SUPERVISOR, *watched, *command, *arguments],
                    cwd=self._directory.path / folder,
                    env=environment,
                    # Otherwise Ctrl-C would reach Terraform directly too, and two interrupts cut its calls off.
                    start_new_session=True,
                    pass_fds=[self._directory.claim],
                )
            except OSError as error:
                if mark:
                    await anyio.Path(mark).unlink()
                if error.errno == errno.E2BIG:
                    raise _too_long(folder, environment) from None
                raise
        self._live.add(process)
        ending = asyncio.create_task(self._ended(process, on_line))
        try:
            await asyncio.wait([ending])
        except asyncio.CancelledError:
            with anyio.CancelScope(shield=True):
                await _interrupt(process)
                await asyncio.wait([ending])
            raise
        return ending.result()

    async def hurry(self) -> None:
        """Interrupt again, which makes Terraform abandon its calls in flight."""
        for process in list(self._live):
            await _interrupt(process)

    async def _ended(self, process: Process, on_line: Callable[[str], None] | None) -> ProcessResult:
        assert process.stdout
        assert process.stderr
        try:
            async with process:
                output, errors = await asyncio.gather(_read(process.stdout, on_line), _read(process.stderr, None))
                return ProcessResult(await process.wait(), output, errors)
        finally:
            self._live.discard(process)

    def _environment(self, folder: str, variables: Mapping[str, str], mirrors: Iterable[Path]) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
        environment |= {f"TF_VAR_{name}": value for name, value in variables.items()}
        environment |= {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1"}
        flags = [environment.get("TF_CLI_ARGS_init", ""), *(shlex.quote(f"-plugin-dir={path}") for path in mirrors)]
        environment["TF_CLI_ARGS_init"] = " ".join(flags)
        if not self._terragrunt:
            return environment | {"TF_DATA_DIR": str(self._directory.work / "data" / folder)}
        return environment | {
            "TG_TF_PATH": self._terraform,
            "TG_NON_INTERACTIVE": "true",
            "TG_NO_AUTO_INIT": "true",
            "TG_NO_COLOR": "true",
            "TG_TF_FORWARD_STDOUT": "true",
            "TG_LOG_LEVEL": "error",
        }


def _too_long(folder: str, environment: Mapping[str, str]) -> DeclarationError:
    size, name = max((len(os.fsencode(value)), name) for name, value in environment.items())
    return DeclarationError(
        f"The variables of folder {quoted(folder)} do not fit in the environment. The longest is {printable(name)}, "
        f"with {size:,} bytes."
    )


async def _interrupt(process: Process) -> None:
    assert process.stdin
    with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
        await process.stdin.send(b"!")


async def _read(stream: ByteReceiveStream, on_line: Callable[[str], None] | None) -> bytes:
    """All of it, unless it goes to `on_line`."""
    data = bytearray()
    async for chunk in stream:
        data += chunk
        if on_line and b"\n" in chunk:
            *lines, data = data.split(b"\n")
            for line in lines:
                on_line(line.decode(errors="replace"))
    return bytes(data)
