"""The files that an import is given. These functions block."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from reactiform.terraform.folders import statefile
from reactiform.terraform.migration.foreign_state import ForeignState
from reactiform.terraform.migration.from_terraforge import read_terraforge
from reactiform.terraform.migration.from_terraform import read_terraform
from reactiform.values import strict_json
from reactiform.values.errors import DeclarationError, StateError
from reactiform.values.text import kind_of, printable

MAX_FILE_SIZE = 2**30

FilePath: TypeAlias = str | os.PathLike[str]
Reader: TypeAlias = Callable[[dict[str, Any], str], ForeignState]


def read_either(document: dict[str, Any], name: str) -> ForeignState:
    return (read_terraforge if "stacks" in document else read_terraform)(document, name)


def read_foreign_state(path: FilePath, reader: Reader) -> ForeignState:
    data = _contents(path, "The state file", StateError)
    return reader(statefile.load(data, os.fspath(path)), os.fspath(path))


def read_mapping(path: FilePath) -> dict[str, Any]:
    data = _contents(path, "mapping=", DeclarationError)
    name = printable(os.fspath(path))
    example = 'A mapping looks like {"aws_vpc.main": "vpc", "aws_subnet.old[0]": null}.'
    try:
        mapping = strict_json.load(data)
    except strict_json.BadJson as problem:
        raise DeclarationError(f"{name} {problem}. {example}") from None
    if type(mapping) is not dict:
        raise DeclarationError(f"{name} holds {kind_of(mapping)}, not a JSON object. {example}")
    return mapping


def _contents(path: FilePath, what: str, failure: type[Exception]) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise DeclarationError(f"{what} must be given by its path, but got {kind_of(path)}.")
    name = printable(os.fspath(path))
    try:
        if Path(path).stat().st_size > MAX_FILE_SIZE:
            raise failure(f"{name} is larger than the limit of {MAX_FILE_SIZE // 2**20} MiB.")
        return Path(path).read_bytes()
    except OSError as error:
        raise failure(f"Cannot read {name}: {error.strerror}.") from None
    except ValueError:
        raise DeclarationError(f"{what} must be given by its path, and {name} is none.") from None
