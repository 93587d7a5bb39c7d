import os

import pytest

from reactiform.backends import MemoryBackend
from reactiform.testing import BackendConformance
from reactiform.testing.backends import store
from reactiform.testing.backends.locking import LockTests
from tests.support.world import Flaky

IS_FULL = bool(os.environ.get("REACTIFORM_FULL_TESTS"))


class Sized:
    # The full sizes add minutes. test_s3.py goes past one page of a listing, and stages the readers' races.
    if not IS_FULL:
        many, rounds = 20, 5


class OnS3(Sized, BackendConformance):
    def reopen(self, backend):
        return self.service.backend(direct=True, prefix="team/prod")


class TestMinio(OnS3):
    @pytest.fixture
    def backend(self, minio):
        self.service = minio
        return self.reopen(None)


class TestMoto(OnS3):
    @pytest.fixture
    def backend(self, moto, monkeypatch):
        if not IS_FULL:
            # No such name becomes a key as it is, and MinIO gets them all.
            monkeypatch.setattr(store, "ODD_NAMES", store.ODD_NAMES[::7])
        self.service = moto
        return self.reopen(None)


class LockedElsewhere(Flaky):
    lock = None

    def __init__(self, inner, lock):
        super().__init__(inner, lambda number: False)
        self.lock = lock


class TestDynamoLock(Sized, LockTests):
    @pytest.fixture
    def backend(self, moto):
        self.service, self.store = moto, MemoryBackend()
        return self.reopen(None)

    def reopen(self, backend):
        return LockedElsewhere(self.store, self.service.lock(direct=True))
