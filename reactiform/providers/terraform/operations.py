"""The engine's requests about one type, as calls to a plugin."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec

from reactiform.contracts.provider import (
    CreateRequest,
    DataRequest,
    DeleteRequest,
    Planned,
    PlanRequest,
    ReadRequest,
    Result,
    UpdateRequest,
    ValidateRequest,
)
from reactiform.providers.terraform.consistency import plan_faults, promises, result_faults
from reactiform.providers.terraform.diagnostics import check, path_of
from reactiform.providers.terraform.messages import CLIENT
from reactiform.providers.terraform.outputs import Kept, Outputs, as_json, with_types
from reactiform.providers.terraform.process import Salvage
from reactiform.providers.terraform.proposal import part_at, propose, settled
from reactiform.providers.terraform.schema import Block
from reactiform.providers.terraform.session import PluginSession
from reactiform.providers.terraform.values import Dynamic, Source, conform, is_open
from reactiform.providers.terraform.wire import NULL, Packed, pack, pack_identity, unpack, unpack_identity
from reactiform.values.errors import OutcomeUnknownError, ResourceError
from reactiform.values.intake import BadValue
from reactiform.values.marks import UNKNOWN, Values
from reactiform.values.paths import Path, Pattern, format_path
from reactiform.values.text import listing

_REMEMBERED = 4096


class _Object(msgspec.Struct, frozen=True):
    """An object under the plugin's present schema."""

    state: Values
    private: bytes = b""
    identity: Any = None
    legacy: bool = False


class _PluginPlan(msgspec.Struct, frozen=True):
    """A plugin's plan. `prior` is `None` for a create."""

    prior: _Object | None
    config: Packed
    state: Values
    response: Any
    replace: tuple[Path, ...]
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        return "_Change(...)"

    @property
    def is_empty(self) -> bool:
        return self.prior is not None and self.state == self.prior.state and not self.replace


