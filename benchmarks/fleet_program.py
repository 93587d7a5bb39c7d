"""The workers' program for `benchmarks.fleet`: a chain of three resources for each tenant, with its state in MinIO."""

import asyncio
import os
import time
from pathlib import Path

from reactiform import App, CustomProvider, Input, Output, Resource, Stack, Workspace, optional, output, required
from reactiform.backends import S3Backend


class Part(Resource, type="part", provider="cloud"):
    latency: Input[float] = required()
    after: Input[str | None] = optional()
    id: Output[str] = output()


cloud = CustomProvider("cloud")
workspace = Workspace(S3Backend(os.environ["FLEET_BUCKET"], endpoint_url=os.environ["FLEET_S3"]), providers=[cloud])
calls = Path(os.environ["FLEET_CALLS"], str(os.getpid())).open("a", buffering=1)  # noqa: SIM115


@cloud.create(Part, idempotent=True)
async def create(request):
    began = time.perf_counter()
    await asyncio.sleep(request.inputs["latency"])
    calls.write(f"{request.urn} {time.perf_counter() - began}\n")
    return {"id": request.urn}


def tenant(name: str, latency: float) -> tuple[App, Workspace]:
    network = Part("network", latency=latency)
    database = Part("database", latency=latency, after=network.id)
    service = Part("service", latency=latency, after=database.id)
    return App(name, Stack("main", network, database, service)), workspace


factories = {"tenant": tenant}
