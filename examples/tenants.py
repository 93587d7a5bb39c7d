"""A web service that provisions one app for each tenant, and streams the progress as server-sent events.

pip install fastapi uvicorn
TENANTS_PASSPHRASE=... python examples/tenants.py --root tenants
curl -L --json '{"pages": {"index": "Hello"}}' localhost:8000/tenants/acme
curl localhost:8000/tenants/acme
curl -i -X DELETE localhost:8000/tenants/acme

It listens on loopback only, and has no authentication.
"""

import asyncio
import contextlib
import logging
import os
import socket
import sqlite3
import uuid
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

import anyio
import cyclopts
import uvicorn
from anyio.abc import TaskGroup, TaskStatus
from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field, StringConstraints

from reactiform import (
    App,
    AppError,
    CustomProvider,
    Input,
    LockError,
    Options,
    Output,
    Passphrase,
    Plan,
    Resource,
    Run,
    Stack,
    StalePlanError,
    UnsafeChangeError,
    Workspace,
    output,
    required,
    to_json,
)
from reactiform.backends import FileBackend
from reactiform.providers import CreateRequest, DeleteRequest
from reactiform.providers.local import Directory, File, RandomPassword

REPLAY_SECONDS = 300
"""For this long after a run, a client can still read its events."""

Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9-]{0,39}$")]


class Order(BaseModel, extra="forbid"):
    """A page that it leaves out is deleted, so a missing or misspelt `pages` must not pass for none."""

    pages: Annotated[dict[Name, Annotated[str, StringConstraints(max_length=100_000)]], Field(max_length=100)]


class Account(Resource, type="account", provider="accounts"):
    """A row in the database that all tenants share."""

    tenant: Input[str] = required(replace=True, identity=True)
    number: Output[int] = output(stable=True)


def accounts(database: Path) -> CustomProvider:
    provider = CustomProvider("accounts")

    def execute(statement: str, tenant: str) -> list[Any]:
        with contextlib.closing(sqlite3.connect(database, timeout=600, isolation_level=None)) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS accounts (number INTEGER PRIMARY KEY, tenant TEXT UNIQUE)")
            return connection.execute(statement, [tenant]).fetchall()

    @provider.create(Account, idempotent=True)
    async def create(request: CreateRequest) -> dict[str, int]:
        upsert = "INSERT INTO accounts (tenant) VALUES (?) ON CONFLICT DO UPDATE SET tenant = tenant RETURNING number"
        [(number,)] = await asyncio.to_thread(execute, upsert, request.inputs["tenant"])
        return {"number": number}

    @provider.delete(Account)
    async def delete(request: DeleteRequest) -> None:
        await asyncio.to_thread(execute, "DELETE FROM accounts WHERE tenant = ?", request.inputs["tenant"])

    return provider


def declare(tenant: str, order: Order, sites: Path) -> App:
    home = sites / tenant
    account, key = Account("account", tenant=tenant), RandomPassword("key")
    folder = Directory("folder", Options(depends_on=account), path=home, parents=True)
    inside = Options(depends_on=folder)
    content = to_json({"account": account.number, "key": key.value})
    settings = File("settings", inside, path=home / "settings.json", content=content, mode=0o600)
    pages = [File(f"{name}.txt", inside, path=home / f"{name}.txt", content=text) for name, text in order.pages.items()]
    return App(tenant, Stack("main", account, key, folder, settings, pages, outputs={"account": account.number}))


