"""`LocalProvider`, which hands each request to the provider of its type."""

from __future__ import annotations

from typing import final

from reactiform.contracts.provider import (
    CreateRequest,
    DeleteRequest,
    DescribeRequest,
    Planned,
    PlanRequest,
    Provider,
    ReadRequest,
    Result,
    Traits,
    UpdateRequest,
)
from reactiform.errors import ResourceError
from reactiform.providers.local.command import Command, Commands
from reactiform.providers.local.directory import Directories, Directory
from reactiform.providers.local.file import File, Files
from reactiform.providers.local.randomness import RandomId, RandomIds, RandomPassword, RandomPasswords
from reactiform.text import quoted, suggestion

_BY_TYPE: dict[str, Provider] = {
    File._schema.type: Files("local"),
    Directory._schema.type: Directories("local"),
    Command._schema.type: Commands("local"),
    RandomId._schema.type: RandomIds("local"),
    RandomPassword._schema.type: RandomPasswords("local"),
}


@final
class LocalProvider(Provider):
    """The provider named "local". A workspace has it without being given it."""

    def __init__(self) -> None:
        super().__init__("local")

    async def describe(self, request: DescribeRequest) -> Traits:
        if request.is_data:
            raise ResourceError('provider "local" has no data sources. For files, use read_file() or file_hash().')
        if request.type not in _BY_TYPE:
            hint = suggestion(request.type, _BY_TYPE)
            raise ResourceError(f'provider "local" has no type {quoted(request.type)}.{hint}')
        return await _BY_TYPE[request.type].describe(request)

    async def plan(self, request: PlanRequest) -> Planned:
        return await _BY_TYPE[request.type].plan(request)

    async def create(self, request: CreateRequest) -> Result:
        return await _BY_TYPE[request.type].create(request)

    async def read(self, request: ReadRequest) -> Result | None:
        return await _BY_TYPE[request.type].read(request)

    async def update(self, request: UpdateRequest) -> Result:
        return await _BY_TYPE[request.type].update(request)

    async def delete(self, request: DeleteRequest) -> None:
        await _BY_TYPE[request.type].delete(request)
