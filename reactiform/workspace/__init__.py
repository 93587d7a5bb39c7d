"""`Workspace`, and what it hands out.

The command line, fleets, notebooks and Terraform folders import from this package and from none of its modules. What
`Workspace` does not show them, they do through `engine_of(workspace)`.
"""

from reactiform.dispatch.connection import Connection
from reactiform.dispatch.connections import Connections, register
from reactiform.dispatch.execution import OnFailure
from reactiform.dispatch.progress import logger, read_watchers
from reactiform.plan.changes import Change, DriftChange, OutputChange
from reactiform.plan.diff import Action
from reactiform.plan.selection import Targets
from reactiform.state.view import HistoryEntry, Interrupted, Record, State
from reactiform.values.promises import publish_from
from reactiform.workspace.approving import approve
from reactiform.workspace.deployment import AppError, DeployedValues, Deployment, deployment_of, details_of
from reactiform.workspace.describing import description_of, unstorable
from reactiform.workspace.engine import Engine
from reactiform.workspace.inventory import StoredApp, never_deployed, purgeable
from reactiform.workspace.options import ApplyOptions, LockOptions, OnInterrupted, PlanOptions, as_app
from reactiform.workspace.plan import Drift, Plan, is_readable, origin_of, plan_lines, result_of
from reactiform.workspace.run import Run, RunStatus, reported, watchers
from reactiform.workspace.runs import RunRecord, RunRecords
from reactiform.workspace.session import Session
from reactiform.workspace.upkeep import adoption_entries, recovery_entries, survey
from reactiform.workspace.workspace import Workspace, engine_of

publish_from(globals(), "reactiform")
