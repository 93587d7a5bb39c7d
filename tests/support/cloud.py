"""A model cloud that logs its calls, and can be told to fail or to hold any of them."""

import asyncio
import collections
import copy
import itertools

from reactiform import (
    App,
    CustomProvider,
    Input,
    InputList,
    InputMap,
    Output,
    Resource,
    ResourceNotFound,
    Stack,
    optional,
    output,
    required,
)


class Server(Resource, type="server", provider="cloud"):
    """Its create is idempotent, and checkpoints the id before the moment "ready"."""

    image: Input[str] = optional(replace=True)
    size: Input[int | None] = optional()
    tags: InputMap[str] = optional()
    uses: InputList[str] = optional()
    disks: InputList[dict] = optional()
    id: Output[str] = output(stable=True, identity=True)
    version: Output[str] = output()
    zone: Output[str] = output()


class Job(Resource, type="job", provider="cloud"):
    """Every create makes another object, whatever its token."""

    size: Input[int | None] = optional()
    id: Output[str] = output(stable=True, identity=True)


class Database(Resource, type="database", provider="cloud", holds_data=True):
    image: Input[str] = optional(replace=True)
    size: Input[int | None] = optional()
    id: Output[str] = output(stable=True, identity=True)


class Bucket(Resource, type="bucket", provider="cloud"):
    """Its create is an upsert on the name."""

    name: Input[str] = required(replace=True, identity=True)
    image: Input[str] = optional(replace=True)
    id: Output[str] = output(stable=True)


class Network(Resource, type="network", provider="cloud"):
    """By the provider's type rule, servers are deleted before networks."""

    id: Output[str] = output(stable=True, identity=True)


class Gate:
    """Awaiting it holds a call until the test sets `opened`."""

    def __init__(self):
        self.reached = asyncio.Event()
        self.opened = asyncio.Event()

    async def __call__(self):
        self.reached.set()
        await self.opened.wait()


class Cloud:
    """A call passes the moment "before" its effect and the moment "after" it. A create may also pass "ready"."""

    def __init__(self):
        self.objects = {}
        self.log = []
        self._by_token = {}
        self._numbers = itertools.count(1)
        self._hooks = collections.defaultdict(collections.deque)

    def provider(self, **keywords):
        provider = CustomProvider("cloud", **keywords)
        for kind in (Server, Job, Database, Bucket, Network):
            provider.create(kind, idempotent=kind is not Job)(self._create)
            provider.read(kind)(self._read)
            provider.update(kind)(self._update)
            provider.delete(kind, before=[Network] if kind is Server else [])(self._delete)
        return provider

    def on(self, call, hook, when="before"):
        """Await `hook()` in the next call such as "create web" that has no hook yet."""
        self._hooks[call, when].append(hook)

    def fail(self, call, error=None, when="before", times=1):
        async def hook():
            raise error or RuntimeError("the cloud said no")

        for _ in range(times):
            self.on(call, hook, when)

    def hold(self, call, when="before"):
        gate = Gate()
        self.on(call, gate, when)
        return gate

    def add(self, id, **attributes):
        """An object that someone else made."""
        self.objects[id] = {"id": id, "version": f"{id}.1", "zone": "north", **attributes}

    def calls(self):
        """The calls since this was last asked, in order."""
        calls, self.log = [call for call, _ in self.log], []
        return calls

    def changes(self):
        return [call for call in self.calls() if not call.startswith("read")]

    def requests(self, call):
        return [request for made, request in self.log if made == call]

    def tokens(self, call):
        return [request.token for request in self.requests(call)]

    async def _enter(self, operation, request):
        call = f"{operation} {name_of(request.urn)}"
        self.log.append((call, request))
        await asyncio.sleep(0)  # Lets calls overlap, as real ones do.
        await self._pass(call, "before")
        return call

    async def _pass(self, call, when):
        if hooks := self._hooks[call, when]:
            await hooks.popleft()()

    async def _create(self, request):
        call = await self._enter("create", request)
        id = None if request.type == "job" else self._by_token.get(request.token)
        if id is None:
            id = request.inputs["name"] if request.type == "bucket" else f"{name_of(request.urn)}-{next(self._numbers)}"
            self._by_token[request.token] = id
            self.add(id, **copy.deepcopy(request.inputs))
        await self._pass(call, "after")
        if self._hooks[call, "ready"]:
            await request.checkpoint({"id": id})
            await self._pass(call, "ready")
        return self.objects[id]

    async def _read(self, request):
        await self._enter("read", request)
        found = self.objects.get(request.import_id or request.prior["id"])
        return None if found is None else dict.fromkeys(request.prior) | found

    async def _update(self, request):
        call = await self._enter("update", request)
        id = request.prior["id"]
        if id not in self.objects:
            raise ResourceNotFound(f"there is no {id}")
        revision = int(self.objects[id]["version"].rpartition(".")[2]) + 1
        self.add(id, **copy.deepcopy(request.inputs), version=f"{id}.{revision}")
        await self._pass(call, "after")
        return self.objects[id]

    async def _delete(self, request):
        call = await self._enter("delete", request)
        if self.objects.pop(request.prior["id"], None) is None:
            raise ResourceNotFound("it is gone")
        await self._pass(call, "after")


def name_of(urn):
    return urn.rpartition("{")[2][:-1]


def shop(*members, **keywords):
    return App("shop", Stack("main", *members, **keywords))


def actions(plan):
    return sorted(f"{change.action} {name_of(change.urn)}" for change in plan.changes)


async def recorded(ws):
    """The current records of the app "shop", by logical id."""
    return {name_of(urn): record for urn, record in (await ws.state("shop")).resources.items()}


async def assert_settled(ws, cloud, app):
    """The state knows exactly the cloud's objects, and a fresh look at them finds nothing to do."""
    state = await ws.state(app)
    assert sorted(record.outputs["id"] for record in state.resources.values()) == sorted(cloud.objects)
    assert (state.old, state.interrupted) == ((), ())
    for refresh in (False, True):
        plan = await ws.plan(app, refresh=refresh)
        assert not plan, str(plan)
