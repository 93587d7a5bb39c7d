"""What any lock does, whether or not it is the backend's own."""

from __future__ import annotations

import contextlib
from functools import partial

from msgspec.structs import replace

from reactiform.contracts.backend import Backend
from reactiform.contracts.lock import AcquireRequest, Lease, Lock, UnlockRequest
from reactiform.testing.backends.support import (
    APP,
    Suite,
    expect,
    expect_holder,
    holder_called,
    lock_error,
    locked,
    same,
    together,
    view_of,
)
from reactiform.values.errors import LockError


class LockTests(Suite):
    async def test_a_lease_says_who_holds_what(self, backend: Backend) -> None:
        tokens = set()
        for _ in range(3):
            await expect_holder(backend, None, "of a free lock")
            async with locked(backend) as writer:
                lease = writer.lease
                same(
                    (lease.app, lease.holder, lease.lock),
                    (APP, holder_called("first"), backend.lock.address),
                    "a lease",
                )
                await expect_holder(self.reopen(backend), "first", "of a held lock")
                tokens.add(lease.token)
        same(len(tokens), 3, "the number of different tokens")

    async def test_a_held_lock_refuses_and_names_its_holder(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            for rival in backend, self.reopen(backend):
                with lock_error("acquiring a held lock", "held", holder_called("first")):
                    await rival.lock.acquire(AcquireRequest(app=APP, holder=holder_called("second")))
            await writer.save({"log": b""})
        async with locked(self.reopen(backend), "second"):
            await expect_holder(backend, "second", "after a release")

    async def test_apps_do_not_share_a_lock(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            for lock_id in "first", "second":
                async with locked(backend, lock_id, "blog") as other:
                    await other.save({"log": b"blog"})
            await expect_holder(backend, "first", "after another app was locked and released")
            await writer.save({"log": b"shop"})

    async def test_one_of_many_acquisitions_wins(self, backend: Backend) -> None:
        leases: list[Lease] = []

        async def race(rival: Backend, lock_id: str) -> None:
            with contextlib.suppress(LockError):
                leases.append(await rival.lock.acquire(AcquireRequest(app=APP, holder=holder_called(lock_id))))

        for _ in range(max(1, self.rounds // 5)):
            rivals = {f"id-{number}": self.reopen(backend) for number in range(8)}
            leases.clear()
            try:
                await together(partial(race, rival, lock_id) for lock_id, rival in rivals.items())
                same(len(leases), 1, "the number of racing acquisitions that succeeded")
                await expect_holder(backend, leases[0].holder.id, "after a race")
            finally:
                for lease in leases:
                    await rivals[lease.holder.id].lock.release(lease)

    async def test_unlock_refuses_another_id_and_passes_over_a_free_lock(self, backend: Backend) -> None:
        request = UnlockRequest(app=APP, lock_id="second")
        await backend.lock.unlock(request)
        async with locked(backend) as writer:
            with lock_error("unlock under another id", "held", holder_called("first")):
                await self.reopen(backend).lock.unlock(request)
            await writer.save({"log": b""})
        await backend.lock.unlock(request)
        await expect_holder(backend, None, "after unlocking a free lock")

    async def test_renewal_keeps_the_lease_and_is_no_change_of_state(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            version = await writer.save({"log": b"1"})
            await backend.lock.renew(writer.lease)
            await expect_holder(self.reopen(backend), "first", "after a renewal")
            same((await view_of(self.reopen(backend))).version, version, "the version after a renewal")
            version = await writer.append("log", b"2")
        async with locked(backend, "second"):
            pass
        same((await view_of(backend)).version, version, "the version after a release and another lease")

    async def test_a_lease_that_has_ended_cannot_be_renewed(self, backend: Backend) -> None:
        other = self.reopen(backend)
        async with locked(backend) as released:
            pass
        with lock_error("renewing a released lease", "lost"):
            await backend.lock.renew(released.lease)
        async with locked(backend) as unlocked:
            await other.lock.unlock(UnlockRequest(app=APP, lock_id="first"))
            with lock_error("renewing an unlocked lease", "lost"):
                await backend.lock.renew(unlocked.lease)
        holder = holder_called("first")
        if type(backend.lock).renew is Lock.renew:
            # The default `renew` tells leases apart by their holders, which differ between runs of the engine.
            holder = replace(holder, since=holder.since + 1)
        async with locked(backend) as earlier:
            later = await other.lock.acquire(AcquireRequest(app=APP, holder=holder))
            try:
                with lock_error("renewing a lease that was taken over", "lost"):
                    await backend.lock.renew(earlier.lease)
                await other.lock.renew(later)
            finally:
                await other.lock.release(later)
        await expect_holder(backend, None, "after refused renewals")

    async def test_closing_ends_no_lease_and_no_later_use(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            await backend.lock.close()
            await backend.close()
            await writer.save({"log": b"1"})
            await expect_holder(backend, "first", "after closing")
        await expect(backend, {"log": b"1"}, "after closing")
