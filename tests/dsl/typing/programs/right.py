"""What both type checkers must accept, with the types that they must find."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, assert_type

from reactiform import (
    App,
    CustomProvider,
    Future,
    Group,
    Options,
    Resource,
    Stack,
    Value,
    combine,
    defer,
    file_hash,
    future,
    interpolate,
    read_file,
    resolve,
    secret,
    stack_output,
    to_json,
)
from reactiform.contracts.provider import CreateRequest, DataRequest, DeleteRequest, ReadRequest, UpdateRequest

from .cloud import Awkward, Database, Image, Rule, Server

image = Image("debian", family="debian")
db = Database("db", Options(protect=True), image=image.id, password=secret("x"))
web = Server("web", image="nginx", size=db.port, tags={"db": db.ip, "env": "test"}, zones=["a", db.ip])

names: list[str] = ["a"]
labels: dict[str, str] = {"a": "b"}
addresses: list[Future[str]] = [db.ip]
Server("plain", image="x", size=None, tags=labels, zones=names)
Server("futures", image="x", zones=addresses)
Server("tuple", image="x", zones=("a", db.ip))
Server("whole", image=db.image, size=db.size, tags=db.tags, zones=db.zones, rules=db.rules, main_rule=db.main_rule)
Server("piped", image=db.port.pipe(str), zones=db.ip.pipe(lambda ip: [ip]), tags=db.ip.pipe(lambda ip: {"ip": ip}))
Server("blocks", image="x", rules=[{"port": 80}, {"port": db.port, "source": db.ip}], main_rule={"port": db.port})
Server("constants", image=future("x"), size=secret(3), zones=secret(["a"]), tags=future({"a": "b"}))
Server("sliced", image=db.rules[0]["source"], zones=db.zones[1:], tags=stack_output("net", "main", "tags"))
Server("combined", image=stack_output("net", "main", "images")[0], zones=combine(*addresses))
Server("none", None, image="x", zones=None, tags=None)

assert_type(web.image, Future[str])
assert_type(web.size, Future[int | None])
assert_type(web.tags, Future[dict[str, str]])
assert_type(web.zones, Future[list[str]])
assert_type(web.rules, Future[list[Rule]])
assert_type(web.port, Future[int])
assert_type(db.ip, Future[str])
assert_type(db.image, Future[str])
assert_type(db.zones, Future[list[str]])
assert_type(db.url, Future[str])
assert_type(image.id, Future[str])
server: Server = db

awkward = Awkward("a", Options(), name="n", id=1, type="t", options=["o"], provider="p", from_=2, self_=True)
assert_type(awkward.name, Future[str])
assert_type(awkward.id, Future[int])
assert_type(awkward.type, Future[str])
assert_type(awkward.options, Future[list[str]])
assert_type(awkward.from_, Future[int | None])
assert_type(awkward.class_, Future[str])


def address(ip: str, port: int) -> str:
    return f"{ip}:{port}"


async def measure(ip: str) -> float:
    return len(ip)


async def reachable(ip: str, port: int) -> bool:
    return bool(ip and port)


def four(a: str, b: int, c: str, d: int) -> bytes:
    return f"{a}{b}{c}{d}".encode()


async def fetch() -> int:
    return 1


assert_type(web.ip.pipe(len), Future[int])
assert_type(web.ip.pipe(lambda ip: ip.startswith("10.")), Future[bool])
assert_type(web.ip.pipe(measure), Future[float])
assert_type(web.ip.pipe(measure).pipe(str), Future[str])

assert_type(web.zones[0], Future[str])
assert_type(web.zones[1:], Future[Sequence[str]])
assert_type(web.zones[db.port], Future[str])
assert_type(web.tags["env"], Future[str])
assert_type(web.tags[db.ip], Future[str])
assert_type(web.rules[0], Future[Rule])
assert_type(web.rules[0]["port"], Future[Any])
assert_type(stack_output("net", "main", "vpc")["id"], Future[Any])

assert_type(combine(db.ip, db.port), Future[tuple[str, int]])
assert_type(combine(db.ip, db.port, db.size), Future[tuple[str, int, int | None]])
assert_type(combine(db.ip, db.port, db.ip, db.port), Future[tuple[str, int, str, int]])
assert_type(combine(*addresses), Future[tuple[str, ...]])
assert_type(combine(db.ip, web.ip).pipe(", ".join), Future[str])

assert_type(resolve(measure, db.ip), Future[float])
assert_type(resolve(address, db.ip, db.port), Future[str])
assert_type(resolve(reachable, db.ip, db.port), Future[bool])
assert_type(resolve(four, db.ip, db.port, db.ip, db.port), Future[bytes])
assert_type(defer(fetch), Future[int])
assert_type(defer(Path.cwd), Future[Path])

assert_type(secret(names[0]), Future[str])
assert_type(secret(db.port), Future[int])
assert_type(future(names), Future[list[str]])
assert_type(future(db.ip), Future[str])
assert_type(interpolate("{ip}:{port}", ip=db.ip, port=80), Future[str])
assert_type(to_json({"ip": db.ip}), Future[str])
assert_type(read_file(Path("a")), Future[str])
assert_type(read_file(db.ip, encoding=None), Future[bytes])
assert_type(file_hash("site", "md5"), Future[str])


async def awaiting() -> None:
    assert_type(await web.ip, str)
    assert_type(await combine(db.ip, db.port), tuple[str, int])


class Site(Group):
    def __init__(self, name: str, *, image: Value[str], size: Value[int] = 1, options: Options | None = None) -> None:
        assert_type(future(image), Future[str])
        assert_type(secret(size), Future[int])
        server = Server("server", image=image, size=size)
        self.name = name
        self.url = interpolate("http://{}", server.ip)
        super().__init__(name, server, options=options)


site = Site("site", image=image.id, size=2)
assert_type(site.url, Future[str])

cloud = CustomProvider("cloud")
base = Stack("base", db, image, outputs={"url": db.url, "count": 1, "all": [db.ip]})
main = Stack("main", web, [site, (awkward,)], (Server(n, image=n) for n in names), depends_on=base, options=Options())
app = App("shop", base, [main])
assert_type(app.urn(db), str)
assert_type(app.resources, tuple[Resource, ...])

Options(depends_on=db, provider=cloud, moved_from="old", ignore_changes="size", timeout=timedelta(minutes=1))
Options(depends_on=[db, site, base, image], provider="cloud", moved_from=["a"], replace_on_changes=("a",), timeout=5)
Options(protect=True, holds_data=False, retain_on_delete=None, import_id="i-1", create_before_delete=True)


@cloud.create(Server, idempotent=True)
async def create(request: CreateRequest) -> dict[str, str]:
    await request.checkpoint({"id": request.token})
    return {"id": request.token}


@cloud.read(Server)
async def read(request: ReadRequest) -> Mapping[str, object] | None:
    return None if request.import_id else request.prior


@cloud.update(Server)
async def update(request: UpdateRequest) -> None:
    assert_type(request.prior, dict[str, Any])


@cloud.delete(Server, before=[Database])
async def delete(request: DeleteRequest) -> None:
    assert_type(request.urn, str)


@cloud.data(Image)
async def look_up(request: DataRequest) -> dict[str, Any]:
    return request.inputs
