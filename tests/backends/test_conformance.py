import subprocess
import sys

import anyio
import anyio.lowlevel
import pytest
from msgspec.structs import replace

from reactiform.backends import Backend, FileBackend, LoadRequest, Lock, MemoryBackend, UnlockRequest
from reactiform.testing.backends import BackendConformance
from reactiform.values.errors import LockError, StateError


class TestMemoryBackend(BackendConformance):
    @pytest.fixture
    def backend(self):
        return MemoryBackend()


class TestFileBackend(BackendConformance):
    @pytest.fixture
    def backend(self, tmp_path):
        return FileBackend(tmp_path / "state")

    def reopen(self, backend):
        return FileBackend(backend.address.removeprefix("file:"))


class Sound(Backend, Lock):
    """A correct backend, and its lock, for the others to break one call of."""

    def __init__(self):
        self.inner = MemoryBackend()

    @property
    def address(self):
        return self.inner.lock.address

    @property
    def lock(self):
        return self

    async def load(self, request):
        return await self.inner.load(request)

    async def save(self, request):
        return await self.inner.save(request)

    async def append(self, request):
        return await self.inner.append(request)

    async def apps(self, request):
        return await self.inner.apps(request)

    async def acquire(self, request):
        return await self.inner.lock.acquire(request)

    async def release(self, request):
        await self.inner.lock.release(request)

    async def holder(self, request):
        return await self.inner.lock.holder(request)

    async def unlock(self, request):
        await self.inner.lock.unlock(request)


class TestABackendWithOnlyTheAbstractMethods(BackendConformance):
    many = 3
    rounds = 2

    @pytest.fixture
    def backend(self):
        return Sound()


class IgnoresVersions(Sound):
    async def save(self, request):
        return await super().save(replace(request, version=(await self.load(LoadRequest(app=request.app))).version))


class DoesNotFence(Sound):
    async def append(self, request):
        return await super().append(replace(request, lease=replace(request.lease, lock="another")))


class FencesBeforeWriting(Sound):
    async def append(self, request):
        self.inner.lock.fence(request.app, request.lease)
        await anyio.lowlevel.checkpoint()
        return await super().append(replace(request, lease=replace(request.lease, lock="another")))


class SavesInTwoSteps(Sound):
    async def save(self, request):
        saved = await super().save(replace(request, put={}))
        await anyio.lowlevel.checkpoint()
        return await super().save(replace(request, version=saved.version, rename={}, delete=()))


class FoldsCase(Sound):
    async def save(self, request):
        return await super().save(replace(request, put={name.lower(): data for name, data in request.put.items()}))


class ListsOnePage(Sound):
    async def apps(self, request):
        found = await super().apps(request)
        return replace(found, names=found.names[:1000])


class ReleasesAnyone(Sound):
    async def release(self, request):
        if holder := await self.holder(request):
            await self.unlock(UnlockRequest(app=request.app, lock_id=holder.id))


class AdmitsEveryone(Sound):
    async def acquire(self, request):
        try:
            return await super().acquire(request)
        except LockError as error:
            await self.unlock(UnlockRequest(app=request.app, lock_id=error.holder.id))
            return await super().acquire(request)


class RenewsByHolder(Sound):
    async def renew(self, request):
        await super().renew(request)


@pytest.mark.parametrize(
    ("broken", "test"),
    [
        (IgnoresVersions, "test_a_wrong_version_changes_nothing"),
        (IgnoresVersions, "test_one_of_many_writes_at_one_version_wins"),
        (DoesNotFence, "test_a_released_lease_is_fenced"),
        (DoesNotFence, "test_unlock_ends_the_lease_of_that_id"),
        (FencesBeforeWriting, "test_no_write_lands_after_a_takeover"),
        (SavesInTwoSteps, "test_readers_never_see_half_of_a_save"),
        (FoldsCase, "test_any_text_names_a_blob"),
        (ListsOnePage, "test_many_apps"),
        (ReleasesAnyone, "test_the_same_id_takes_over_and_fences_the_earlier_lease"),
        (AdmitsEveryone, "test_a_held_lock_refuses_and_names_its_holder"),
        (AdmitsEveryone, "test_one_of_many_acquisitions_wins"),
        (RenewsByHolder, "test_a_lease_that_has_ended_cannot_be_renewed"),
    ],
)
async def test_the_suite_catches_a_broken_backend(broken, test):
    check = getattr(BackendConformance(), test)
    await check(Sound())
    # A write that slips past a takeover shows as the new holder's conflict.
    with pytest.raises(StateError if broken is FencesBeforeWriting else AssertionError):
        await check(broken())


async def test_the_shortest_races_are_still_run():
    suite = type("Short", (BackendConformance,), {"rounds": 1})()
    with pytest.raises(AssertionError):
        await suite.test_one_of_many_acquisitions_wins(AdmitsEveryone())


def test_the_suite_imports_without_pytest():
    code = "import sys; sys.modules['pytest'] = None; import reactiform.testing.backends"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
