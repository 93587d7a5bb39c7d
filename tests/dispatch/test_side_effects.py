"""Drift is empty straight after a deploy, also where one resource shows in the attributes of another."""

import pytest

from reactiform import (
    App,
    CustomProvider,
    Input,
    InputList,
    Options,
    Output,
    Resource,
    Stack,
    Workspace,
    optional,
    output,
    required,
)
from reactiform.backends import MemoryBackend


class Firewall(Resource, type="firewall", provider="cloud"):
    name: Input[str] = required(replace=True, identity=True)
    ports: InputList[int] = optional()
    status: Output[str | None] = output()


class Rule(Resource, type="rule", provider="cloud"):
    firewall: Input[str] = required(replace=True, identity=True)
    port: Input[int] = required(replace=True, identity=True)


class Cloud:
    def __init__(self):
        self.ports, self.is_down, self.events = {}, False, []
        provider = CustomProvider("cloud")
        self.ws = Workspace(MemoryBackend(), providers=[provider], on_event=self.events.append)

        @provider.create(Firewall)
        async def create_firewall(request):
            self.ports[request.inputs["name"]] = request.inputs.get("ports", [])

        @provider.read(Firewall)
        async def read_firewall(request):
            if self.is_down:
                raise RuntimeError("try later")
            return {"ports": self.ports[request.prior["name"]], "status": "up"}

        @provider.delete(Firewall)
        async def delete_firewall(request):
            del self.ports[request.prior["name"]]

        @provider.create(Rule)
        async def create_rule(request):
            self.ports[request.inputs["firewall"]].append(request.inputs["port"])

        @provider.delete(Rule)
        async def delete_rule(request):
            self.ports[request.inputs["firewall"]].remove(request.inputs["port"])

    async def deploy(self, *members):
        await self.ws.deploy(App("shop", Stack("main", *members)), allow_delete=True)

    async def drift(self):
        return [change.fields for change in (await self.ws.drift("shop")).changes]


@pytest.mark.parametrize("link", ["future", "name"])
async def test_a_separate_rule_is_no_drift_and_one_added_by_hand_is(link):
    cloud, wall = Cloud(), Firewall("wall", name="front")
    await cloud.deploy(wall)
    assert await cloud.drift() == []
    for ports in [443], [443, 80], [80]:
        firewall = wall.name if link == "future" else "front"
        await cloud.deploy(wall, [Rule(str(port), firewall=firewall, port=port) for port in ports])
        assert (cloud.ports["front"], await cloud.drift()) == (ports, [])
    cloud.ports["front"].append(22)
    assert await cloud.drift() == [["ports"]]


async def test_a_rule_that_contradicts_the_declared_ones_stays_drift():
    cloud, wall = Cloud(), Firewall("wall", name="front", ports=[443])
    await cloud.deploy(wall, Rule("ssh", Options(depends_on=wall), firewall="front", port=22))
    assert await cloud.drift() == [["ports"]]


async def test_a_failed_read_after_the_last_change_is_a_warning():
    cloud = Cloud()
    cloud.is_down = True
    await cloud.deploy(Firewall("wall", name="front"))
    assert ["try later" in event.message for event in cloud.events if event.kind == "warning"] == [True]


async def test_a_rule_that_is_added_by_hand_between_a_plan_and_its_apply_stays_drift():
    cloud, wall = Cloud(), Firewall("wall", name="front")
    await cloud.deploy(wall)
    for port, by_hand in (443, []), (80, [22]):
        rules = [Rule(str(it), firewall=wall.name, port=it) for it in {443, port}]
        plan = await cloud.ws.plan(App("shop", Stack("main", wall, rules)))
        cloud.ports["front"] += by_hand
        await cloud.ws.apply(plan)
        assert await cloud.drift() == [["ports"]] * len(by_hand)


async def test_a_value_that_was_passed_on_is_left_to_the_next_plan():
    cloud, wall = Cloud(), Firewall("wall", name="front")
    app = App("shop", Stack("main", wall, outputs={"status": wall.status}))
    deployment = await cloud.ws.deploy(app)
    assert deployment.outputs["main"]["status"] is await wall.status is None
    assert [change.after for change in (await cloud.ws.plan(app)).output_changes] == ["up"]


async def test_a_deploy_with_targets_leaves_no_drift_outside_them_and_hides_none():
    cloud, wall = Cloud(), Firewall("wall", name="front")
    await cloud.deploy(wall)
    for port, by_hand in (443, []), (80, [22]):
        cloud.ports["front"] += by_hand
        rules = [Rule(str(it), firewall=wall.name, port=it) for it in {443, port}]
        await cloud.ws.deploy(App("shop", Stack("main", wall, rules)), targets=[str(port)])
        assert await cloud.drift() == [["ports"]] * len(by_hand)


async def test_a_mirror_that_was_passed_on_is_not_undone_by_the_next_deploy():
    cloud, wall = Cloud(), Firewall("wall", name="front")
    app = App("shop", Stack("main", wall, Rule("web", firewall=wall.name, port=443), outputs={"open": wall.ports}))
    await cloud.ws.deploy(app)
    deployment = await cloud.ws.deploy(app)
    assert cloud.ports["front"] == deployment.outputs["main"]["open"] == [443]


async def test_drift_ends_when_it_is_taken_back_though_a_rule_was_deployed_meanwhile():
    cloud, wall = Cloud(), Firewall("wall", name="front")
    await cloud.deploy(wall)
    cloud.ports["front"].append(22)
    await cloud.deploy(wall, Rule("web", firewall=wall.name, port=443))
    assert await cloud.drift() == [["ports"]]
    cloud.ports["front"].remove(22)
    assert await cloud.drift() == []
