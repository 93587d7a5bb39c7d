import pytest

from reactiform import App, CustomProvider, InputMap, Resource, Stack, Workspace, optional, secret
from reactiform.backends import MemoryBackend
from reactiform.providers.local import RandomPassword


class Job(Resource, type="job", provider="jobs"):
    env: InputMap[object] = optional()


@pytest.mark.parametrize(
    ("stack", "config", "place"),
    [
        (Stack("main", Job("a", env={"x": 1, "keys": [0, secret({"hunter2": 1})]})), {}, "its field env.keys[1]"),
        (Stack("main", RandomPassword("a")), {}, "its field value"),
        (Stack("main", Job("a")), {"token": secret("hunter2")}, 'the setting token of its provider "jobs"'),
        (Stack("main", outputs={"plain": 1, "key": [secret("hunter2")]}), {}, 'its output "key"'),
    ],
)
async def test_the_refusal_says_where_the_secret_is(stack, config, place):
    workspace = Workspace(MemoryBackend(), providers=[CustomProvider("jobs", config=config)])
    (refusal,) = (await workspace.plan(App("shop", stack))).refusals
    assert f" holds a secret in {place}, and the state is not encrypted." in refusal
