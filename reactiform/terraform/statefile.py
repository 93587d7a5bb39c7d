"""Terraform's state file in version 4, which Terraform from 0.12 on and every OpenTofu write."""

from __future__ import annotations

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal, NoReturn

import msgspec
from msgspec import Struct

from reactiform.errors import StateError
from reactiform.text import printable

_ENCODER = msgspec.json.Encoder(decimal_format="number")
_PULL = "`tofu state pull` prints"


class Instance(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One object."""

    index_key: int | str | None = None
    status: Literal["", "tainted"] = ""
    deposed: str = ""
    """Set if the object has been replaced and awaits deletion."""
    provider: str = ""
    """OpenTofu names the provider here if that has `for_each`."""
    schema_version: int
    attributes: dict[str, Any] | None = None
    attributes_flat: dict[str, str] | None = None
    """In place of `attributes`, for an object that nothing has touched since Terraform 0.11."""
    sensitive_attributes: list[list[dict[str, Any]]] | None = None
    identity_schema_version: int | None = None
    identity: Any = None
    private: bytes = b""
    dependencies: list[str] = []
    """Addresses of resources, without any instance key."""
    depends_on: list[str] = []
    """In their place in the first releases of Terraform 0.12: only the direct ones, as their own module names them."""
    create_before_destroy: bool = False


class Resource(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One `resource` or `data` block, in one instance of a module."""

    module: str = ""
    mode: Literal["managed", "data"]
    type: str
    name: str
    provider: str = ""
    instances: list[Instance]


class Output(Struct, frozen=True, kw_only=True, omit_defaults=True):
    value: Any
    type: Any
    sensitive: bool = False


class State(Struct, frozen=True, kw_only=True):
    version: Literal[4] = 4
    terraform_version: str = ""
    serial: int
    lineage: str
    outputs: dict[str, Output] = {}
    resources: list[Resource] = []
    check_results: Any = None


def read(data: bytes, name: str) -> State:
    """Raises `StateError`, which calls the file `name` and quotes none of its values."""
    return from_document(load(data, name), name)


def write(state: State | Mapping[str, Any]) -> bytes:
    """UTF-8. A `State` lacks the fields that this module does not know; a document from `load` keeps them."""
    return msgspec.json.format(_ENCODER.encode(state), indent=2) + b"\n"


def load(data: bytes, name: str) -> dict[str, Any]:
    """The JSON object in a file of state, not yet checked. A number with a fraction is a `Decimal`."""
    if data.startswith(b"PK\x03\x04"):
        _refuse(name, f"is a zip archive, as a saved plan is, and not a state. {_PULL} the state.")
    try:
        document = json.loads(data, parse_float=Decimal, parse_constant=_no_constant)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            _refuse(name, "is empty.")
        if error.doc.lstrip().startswith("{") and _ends_early(error):
            _refuse(name, "is truncated: it ends in the middle of its JSON. Copy it again, or use its backup.")
        _refuse(name, f"is not JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}.")
    except UnicodeDecodeError as error:
        if error.end >= len(error.object):
            _refuse(name, "is truncated: it ends in the middle of a character. Copy it again, or use its backup.")
        _refuse(name, f"is not text in UTF-8 or UTF-16, at byte {error.start}.")
    except (ValueError, ArithmeticError):
        _refuse(name, "holds a number that is not finite, or has thousands of digits.")
    except RecursionError:
        _refuse(name, "is nested too deeply.")
    if type(document) is not dict:
        _refuse(name, "is not a state: its JSON is not an object.")
    return document


def from_document(document: Mapping[str, Any], name: str) -> State:
    if "encrypted_data" in document:
        _refuse(name, f"is encrypted by OpenTofu. In its own folder, {_PULL} it decrypted.")
    if "format_version" in document:
        what = "a plan" if "planned_values" in document else "a summary"
        _refuse(name, f"is {what} as `tofu show -json` prints it, and not a state. {_PULL} the state.")
    if "backend" in document and "resources" not in document:
        _refuse(name, f"holds only the settings of a backend, as .terraform/terraform.tfstate does. {_PULL} the state.")
    if "stacks" in document:
        _refuse(name, "looks like terraforge's state, not Terraform's. Use import-terraforge.")
    version = document.get("version")
    if type(version) is not int:
        _refuse(name, "is not a Terraform state: its version is missing, or is not a whole number.")
    if version != 4:
        advice = " Terraform 0.13 upgrades it with `terraform refresh`." if version < 4 else ""
        _refuse(name, f"is a state of version {version}, and only version 4 can be read.{advice}")
    try:
        return msgspec.convert(document, State)
    except msgspec.ValidationError as error:
        _refuse(name, f"is not a valid Terraform state: {printable(str(error))}.")


def _ends_early(error: json.JSONDecodeError) -> bool:
    """Whether all that follows the fault is the start of one token."""
    rest = error.doc[error.pos :].rstrip()
    if error.msg.startswith("Unterminated string"):
        return True
    return error.msg != "Extra data" and len(rest) <= len("uFFFF") and not any(mark in rest for mark in '"]}')


def _no_constant(spelling: str) -> NoReturn:
    raise ValueError(spelling)


def _refuse(name: str, problem: str) -> NoReturn:
    raise StateError(f"{printable(name)} {problem}") from None
