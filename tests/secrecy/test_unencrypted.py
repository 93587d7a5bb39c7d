import pytest

from reactiform import (
    App,
    AppError,
    CustomProvider,
    InputMap,
    Output,
    Resource,
    Secret,
    Stack,
    Workspace,
    interpolate,
    optional,
    output,
    secret,
)
from reactiform.backends import FileBackend, MemoryBackend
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


class Seed(Resource, type="seed", provider="jobs"):
    id: Output[str] = output()


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize(
    "late",
    [
        lambda id: id.pipe(lambda _: Secret("hunter2")),
        lambda id: [id, {"deep": [id.pipe(lambda _: Secret("hunter2"))]}],
        lambda id: id.pipe(lambda _: {"deep": [Secret("hunter2")]}),
        lambda id: interpolate("{}:{}", id, id.pipe(lambda _: Secret("hunter2"))),
    ],
)
async def test_a_secret_that_no_plan_could_see_is_refused_before_its_call(late, is_recorded, tmp_path):
    jobs, events = CustomProvider("jobs"), []

    @jobs.create(Seed)
    async def create(request):
        return {"id": "s-1"}

    workspace = Workspace(FileBackend(tmp_path), providers=[jobs], on_event=events.append)
    if is_recorded:
        await workspace.deploy(App("shop", Stack("main", Job("a", env={"x": 1}))))
    seed = Seed("seed")
    with pytest.raises(AppError, match=r"holds a secret in env\.x") as caught:
        await workspace.deploy(App("shop", Stack("main", seed, Job("a", env={"x": late(seed.id)}))), allow_delete=True)
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert "s-1" in repr(stored)
    assert "hunter2" not in repr([stored, [event.to_dict() for event in events], str(caught.value)])
