import asyncio
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from reactiform import AppError, LockError, Plaintext, secret
from reactiform.dispatch import tracing
from tests.support.server_cloud import Cloud, Image, Note, Server, name_of, shop


@pytest.fixture
def spans(monkeypatch):
    """Gives the spans that have ended."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # The real setter works once in a process.
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def own(name):
    return trace.get_tracer("host").start_as_current_span(name)


def label(span):
    return f"{span.name} {name_of(urn)}" if (urn := span.attributes.get("reactiform.urn")) else span.name


def parents(spans):
    labels = {span.context.span_id: label(span) for span in spans}
    return {label(span): span.parent and labels[span.parent.span_id] for span in spans}


def outcomes(spans):
    return {label(span): span.attributes["reactiform.outcome"] for span in spans}


@pytest.mark.parametrize("concurrency", [1, 10])
async def test_spans_nest_from_the_caller_to_the_providers_own(spans, concurrency):
    cloud = Cloud()

    @cloud.provider.create(Note)
    async def create(request):
        await asyncio.sleep(0)
        with own(f"call for {name_of(request.urn)}"):
            await asyncio.sleep(0)

    @cloud.provider.data(Image)
    async def look_up(request):
        with own("look up"):
            return {"id": "a"}

    with own("request"):
        async with cloud.workspace(concurrency=concurrency).start(shop(Note("a"), Note("b"), Image("i", family="x"))):
            with own("meanwhile"):
                pass
    assert parents(spans()) == {
        "request": None,
        "meanwhile": "request",
        "reactiform deploy": "request",
        "reactiform plan": "reactiform deploy",
        "look up": "reactiform plan",
        "create note a": "reactiform deploy",
        "create note b": "reactiform deploy",
        "call for a": "create note a",
        "call for b": "create note b",
    }


async def test_a_step_says_what_it_did_and_an_unchanged_resource_has_no_span(spans):
    ws = Cloud().workspace()
    await ws.deploy(shop(Server("same", image="a"), Server("grown", image="a"), Server("gone", image="a")))
    before = len(spans())
    app = shop(Server("same", image="a"), grown := Server("grown", image="a", size=2))
    await ws.apply(await ws.plan(app))
    assert {label(span): dict(span.attributes) for span in spans()[before:]} == {
        "reactiform plan": {"reactiform.app": "shop", "reactiform.outcome": "succeeded"},
        "reactiform apply": {"reactiform.app": "shop", "reactiform.outcome": "succeeded"},
        **{
            f"{action} server {name}": {
                "reactiform.urn": app.urn(grown).replace("grown", name),
                "reactiform.type": "server",
                "reactiform.action": action,
                "reactiform.outcome": "succeeded",
            }
            for action, name in (("update", "grown"), ("delete", "gone"))
        },
    }


async def test_a_failure_marks_its_step_and_its_run_and_shows_no_secret(spans):
    cloud, good = Cloud(), Server("good", image=secret("hunter2"))
    cloud.failures["create bad"] = RuntimeError("hunter2 and swordfish were refused")
    with pytest.raises(AppError, match="swordfish"):
        await cloud.workspace(encryption=Plaintext()).deploy(
            shop(good, Server("bad", image=good.image)), on_failure="rollback"
        )
    assert outcomes(spans()) == {
        "reactiform plan": "succeeded",
        "create server good": "succeeded",
        "create server bad": "failed",
        "undo server good": "succeeded",
        "reactiform deploy": "failed",
    }
    failed = {label(span): span.attributes["error.type"] for span in spans() if not span.status.is_ok}
    assert failed == {"create server bad": "ResourceError", "reactiform deploy": "AppError"}
    assert [word for span in spans() for word in ("hunter2", "swordfish") if word in span.to_json()] == []


async def test_a_cancelled_run_a_refused_one_and_a_resumed_one_end_their_spans(spans):
    cloud, app = Cloud(), shop(Server("db", image="a"))
    ws, gate = cloud.workspace(grace_period=0), cloud.hold("create db")
    async with ws.start(app) as run:
        await gate.reached.wait()
        with pytest.raises(LockError):
            await ws.destroy(app)
        run.cancel()
    assert outcomes(spans()) == {
        "reactiform plan": "succeeded",
        "reactiform destroy": "failed",
        "create server db": "cancelled",
        "reactiform deploy": "cancelled",
    }
    await ws.deploy(app)
    assert parents(spans())["resume server db"] == "reactiform deploy"


async def test_without_an_sdk_no_step_is_wrapped(monkeypatch):
    wrapped, in_spans = [], tracing.in_spans

    def spy(perform, subject):
        wrapped.append((traced := in_spans(perform, subject)) is not perform)
        return traced

    monkeypatch.setattr(tracing, "in_spans", spy)
    await Cloud().workspace().deploy(shop(Note("a")))
    assert wrapped == [False]


def test_neither_importing_nor_deploying_loads_opentelemetry_and_an_sdk_set_up_later_counts():
    program = """
import asyncio, sys
from reactiform import App, Stack, Workspace
from reactiform.backends import MemoryBackend
from reactiform.providers.local import RandomId

ws = Workspace(MemoryBackend())
asyncio.run(ws.deploy(App("shop", Stack("main", RandomId("id")))))
assert "opentelemetry" not in sys.modules

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(formatter=lambda it: it.name + ";")))
asyncio.run(ws.destroy("shop"))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.stderr, ended.stdout) == ("", "reactiform plan;delete local_random_id;reactiform destroy;")


async def test_a_spans_error_type_is_never_a_private_class(spans):
    cloud = Cloud()

    @cloud.provider.create(Note)
    async def create(request):
        return "no mapping"

    with pytest.raises(AppError):
        await cloud.workspace().deploy(shop(Note("note")))
    assert {span.attributes.get("error.type") for span in spans()} == {None, "ResourceError", "AppError"}
