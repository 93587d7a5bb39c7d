"""Infrastructure as code as a plain async Python library."""

from reactiform.contracts.provider import Provider
from reactiform.dsl.app import App
from reactiform.dsl.combinators import (
    Value,
    combine,
    defer,
    future,
    interpolate,
    resolve,
    secret,
    stack_output,
    to_json,
)
from reactiform.dsl.fields import Input, InputList, InputMap, Output, optional, output, required
from reactiform.dsl.files import file_hash, read_file
from reactiform.dsl.futures import Future
from reactiform.dsl.options import Options
from reactiform.dsl.resources import DataSource, Resource
from reactiform.dsl.tree import Group, Stack
from reactiform.errors import (
    AppError,
    DeclarationError,
    LockError,
    LockHolder,
    NotDeployedError,
    OutcomeUnknownError,
    ReactiformError,
    ResourceAlreadyExists,
    ResourceError,
    ResourceNotFound,
    RetryableError,
    StalePlanError,
    StateError,
    UnsafeChangeError,
)
from reactiform.events import Event
from reactiform.providers.custom import CustomProvider
from reactiform.values.marks import UNKNOWN, Secret

__all__ = [
    "UNKNOWN",
    "App",
    "AppError",
    "CustomProvider",
    "DataSource",
    "DeclarationError",
    "Event",
    "Future",
    "Group",
    "Input",
    "InputList",
    "InputMap",
    "LockError",
    "LockHolder",
    "NotDeployedError",
    "Options",
    "OutcomeUnknownError",
    "Output",
    "Provider",
    "ReactiformError",
    "Resource",
    "ResourceAlreadyExists",
    "ResourceError",
    "ResourceNotFound",
    "RetryableError",
    "Secret",
    "Stack",
    "StalePlanError",
    "StateError",
    "UnsafeChangeError",
    "Value",
    "combine",
    "defer",
    "file_hash",
    "future",
    "interpolate",
    "optional",
    "output",
    "read_file",
    "required",
    "resolve",
    "secret",
    "stack_output",
    "to_json",
]
