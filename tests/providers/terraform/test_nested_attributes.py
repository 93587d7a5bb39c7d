"""Nested attributes, against published plugins of protocol 6."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from reactiform import ResourceError, secret
from reactiform.providers.terraform import TerraformProvider
from tests.support.scripted import actions, only_record, shop, workspace


@pytest.fixture
async def api():
    """A REST service on loopback, and the objects that it holds."""
    objects = {}

    async def handle(request):
        if request.method == "DELETE":
            del objects[request.path.rpartition("/")[2]]
        elif request.method != "GET":
            body = await request.json()
            objects[body["id"]] = body
            return web.json_response(body)
        return web.json_response(list(objects.values()))

    application = web.Application()
    application.router.add_route("*", "/things{rest:.*}", handle)
    async with Server(application) as server:
        yield str(server.make_url("")), objects


async def test_a_resource_with_a_single_nested_attribute_goes_through_its_life(other_plugin_dir, api):
    url, objects = api
    config = {"uri": url, "write_returns_object": True}
    provider = TerraformProvider("hashicorp/restapi", config=config, plugin_dirs=[other_plugin_dir])
    restapi = await provider.bindings()

    def app(colour, **search):
        search = {"search_key": "id", "search_value": "a", **search}
        data = json.dumps({"id": "a", "colour": colour})
        return shop(restapi.Object("a", path="/things", data=data, read_search=search))

    async with workspace(provider) as ws:
        await ws.deploy(app("red"))
        assert (await only_record(ws)).outputs["read_search"]["search_value"] == "a"
        plan = await ws.plan(app("blue"), refresh=True)
        assert actions(plan) == ["update"]
        await ws.apply(plan)
        assert objects == {"a": {"id": "a", "colour": "blue"}}
        with pytest.raises(ResourceError, match=r"field read_search\.search_key: is required"):
            await ws.plan(app("blue", search_key=None))
        await ws.destroy("shop")
    assert objects == {}


async def test_sets_and_lists_of_nested_attributes_reach_a_data_source(other_plugin_dir, api, tmp_path):
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/all.yaml").write_text("kind: Values\ndata: {{ toJson .Values }}\n")
    config = {"kubernetes": {"host": api[0]}}
    provider = TerraformProvider("hashicorp/helm", config=config, plugin_dirs=[other_plugin_dir])
    chart = (await provider.bindings()).data.Template(
        "chart",
        name="shop",
        chart=tmp_path,
        set=[{"name": "b", "value": "two"}, {"name": "a", "value": "one"}, {"name": "a", "value": "one"}],
        set_list=[{"name": "ports", "value": ["x", "y"]}],
        set_sensitive=[{"name": "key", "value": secret("hunter2")}],
        timeouts={"read": "1m"},
    )
    deployment = await workspace(provider).deploy(shop(chart))
    values = json.loads((await deployment.get(chart.manifest)).partition("data: ")[2])
    assert values == {"a": "one", "b": "two", "key": "hunter2", "ports": ["x", "y"]}
    assert [item["name"] for item in await deployment.get(chart.set)] == ["a", "b"]
