"""A small, correct cloud, whose handlers a test may replace."""

import itertools

from reactiform import CustomProvider, DataSource, Input, InputMap, Output, Resource, optional, output, required


class Server(Resource, type="server", provider="cloud"):
    image: Input[str] = required(replace=True)
    size: Input[int | None] = optional()
    tags: InputMap[str] = optional()
    id: Output[str] = output(stable=True, identity=True)
    ip: Output[str] = output()


class Image(DataSource, type="image", provider="cloud"):
    family: Input[str] = required()
    id: Output[str] = output()


def custom_cloud():
    cloud, servers, tokens, numbers = CustomProvider("cloud", config={"region": "north"}), {}, {}, itertools.count()

    @cloud.create(Server, idempotent=True)
    async def create(request):
        id = tokens.setdefault(request.token, f"i-{next(numbers)}")
        return servers.setdefault(id, request.inputs | {"id": id, "ip": "10.0.0.1"})

    @cloud.read(Server)
    async def read(request):
        return servers.get(request.import_id or request.prior["id"])

    @cloud.update(Server)
    async def update(request):
        servers[request.prior["id"]] |= request.inputs

    @cloud.delete(Server)
    async def delete(request):
        servers.pop(request.prior["id"], None)

    return cloud, servers
