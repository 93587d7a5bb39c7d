"""A model cloud that knows what really exists, and a backend that can die at any write."""

import asyncio
import collections
import itertools
import random

import msgspec

from reactiform import (
    DataSource,
    Input,
    InputList,
    Output,
    Provider,
    Resource,
    ResourceNotFound,
    RetryableError,
    Secret,
    optional,
    output,
    required,
)
from reactiform.backends import Backend, MemoryBackend
from reactiform.providers import Configured, Result, Traits

SECRET = "s3cr3t"
"""Every secret in the model begins with this."""


class Thing(Resource, provider="cloud"):
    name: Input[str] = required(replace=True)
    shape: Input[int] = required(replace=True)
    size: Input[int] = required()
    parents: InputList[str] = optional(replace=True)
    uses: InputList[str] = optional()
    versions: InputList[int] = optional()
    token: Input[str] = optional()
    password: Input[str] = optional(write_only=True)
    version: Output[int] = output()


class Identified(Thing):
    id: Output[str] = output(stable=True, identity=True)


class Safe(Identified, type="safe"):
    """Its create is idempotent."""


class Risky(Identified, type="risky"):
    """Each create makes another object."""


class Slow(Identified, type="slow"):
    """Each create makes another object, checkpoints its id, and then waits for it to be ready."""


class Anonymous(Thing, type="anonymous"):
    """Each create makes another object, and its class does not say that the id names it."""

    id: Output[str] = output()


class Named(Identified, type="named"):
    """An upsert on the name, whose identity is an output."""


class Keyed(Thing, type="keyed"):
    """An upsert on the name, which is its identity."""

    name: Input[str] = required(replace=True, identity=True)
    id: Output[str] = output(stable=True)


class Tagged(Thing, type="tagged"):
    """An upsert on the name, with an id but no identity."""

    id: Output[str] = output()


class Bare(Thing, type="bare"):
    """An upsert on the name, with no identity and no id. A read tells only whether it exists."""


class Blind(Thing, type="blind"):
    """An upsert on the name that gives no attributes and cannot be read."""


class Renamed(Identified, type="renamed"):
    """Each create makes another object. It is found by its id and its name together, and an update may rename it."""

    name: Input[str] = required(identity=True)


class Lookup(DataSource, type="lookup", provider="cloud"):
    of: Input[str] = required()
    id: Output[str] = output()


TYPES = {
    kind.__name__.lower(): kind for kind in (Safe, Risky, Slow, Anonymous, Named, Keyed, Tagged, Bare, Blind, Renamed)
}
UPSERTS = ("named", "keyed", "tagged", "bare", "blind")
WITHOUT_ID = ("bare", "blind")
FAULTS = ("refuse", "throttle", "throttle late", "lose request", "lose reply", "fail late")
ECHOES = ("output", "private", "own secret")


def key_of(type, attributes):
    """Where the cloud keeps the object with these attributes."""
    return f"{type}-{attributes['name']}" if type in UPSERTS else attributes.get("id")


class Power:
    """While it is off, the process that the engine runs in is as good as dead: nothing that it does takes effect."""

    def __init__(self):
        self.is_on = True

    def check(self):
        if not self.is_on:
            raise OSError("the process is dead")


