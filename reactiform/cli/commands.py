"""The commands and their flags."""

import asyncio
import importlib.metadata
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, NoReturn

import cyclopts
from cyclopts import Parameter

from reactiform.cli import changing, failures, interrupts, showing, terminal
from reactiform.cli.flags import Applying, Common
from reactiform.cli.program import Program, load

File = Annotated[Path, Parameter(help="A Python file that defines `app`, and optionally `workspace`.")]

_COMMON = Common()
_APPLYING = Applying()

cli = cyclopts.App(
    name="reactiform",
    help="Infrastructure as code, from a Python file.",
    version=lambda: importlib.metadata.version("reactiform"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
)


@cli.command(sort_key=1)
def plan(file: File, /, *, common: Common = _COMMON) -> None:
    """Show what a deploy would do. It changes nothing."""

    async def work(program: Program) -> None:
        plan = await program.workspace.plan(program.app)
        terminal.say(*plan._lines(), *failures.hints(plan.refusals))

    _run(file, common, work)


@cli.command(sort_key=2)
def deploy(file: File, /, *, common: Common = _COMMON, applying: Applying = _APPLYING) -> None:
    """Show the plan, ask, and apply it."""

    async def work(program: Program) -> None:
        lines = showing.output_lines(await changing.change(program, applying, destroy=False))
        if lines:
            terminal.say("", "Outputs:", *(f"  {line}" for line in lines))

    _run(file, common, work)


@cli.command(sort_key=3)
def destroy(file: File, /, *, common: Common = _COMMON, applying: Applying = _APPLYING) -> None:
    """Show what the app has deployed, ask, and delete it."""
    _run(file, common, lambda program: changing.change(program, applying, destroy=True))


@cli.command(sort_key=4)
def outputs(file: File, /, *, json: bool = False, show_secrets: bool = False, common: Common = _COMMON) -> None:
    """Print the stacks' outputs, as the state has them.

    Parameters
    ----------
    json
        Print one JSON object, by stack and name.
    show_secrets
        Print secrets in place of their mask.
    """

    async def work(program: Program) -> None:
        values = (await program.workspace.load(program.app)).outputs
        values = showing.revealed(values) if show_secrets else values
        terminal.say(*([showing.output_json(values)] if json else showing.output_lines(values)))

    _run(file, common, work)


@cli.command(sort_key=5, version_flags=())
def bindings(
    source: str,
    /,
    *,
    out: Annotated[Path, Parameter(metavar="DIR")],
    version: Annotated[str | None, Parameter(metavar="CONSTRAINT")] = None,
    plugin_dir: Annotated[tuple[Path, ...], Parameter(metavar="DIR", json_list=False, show_default=False)] = (),
) -> None:
    """Write a typed Python package for a Terraform or OpenTofu provider.

    Parameters
    ----------
    source
        The provider, such as hashicorp/aws.
    out
        The package's own folder.
    version
        The versions of the provider that will do.
    plugin_dir
        A folder to look for the plugin in. Repeatable.
    """
    from reactiform.cli.bindings import generate  # The other commands should not pay for loading this.

    generate(source, version, plugin_dir, out)


def _run(file: Path, common: Common, work: Callable[[Program], Awaitable[object]]) -> None:
    async def attended(program: Program) -> None:
        interrupts.cancel_this_task()
        async with program.workspace:
            await work(program)

    if common.verbose:
        terminal.log_everything()
    with asyncio.Runner() as runner:
        runner.run(attended(load(file, common.env, runner)))


def main() -> NoReturn:
    """Exit with 0 or 1. The status 2 is kept for a plan that has changes."""
    terminal.prepare()
    interrupts.install()
    try:
        cli(sys.argv[1:])
    except (KeyboardInterrupt, asyncio.CancelledError):
        terminal.complain("Interrupted. Nothing was changed.")
    except (Exception, SystemExit) as error:
        terminal.complain(*failures.report(error))
    else:
        sys.exit(0)
    sys.exit(1)
