import os

import pytest

from reactiform.backends import MemoryBackend
from reactiform.testing import BackendConformance
from reactiform.testing.backends.locking import LockTests
from tests.state.support import Flaky


class OnS3(BackendConformance):
    # The full number adds minutes, and test_s3.py goes past one page of a listing with fewer requests.
    many = BackendConformance.many if os.environ.get("REACTIFORM_FULL_CONFORMANCE") else 20

    def reopen(self, backend):
        return self.service.backend(direct=True, prefix="team/prod")


class TestMinio(OnS3):
    @pytest.fixture
    def backend(self, minio):
        self.service = minio
        return self.reopen(None)


class TestMoto(OnS3):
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