class Runs:
    """A run belongs to the service and not to a request, so a client that goes away cancels nothing."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.by_id: dict[str, Run] = {}
        self.last_seq: dict[str, int] = {}
        """Of the runs that are over."""
        self._is_closing = False
        self._tasks: TaskGroup

    @contextlib.asynccontextmanager
    async def lifespan(self, service: FastAPI) -> AsyncIterator[None]:
        async with self.workspace, anyio.create_task_group() as self._tasks:
            yield
            self.close()

    def close(self) -> None:
        """Have each run finish its calls in flight, save and unlock."""
        if not self._is_closing:  # A second cancel would end the grace period.
            self._is_closing = True
            for run in self.by_id.values():
                run.cancel()

    async def start(self, subject: App | Plan) -> str:
        """The run's id, once it holds the lock and has a plan. What goes wrong before that is raised."""
        id: str = await self._tasks.start(self._attend, subject)
        return id

    async def _attend(self, subject: App | Plan, task_status: TaskStatus[str]) -> None:
        if self._is_closing:
            raise AppError("The service is shutting down.", cancelled=True)
        id, has_plan = uuid.uuid4().hex, False
        try:
            async with self.workspace.start(subject, allow_delete=True) as run:
                self.by_id[id] = run
                async for event in run.events():
                    if event.kind == "planned":
                        has_plan = True
                        task_status.started(id)
                self.last_seq[id] = event.seq
                await run.result()
        except Exception as error:
            if not has_plan:
                raise
            # Raising it here would cancel every other tenant's run.
            logging.warning("%s", error)
        finally:
            asyncio.get_running_loop().call_later(REPLAY_SECONDS if has_plan else 0, self._forget, id)

    def _forget(self, id: str) -> None:
        self.by_id.pop(id, None)
        self.last_seq.pop(id, None)


def make_service(runs: Runs, sites: Path) -> FastAPI:
    service = FastAPI(title="Tenants", lifespan=runs.lifespan)

    @service.exception_handler(LockError)
    @service.exception_handler(StalePlanError)
    @service.exception_handler(UnsafeChangeError)
    @service.exception_handler(AppError)
    async def refuse(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 503 if isinstance(error, AppError) else 409)

    @service.exception_handler(RequestValidationError)
    async def explain(request: Request, error: RequestValidationError) -> JSONResponse:
        # The default answer quotes the input, and fails on text that is no valid Unicode.
        return JSONResponse({"detail": [f"{problem['loc']!a}: {problem['msg']}" for problem in error.errors()]}, 422)

    @service.post("/tenants/{tenant}", status_code=303)
    async def provision(tenant: Name, order: Order) -> RedirectResponse:
        id = await runs.start(declare(tenant, order, sites))
        return RedirectResponse(f"/runs/{id}/events", 303)

    @service.delete("/tenants/{tenant}", status_code=303)
    async def remove(tenant: Name) -> RedirectResponse:
        if not (plan := await runs.workspace.plan(tenant, destroy=True)):
            raise HTTPException(404, f"There is no tenant {tenant}.")
        id = await runs.start(plan)
        return RedirectResponse(f"/runs/{id}/events", 303)

    @service.get("/tenants/{tenant}")
    async def show(tenant: Name) -> dict[str, Any]:
        state = await runs.workspace.state(tenant)
        if not state.resources:
            raise HTTPException(404, f"There is no tenant {tenant}.")
        return {"resources": len(state.resources), **state.outputs.get("main", {})}

    # In a dependency, because the status is sent before the stream's first line runs.
    async def find(id: str, last_event_id: Annotated[int, Header(ge=0)] = 0) -> tuple[Run, int]:
        if id not in runs.by_id:
            raise HTTPException(404, "There is no such run, or it ended long ago.")
        if id in runs.last_seq and last_event_id >= runs.last_seq[id]:
            raise HTTPException(204)  # This tells a browser to stop reconnecting.
        return runs.by_id[id], last_event_id

    @service.get("/runs/{id}/events", response_class=EventSourceResponse)
    async def follow(found: Annotated[tuple[Run, int], Depends(find)]) -> AsyncIterator[ServerSentEvent]:
        run, seen = found
        async for event in run.events(after=seen):
            yield ServerSentEvent(id=str(event.seq), event=event.kind, data=event.to_dict())

    return service


def main(*, root: Path = Path("tenants"), port: int = 8000) -> None:
    """Serve until SIGINT or SIGTERM. The state, the database and the sites go under --root."""
    root = root.absolute()
    root.mkdir(parents=True, exist_ok=True)
    workspace = Workspace(
        FileBackend(root / "state"),
        providers=[accounts(root / "accounts.db")],
        encryption=Passphrase(os.environ.get("TENANTS_PASSPHRASE", "")),
        grace_period=25,
    )
    runs = Runs(workspace)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # uvicorn ends the lifespan only after every response, and a stream lasts as long as its run.
            runs.close()
            await super().shutdown(sockets)

    Server(uvicorn.Config(make_service(runs, root / "sites"), host="127.0.0.1", port=port)).run()


if __name__ == "__main__":
    cyclopts.run(main)
