import pytest

from reactiform.backends import MemoryBackend
from reactiform.testing import BackendConformance
from reactiform.testing.backends.locking import LockTests
from tests.backends.support import save
from tests.state.support import Flaky


class OnS3(BackendConformance):
    def reopen(self, backend):
        return self.service.backend(direct=True, prefix="team/prod")


class TestMinio(OnS3):
    @pytest.fixture
    def backend(self, minio):
        self.service = minio
        return self.reopen(None)

    async def test_many_names(self, backend):
        """And their clean-up, which takes more than one page and more than one delete."""
        await super().test_many_names(backend)
        assert len(await self.service.keys("team/prod/data/")) == self.many
        await save(backend, delete=tuple(f"history/{number}.json" for number in range(1, self.many)))
        assert len(await self.service.keys("team/prod/data/")) == 1


class TestMoto(OnS3):
    many = 30  # MinIO has the full number, which takes moto a minute.

    @pytest.fixture
    def backend(self, moto):
        self.service = moto
        return self.reopen(None)


class LockedElsewhere(Flaky):
    lock = None

    def __init__(self, inner, lock):
        super().__init__(inner, lambda number: False)
        self.lock = lock


class TestDynamoLock(LockTests):
    @pytest.fixture
    def backend(self, moto):
        self.service, self.store = moto, MemoryBackend()
        return self.reopen(None)

    def reopen(self, backend):
        return LockedElsewhere(self.store, self.service.lock(direct=True))
