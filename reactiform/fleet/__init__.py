"""Rolling a change out to many apps, on Temporal. It needs the `fleet` extra."""

import importlib.util

if importlib.util.find_spec("temporalio") is None:
    raise ModuleNotFoundError("Fleets need Temporal's SDK: pip install 'reactiform[fleet]'", name="temporalio")

from reactiform.fleet.client import Fleet, connect
from reactiform.fleet.errors import FleetError
from reactiform.fleet.rollout import Rollout
from reactiform.fleet.wire import Failure, Running, Status, Target

__all__ = ["Failure", "Fleet", "FleetError", "Rollout", "Running", "Status", "Target", "connect"]