class Cloud(Provider):
    def __init__(self, power, scope):
        super().__init__("cloud")
        self.power, self.scope = power, scope
        self.objects = {}
        self.tokens = {}
        """The key of the object that each token made."""
        self.births = {}
        """For each key, the token that made it last: an upsert makes another object under the same key."""
        self.writers = collections.defaultdict(set)
        """For each key, the URNs that have created or updated it."""
        self.passwords = {}
        """By URN, the write-only input that a read gives back."""
        self.sent = {}
        """By key, the inputs that an object was last sent, for as long as the state can know of that."""
        self.violations = []
        self._numbers = itertools.count(1)
        self.begin(0)

    def begin(self, seed, faults=None, echo=None, on_call=lambda number: None, before_delete=lambda key: None):
        """`faults` says what happens to a run's changing calls, by their number, and `echo` where secrets come back."""
        self.calls = []
        self._deleted = set()
        self._random = random.Random(seed)
        self._faults = faults or {}
        self._echo = echo
        self._on_call = on_call
        self._before_delete = before_delete

    def store(self, type, inputs, key=None):
        key = key or (key_of(type, inputs) if type in UPSERTS else f"{type}-{next(self._numbers)}")
        kept = {name: value for name, value in inputs.items() if name != "password"}
        self.objects[key] = kept | {"id": key, "version": next(self._numbers)}
        self.sent[key] = inputs
        self._deleted.discard(key)
        return key

    def told(self, key):
        """What the state knows the object to have been sent. One that several resources write to is beyond it."""
        return self.sent.get(key, {}) if len(self.writers[key]) == 1 else {}

    def _find(self, request):
        found = self.objects.get(key := key_of(request.type, request.prior))
        return key if found and (request.type != "renamed" or found["name"] == request.prior["name"]) else None

    def attributes(self, type, key):
        found = {"token": None} | self.objects.get(key, {"id": key})
        if type in WITHOUT_ID:
            del found["id"]
        return {} if type == "blind" else found

    def _result(self, request, key):
        sent = " ".join(request.inputs[name] for name in ("token", "password") if name in request.inputs)
        outputs = self.attributes(request.type, key)
        if self._echo == "output" and sent:
            outputs["url"] = f"db://{sent}@host"
        if self._echo == "own secret":
            outputs |= {"pin": Secret(f"{SECRET}-pin"), "hint": f"the pin is {SECRET}-pin"}
        return Result(outputs=outputs, private={"login": [sent]} if self._echo == "private" else None)

    async def _dawdle(self):
        for _ in range(self._random.choice([0, 1, 1, 2, 5, 20])):
            await asyncio.sleep(0)
        self.power.check()

    async def _call(self, operation, request, effect):
        self.power.check()
        fault = self._faults.get(len(self.calls))
        self._on_call(len(self.calls))
        self.calls.append((operation, request.urn, request.token))
        seen = [request.inputs, getattr(request, "prior", None), getattr(request, "private", None)]
        await self._dawdle()
        if fault == "refuse":
            raise RuntimeError(f"refused {seen}")
        if fault == "throttle" or (fault == "throttle late" and (operation, request.type) != ("create", "slow")):
            raise RetryableError(f"throttled {seen}", after=0)
        if fault == "lose request":
            raise ConnectionResetError(seen)
        key = effect()
        self.writers[key].add(request.urn if key else None)
        if operation == "create" and request.type == "slow":
            await request.checkpoint({"id": key})
            if fault == "throttle late":
                raise RetryableError("throttled", after=0)
        result = self._result(request, key)
        await self._dawdle()
        # A plain error says that the call had no effect, unless the engine has the object's id and can read it.
        if fault == "fail late" and (operation != "create" or request.type == "slow") and request.type != "blind":
            raise RuntimeError(f"failed half way {seen}")
        if fault in ("lose reply", "fail late"):
            raise ConnectionResetError(seen)
        return result

    async def configure(self, request):
        return Configured(scope=self.scope)

    async def describe(self, request):
        return Traits(
            idempotent=request.type in ("safe", *UPSERTS),
            readable=request.type != "blind",
            deleted_before=("safe",) if request.type == "risky" else (),
        )

    async def create(self, request):
        def effect():
            if request.type != "safe" or request.token not in self.tokens:
                key = self.tokens[request.token] = self.store(request.type, request.inputs)
                self.births[key] = request.token
            return self.tokens[request.token]

        return await self._call("create", request, effect)

    async def update(self, request):
        def effect():
            if not (key := self._find(request)):
                raise ResourceNotFound
            return self.store(request.type, request.inputs, key)

        return await self._call("update", request, effect)

    async def delete(self, request):
        key = key_of(request.type, request.prior)

        def effect():
            # The engine would catch an assertion, and take it for the provider's own failure.
            if key in self._deleted and request.type not in ("anonymous", "tagged", *WITHOUT_ID):
                self.violations.append(f"{key} was deleted twice")
            if not self._find(request):
                raise ResourceNotFound
            self._before_delete(key)
            del self.objects[key]

        await self._call("delete", request, effect)
        self._deleted.add(key)

    async def read(self, request):
        await self._dawdle()
        if (key := request.import_id or self._find(request)) not in self.objects:
            return None
        if request.type == "bare" and request.prior:
            return Result()
        told = self.told(key) if request.urn in self.writers[key] and not request.import_id else {}
        found = self.attributes(request.type, key) | {
            "password": self.passwords.get(request.urn) or told.get("password")
        }
        # The object may have another resource's token, of which the engine can know nothing.
        if found["token"] not in (request.inputs.get("token"), told.get("token")):
            found["token"] = found["token"] and Secret(found["token"])
        return Result(outputs=found)

    async def data(self, request):
        await self._dawdle()
        return Result(outputs={"id": request.inputs["of"]})


class MortalBackend(Backend):
    """`fault` is the number of the write at which it strikes, how much of that is written, and whether it kills."""

    def __init__(self, power):
        self._inner = MemoryBackend()
        self._power = power
        self.written = []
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
        self.written += request.put.values()
        return await self._write(self._inner.save, request, None)

    async def append(self, request):
        self.written.append(request.data)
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