class Operations:
    """For one type, under one configuration of its provider."""

    def __init__(self, session: PluginSession, type: str, block: Block) -> None:
        self._session = session
        self._catalog = session.catalog
        self._type = type
        self._block = block
        self._meta = NULL if session.catalog.schema.takes_meta else None
        self._valid: dict[bytes, tuple[str, ...]] = {}
        """By their digests, the warnings about configurations that the plugin has accepted."""

    async def validate(self, request: ValidateRequest) -> None:
        await self._validate(pack(self._config(request.inputs, "config")), is_data=request.is_data)

    async def plan(self, request: PlanRequest) -> Planned:
        prior = None if request.prior is None else await self._recorded_object(request.prior, request.private)
        values = self._config(request.inputs if request.declared is None else request.declared, "config")
        declared = pack(values)
        if request.declared is not None:
            values = self._config(request.inputs, "edit" if prior else "config")
        change = await self._plan(values, declared if request.declared is None else pack(values), prior, declared)
        return Planned(
            changed=not change.is_empty,
            replace=change.replace,
            outputs=Outputs(self._block, change.state).values,
            private=None if is_open(values) else change,
            warnings=change.warnings,
        )

    async def create(self, request: CreateRequest) -> Result:
        if (change := request.planned) is None:
            values = self._config(request.inputs, "config")
            change = await self._plan(values, config := pack(values), None, config)
        return await self._apply(change, request, {})

    async def update(self, request: UpdateRequest) -> Result:
        if (change := request.planned) is None:
            values = self._config(request.inputs, "edit")
            change = await self._plan(
                values, pack(values), await self._recorded_object(request.prior, request.private), None
            )
        if change.replace:
            paths = listing([format_path(path) for path in change.replace])
            raise ResourceError(f"{paths} cannot be changed in place. Deploy again to have the object replaced.")
        if change.prior and change.is_empty:
            return self._result(change.prior, request.prior, ())
        return await self._apply(change, request, request.prior)

    async def delete(self, request: DeleteRequest) -> None:
        prior = await self._recorded_object(request.prior, request.private)
        private = prior.private
        if self._catalog.schema.plans_destroy:
            check(planned := await self._session.call("plan", **self._planning(prior, NULL, NULL)))
            private = planned.planned_private
        response = await self._ask_apply(prior, NULL, NULL, private, pack_identity(prior.identity))
        check(response)
        if self._applied(response) is not None:
            raise ResourceError("the plugin reported no error, but says that the object still exists.")

    async def read(self, request: ReadRequest) -> Result | None:
        warnings: tuple[str, ...] = ()
        if request.import_id is None:
            prior = await self._recorded_object(request.prior, request.private)
        else:
            found = await self._call("import", id=request.import_id, client_capabilities=CLIENT)
            warnings = check(found)
            stubs = [stub for stub in found.imported_resources if stub.type_name == self._type]
            if len(stubs) > 1:
                raise ResourceError(f"the id stands for {len(stubs)} objects. Give one that names a single object.")
            if not stubs or (state := unpack(self._block, stubs[0].state)) is None:
                return None
            prior = _Object(_known(state), stubs[0].private, unpack_identity(stubs[0].identity))
        response = await self._call(
            "read",
            current_state=pack(prior.state),
            private=prior.private,
            provider_meta=self._meta,
            client_capabilities=CLIENT,
            current_identity=pack_identity(prior.identity),
        )
        warnings += check(response)
        if (state := unpack(self._block, response.new_state)) is None:
            return None
        if prior.legacy:
            state = settled(self._block, prior.state, state)
        identity = unpack_identity(response.new_identity) or prior.identity
        return self._result(_Object(state, response.private, identity, prior.legacy), request.prior, warnings)

    async def data(self, request: DataRequest) -> Result:
        config = pack(self._config(request.inputs, "config"))
        warnings = await self._validate(config, is_data=True)
        response = await self._call("read_data", config=config, provider_meta=self._meta, client_capabilities=CLIENT)
        warnings += check(response)
        if (state := unpack(self._block, response.state)) is None:
            raise ResourceError("the plugin gave neither a result nor an error.")
        return Result(outputs=Outputs(self._block, _known(state)).values, warnings=warnings)

    def _call(self, method: str, **fields: Any) -> Any:
        return self._session.call(method, type_name=self._type, **fields)

    def _config(self, inputs: Values, source: Source) -> Any:
        try:
            return conform(self._block, inputs, source)
        except BadValue as error:
            raise ResourceError(f"field {format_path(error.path)}: {error.problem}") from None

    async def _validate(self, config: Packed, *, is_data: bool) -> tuple[str, ...]:
        if is_data:
            return check(await self._call("validate_data", config=config))
        return check(await self._session.call("validate", **self._validation(config)))

    def _validation(self, config: Packed) -> dict[str, Any]:
        return {"type_name": self._type, "config": config, "client_capabilities": CLIENT}

    async def _plan(
        self, values: Values, config: Packed, prior: _Object | None, declared: Packed | None
    ) -> _PluginPlan:
        """`config` is `values`, packed. `declared` is what the plugin is to validate."""
        plan = self._planning(prior, pack(propose(self._block, prior.state, values)) if prior else config, config)
        key = hashlib.sha256(declared["msgpack"]).digest() if declared else b""
        if declared is None or key in self._valid:
            warnings, response = self._valid.get(key, ()), await self._session.call("plan", **plan)
        else:
            warnings, response = await self._session.plan_if_valid(self._validation(declared), plan)
            if len(self._valid) >= _REMEMBERED:
                self._valid.clear()
            self._valid[key] = warnings
        warnings += check(response)
        state = unpack(self._block, response.planned_state)
        if state is None:
            raise ResourceError("the plugin gave neither a plan nor an error.")
        if not response.legacy_type_system:
            faults = list(plan_faults(self._block, prior and prior.state, values, state))
            # OpenTofu may know an input that is unknown here, so a guess at one waits for the plan that is applied.
            guessed = {str(path[0]): UNKNOWN for path in faults if is_open(values[str(path[0])])}
            sure = (path for path in faults if path[0] not in guessed)
            self._refuse(sure, "planned {} otherwise than the inputs say")
            state |= guessed
        replace: tuple[Path, ...] = ()
        if prior:
            # The legacy SDK lists paths whether or not they change. A write-only value cannot be compared.
            paths = dict.fromkeys(map(path_of, response.requires_replace))
            replace = tuple(
                path
                for path in paths
                if part_at(prior.state, path) != part_at(state, path) or _is_write_only(self._block, path)
            )
            # The legacy SDK lists `id` beside whatever forces a replacement. If that is an unknown value, the
            # replacement may yet prove needless, and keeping `id` in the list would make it certain.
            if response.legacy_type_system and len(replace) > 1:
                replace = tuple(path for path in replace if path != ("id",))
        return _PluginPlan(prior, config, state, response, replace, warnings)

    def _planning(self, prior: _Object | None, proposed: Packed, config: Packed) -> dict[str, Any]:
        return {
            "type_name": self._type,
            "prior_state": pack(prior.state) if prior else NULL,
            "proposed_new_state": proposed,
            "config": config,
            "prior_private": prior and prior.private,
            "provider_meta": self._meta,
            "client_capabilities": CLIENT,
            "prior_identity": prior and pack_identity(prior.identity),
        }

    async def _ask_apply(
        self,
        prior: _Object | None,
        state: Any,
        config: Packed,
        private: bytes,
        identity: Any,
        salvage: Salvage | None = None,
    ) -> Any:
        return await self._call(
            "apply",
            salvage=salvage,
            prior_state=pack(prior.state) if prior else NULL,
            planned_state=state,
            config=config,
            planned_private=private,
            provider_meta=self._meta,
            planned_identity=identity,
        )

    async def _apply(self, change: _PluginPlan, request: CreateRequest | UpdateRequest, recorded: Values) -> Result:
        plan, prior = change.response, change.prior
        identity = plan.planned_identity if plan.HasField("planned_identity") else None

        async def keep(response: Any) -> None:
            """Record the object of a change that did not finish."""
            with contextlib.suppress(ResourceError):
                if (state := unpack(self._block, response.new_state)) is not None:
                    identity = prior and prior.identity
                    with contextlib.suppress(ResourceError):
                        identity = unpack_identity(response.new_identity) or identity
                    found = _Object(_known(state), response.private, identity, response.legacy_type_system)
                    result = self._result(found, recorded, ())
                    await request.checkpoint(result.outputs, private=result.private)

        response = await self._ask_apply(prior, plan.planned_state, change.config, plan.planned_private, identity, keep)
        if (state := self._applied(response)) is None:
            check(response)
            raise OutcomeUnknownError("the plugin gave neither an object nor an error.")
        is_legacy = response.legacy_type_system
        try:
            warnings = check(response)
            identity = unpack_identity(response.new_identity)
            if is_open(state):
                names = listing([name for name, value in state.items() if is_open(value)])
                raise ResourceError(f"the plugin left {names} unknown after applying, which is a fault in it.")
            if not (is_legacy or plan.legacy_type_system):
                warnings += self._check_result(change, request.inputs, state)
        except ResourceError:
            await keep(response)
            raise
        return self._result(_Object(state, response.private, identity, is_legacy), recorded, warnings)

    def _applied(self, response: Any) -> Values | None:
        try:
            return unpack(self._block, response.new_state)
        except ResourceError as error:
            raise OutcomeUnknownError(str(error)) from None

    def _check_result(self, change: _PluginPlan, inputs: Values, state: Values) -> tuple[str, ...]:
        """OpenTofu reads an object before it plans. An update here is planned from the record, which may be older."""
        deed = "gave {} another value than it planned"
        faults = list(result_faults(self._block, change.state, state))
        if not (faults and change.prior):
            self._refuse(faults, deed)
            return ()
        promised = promises(self._block, change.prior.state, self._config(inputs, "edit"), change.state)
        advice = " If the object was changed outside since it was last read, deploy again instead."
        self._refuse(result_faults(self._block, promised, state), deed, advice)
        paths = listing(list(dict.fromkeys(map(format_path, faults))))
        return (f"the plugin {deed.format(paths)}. The object may have been changed outside.",)

    def _refuse(self, faults: Iterable[Pattern], deed: str, advice: str = "") -> None:
        if paths := list(dict.fromkeys(map(format_path, faults))):
            plugin = self._catalog.plugin
            raise ResourceError(
                f"the plugin {deed.format(listing(paths))}, which is a fault in it. "
                f"Report it to the makers of {plugin.source}, or try another version than {plugin.version}.{advice}"
            )

    def _result(self, found: _Object, recorded: Values, warnings: tuple[str, ...]) -> Result:
        outputs = Outputs(self._block, found.state)
        kept = Kept(
            plugin_version=self._catalog.plugin.version,
            schema_version=self._block.version,
            private=found.private,
            identity=found.identity,
            identity_version=self._catalog.identities.get(self._type, 0),
            legacy=found.legacy,
            types=outputs.types,
        )
        # Attributes that the schema has dropped are cleared.
        return Result(outputs=dict.fromkeys(recorded) | outputs.values, private=kept.storable(), warnings=warnings)

    async def _recorded_object(self, recorded: Values, private: Any) -> _Object:
        """A recorded object, upgraded if another release of the plugin wrote it."""
        block, release = self._block, self._catalog.plugin.version
        kept = Kept.of(private)
        version = block.version if kept.schema_version is None else kept.schema_version
        identity_version = self._catalog.identities.get(self._type)
        if version > block.version or (identity_version is not None and kept.identity_version > identity_version):
            raise ResourceError(
                f"its state was written by version {kept.plugin_version} of the plugin, under a newer schema than "
                f"version {release} knows. Use version {kept.plugin_version} or later."
            )
        identity = None if identity_version is None else kept.identity
        if identity is not None and kept.identity_version != identity_version:
            response = await self._call(
                "upgrade_identity", version=kept.identity_version, raw_identity=as_json(identity)
            )
            check(response)
            identity = unpack_identity(response.upgraded_identity)
        # A release may add or drop attributes without raising the schema's version.
        if version == block.version and kept.plugin_version in (release, None):
            with contextlib.suppress(BadValue):
                return _Object(conform(block, with_types(recorded, kept), "state"), kept.private, identity, kept.legacy)
        raw = as_json(with_types(recorded, kept, for_json=True))
        check(response := await self._call("upgrade", version=version, raw_state=raw))
        if (state := unpack(block, response.upgraded_state)) is None:
            raise ResourceError(f"the plugin gave nothing when asked to upgrade its state from version {version}.")
        return _Object(state, kept.private, identity, kept.legacy)


def _is_write_only(block: Block, path: Path) -> bool:
    for key in path:
        if type(key) is str:
            attribute = block.attributes.get(key)
            if attribute and (attribute.write_only or not attribute.nested):
                return attribute.write_only
            if nested := attribute.nested if attribute else block.blocks.get(key):
                block = nested.block
    return False


def _known(value: Any) -> Any:
    """`value`, with null for each unknown part."""
    if type(value) is dict:
        return {key: _known(item) for key, item in value.items()}
    if type(value) is list:
        return [_known(item) for item in value]
    if type(value) is Dynamic:
        return Dynamic(value.type, _known(value.value))
    return None if value is UNKNOWN else value
