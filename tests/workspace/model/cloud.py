"""A model cloud that checks the engine's promises at each call, and a backend that can die at any write."""

import asyncio
import itertools
import random

import msgspec

from reactiform import (
    CustomProvider,
    DataSource,
    Input,
    InputList,
    Output,
    Resource,
    ResourceNotFound,
    RetryableError,
    optional,
    output,
    required,
)
from reactiform.backends import Backend, MemoryBackend


class Thing(Resource, provider="cloud"):
    name: Input[str] = required(replace=True)
    shape: Input[int] = required(replace=True)
    size: Input[int] = required()
    parents: InputList[str] = optional(replace=True)
    uses: InputList[str] = optional()
    versions: InputList[int] = optional()
    id: Output[str] = output(stable=True, identity=True)
    version: Output[int] = output()


class Safe(Thing, type="safe"):
    """Its create is idempotent."""


class Risky(Thing, type="risky"):
    """Each create makes another object."""


class Slow(Thing, type="slow"):
    """Each create makes another object, checkpoints its id, and then waits for it to be ready."""


class Named(Thing, type="named"):
    """Its create is an upsert on the name."""


class Lookup(DataSource, type="lookup", provider="cloud"):
    of: Input[str] = required()
    id: Output[str] = output()


TYPES = {"safe": Safe, "risky": Risky, "slow": Slow, "named": Named}


class Power:
    """While it is off, the process that the engine runs in is as good as dead: nothing that it does takes effect."""

    def __init__(self):
        self.is_on = True

    def check(self):
        if not self.is_on:
            raise OSError("the process is dead")


class Cloud:
    def __init__(self, power):
        self.power = power
        self.objects = {}
        self.tokens = {}
        """The id that each token made."""
        self.births = {}
        """For each id, the token that made it last: an upsert makes another object under the same id."""
        self.violations = []
        self._numbers = itertools.count(1)
        self.begin(0, {})

    def begin(self, seed, faults, on_call=lambda number: None, before_delete=lambda id: None):
        """`faults` says what happens to a run's changing calls, by their number."""
        self.calls = []
        self.deleted = set()
        self._random = random.Random(seed)
        self._faults = faults
        self._on_call = on_call
        self._before_delete = before_delete

    def _require(self, condition, problem):
        # The engine would catch an assertion, and take it for the provider's own failure.
        if not condition:
            self.violations.append(problem)

    async def _dawdle(self):
        for _ in range(self._random.choice([0, 1, 1, 2, 5, 20])):
            await asyncio.sleep(0)
        self.power.check()

    async def _call(self, operation, request, effect):
        self.power.check()
        fault = self._faults.get(len(self.calls))
        self._on_call(len(self.calls))
        self.calls.append((operation, request.urn, request.token))
        await self._dawdle()
        if fault == "refuse":
            raise RuntimeError("refused")
        if fault == "throttle" or (fault == "throttle late" and (operation, request.type) != ("create", "slow")):
            raise RetryableError("throttled", after=0)
        if fault == "lose request":
            raise ConnectionResetError
        result = effect()
        if operation == "create" and request.type == "slow":
            await request.checkpoint({"id": result["id"]})
            if fault == "throttle late":
                raise RetryableError("throttled", after=0)
        await self._dawdle()
        # A plain error from a create says that it made nothing, unless the engine has its id.
        if fault == "fail late" and (operation != "create" or request.type == "slow"):
            raise RuntimeError("failed half way")
        if fault in ("lose reply", "fail late"):
            raise ConnectionResetError
        return result

    def _store(self, id, inputs):
        self.objects[id] = {**inputs, "id": id, "version": next(self._numbers)}
        self.deleted.discard(id)
        return dict(self.objects[id])

    def provider(self):
        provider = CustomProvider("cloud", scope="here")

        async def create(request):
            def effect():
                if request.type == "safe" and request.token in self.tokens:
                    return dict(self.objects.get(id := self.tokens[request.token], {"id": id}))
                id = f"named-{request.inputs['name']}" if request.type == "named" else f"id-{next(self._numbers)}"
                self.tokens[request.token], self.births[id] = id, request.token
                return self._store(id, request.inputs)

            return await self._call("create", request, effect)

        async def update(request):
            def effect():
                if (id := request.prior["id"]) not in self.objects:
                    raise ResourceNotFound
                return self._store(id, request.inputs)

            return await self._call("update", request, effect)

        async def delete(request):
            def effect():
                id = request.prior["id"]
                self._require(id not in self.deleted, f"{id} was deleted twice")
                if id not in self.objects:
                    raise ResourceNotFound
                self._before_delete(id)
                del self.objects[id]

            await self._call("delete", request, effect)
            self.deleted.add(request.prior["id"])

        async def read(request):
            await self._dawdle()
            return self.objects.get(request.import_id or request.prior["id"])

        @provider.data(Lookup)
        async def lookup(request):
            await self._dawdle()
            return {"id": request.inputs["of"]}

        for name, kind in TYPES.items():
            provider.create(kind, idempotent=name in ("safe", "named"))(create)
            provider.update(kind)(update)
            provider.read(kind)(read)
            provider.delete(kind, before=[Safe] if kind is Risky else [])(delete)
        return provider


class MortalBackend(Backend):
    """`fault` is the number of the write at which it strikes, how much of that is written, and whether it kills."""

    def __init__(self, power):
        self._inner = MemoryBackend()
        self._power = power
        self.begin(None)

    def begin(self, fault):
        self._fault = fault
        self._writes = 0

    @property
    def address(self):
        return self._inner.address

    @property
    def lock(self):
        return self._inner.lock

    async def load(self, request):
        return await self._inner.load(request)

    async def apps(self, request):
        return await self._inner.apps(request)

    async def save(self, request):
        return await self._write(self._inner.save, request, None)

    async def append(self, request):
        torn = msgspec.structs.replace(request, data=request.data[: len(request.data) // 2])
        return await self._write(self._inner.append, request, torn)

    async def _write(self, write, request, torn):
        self._power.check()
        await asyncio.sleep(0)
        number, self._writes = self._writes, self._writes + 1
        if self._fault is None or number < self._fault[0]:
            return await write(request)
        at, extent, kills = self._fault
        if number == at and (partial := {"none": None, "half": torn, "all": request}[extent]):
            await write(partial)
        self._power.is_on = not kills
        raise OSError("no space left")
