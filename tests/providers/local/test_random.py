import re

import pytest

from reactiform import Resource, ResourceError, Secret, UnsafeChangeError, Workspace
from reactiform.backends import MemoryBackend
from reactiform.providers import CreateRequest
from reactiform.providers.local import File, RandomId, RandomPassword
from reactiform.providers.local.provider import LocalProvider
from tests.providers.support import app, names


async def test_an_id_stays_until_an_input_changes(ws):
    values = []
    for triggers in (1, 1, 2):
        name = RandomId("it", prefix="logs-", length=21, triggers=triggers)
        await ws.deploy(app(name), refresh=True, allow_delete=True)
        values.append(await name.value)
    assert values[0] == values[1] != values[2]
    assert re.fullmatch("logs-[0-9a-f]{21}", values[0])


async def test_a_password_is_secret_and_has_every_kind_of_character(ws):
    passwords = [RandomPassword(str(number), length=8, symbols="!") for number in range(50)]
    await ws.deploy(app(passwords))
    for record in (await ws.state("local")).resources.values():
        assert isinstance(record.outputs["value"], Secret)
        assert re.fullmatch(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*!)[a-zA-Z\d!]{8}", record.outputs["value"].reveal())


async def test_a_password_needs_encryption_before_any_change(here):
    with pytest.raises(UnsafeChangeError, match="encryption="):
        await Workspace(MemoryBackend()).deploy(app(File("file", path="it", content=""), RandomPassword("it")))
    assert names(here) == []


async def test_a_password_does_not_follow_from_the_token():
    request = CreateRequest(urn="", type="local_random_password", inputs={}, token="known")
    first, second = [(await LocalProvider().create(request)).outputs["value"].reveal() for _ in range(2)]
    assert first != second
    assert re.fullmatch(r"[a-zA-Z\d]{32}", first)


class Misspelt(Resource, type="local_fiel", provider="reactiform.local"):
    pass


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (RandomId("it", length=0), "field length: must be from 1 to 1024"),
        (RandomId("it", length=10**12), "field length"),
        (RandomId("it", prefix=1), "field prefix"),
        (RandomPassword("it", length=7), "field length: must be from 8 to 1024"),
        (RandomPassword("it", symbols=True), "field symbols: must be a string"),
        (RandomPassword("it", symbols="a "), "field symbols: may hold only"),
        (Misspelt("it"), 'Did you mean "local_file"'),
    ],
)
async def test_bad_input_is_refused_by_the_plan(ws, resource, message):
    with pytest.raises(ResourceError, match=message):
        await ws.plan(app(resource))
