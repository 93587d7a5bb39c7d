import sys

import attrs
import pytest

from reactiform import file_hash
from reactiform.providers.local import Command, Directory, File, RandomId, RandomPassword
from reactiform.providers.local.provider import LocalProvider
from reactiform.testing import ProviderConformance
from tests.providers.support import names


class Local(ProviderConformance):
    @pytest.fixture
    def provider(self, here):
        yield LocalProvider()
        assert names(here) == []

    def replaced(self, resource):
        return attrs.evolve(resource, triggers={"version": 2})


class OnDisk(Local):
    def replaced(self, resource):
        return attrs.evolve(resource, path="other")

    def import_id(self, attributes):
        return attributes["absolute_path"]


class TestFile(OnDisk):
    @pytest.fixture(params=["text", "bytes", "source"])
    def resource(self, request, tmp_path):
        if request.param == "source":
            (source := tmp_path / "source").write_text("copied")
            return File("it", path="it", source=source, source_hash=file_hash(source), mode=0o600)
        return File("it", path="it", content="é\r\n" if request.param == "text" else b"\xff")

    def updated(self, resource):
        return attrs.evolve(resource, content="new", source=None, source_hash=None, mode=0o640)


class TestDirectory(OnDisk):
    @pytest.fixture
    def resource(self):
        return Directory("it", path="it/")

    def updated(self, resource):
        return attrs.evolve(resource, mode=0o700)


class TestCommand(Local):
    @pytest.fixture
    def resource(self):
        return Command("it", create=[sys.executable, "-c", "print(1)"])

    def updated(self, resource):
        return attrs.evolve(resource, delete=["true"])


class TestRandomId(Local):
    @pytest.fixture
    def resource(self):
        return RandomId("it")


class TestRandomPassword(Local):
    @pytest.fixture
    def resource(self):
        return RandomPassword("it", symbols="!")
