"""The flags that several commands share."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter, validators

from reactiform.dispatch.execution import OnFailure
from reactiform.workspace.approval import OnInterrupted

# Without a converter of its own, a name such as "none" would be read as no name at all.
_VERBATIM = Parameter(converter=lambda _, tokens: tokens[0].value)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Common:
    env: Annotated[str | None, _VERBATIM, Parameter(metavar="NAME")] = None
    """Passed to the program's `app(env)` and `workspace(env)`."""
    verbose: bool = False
    """Log what the engine does, on standard error."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Applying:
    yes: Annotated[bool, Parameter(alias="-y")] = False
    """Apply the plan without asking, deletions included."""
    allow_data_loss: Annotated[tuple[str, ...], Parameter(metavar="NAME", json_list=False, show_default=False)] = ()
    """Let a resource that holds data be deleted: its id or URN, or that of its group or stack. Repeatable."""
    on_failure: OnFailure = "continue"
    """After a failure: go on with what does not depend on it, start nothing new, or undo the run."""
    on_interrupted: OnInterrupted = "error"
    """Refuse a create that an earlier run left unfinished, or send it again."""
    concurrency: Annotated[int | None, Parameter(metavar="N", validator=validators.Number(gte=1))] = None
    """The most steps at once. The default is the workspace's."""
    lock_timeout: Annotated[float, Parameter(metavar="SECONDS", validator=validators.Number(gte=0))] = 0
    """How long to wait for another run of the app to end."""
