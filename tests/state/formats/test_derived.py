"""What is worked out again, rather than stored, and must come out the same in every later version."""

import json
import zlib

import pytest

from reactiform import App, AppError, CustomProvider, Resource, Stack, Workspace, file_hash
from reactiform.backends import MemoryBackend
from reactiform.state.envelope import Envelope

NUMBERS = "[0.0,-0.0,1.0,0.1,0.00001,1e-6,1.5e-7,1000000000000000.0,1e16,1.2345678901234568e22,5e-324,9007199254740992]"
TEXT = r'"\u0000\b\t\n\f\r\u001f\"\\/' + '<&\x7f\xe9\u2028\U0001f600"'


class Thing(Resource, type="thing", provider="cloud"):
    pass


class Shared(MemoryBackend):
    address = "s3://bucket/team"
    is_down = False

    async def append(self, request):
        if self.is_down:
            raise OSError("down")
        return await super().append(request)


APP = App("shop", Stack("main", Thing("a")))


def workspace(backend, on_create):
    cloud = CustomProvider("cloud")

    @cloud.create(Thing)
    async def create(request):
        on_create(request)

    return Workspace(backend, providers=[cloud])


@pytest.mark.parametrize("value", [NUMBERS, TEXT], ids=["numbers", "text"])
def test_a_reformatted_file_of_format_1_matches_its_checksum(value):
    """That takes spelling the body as it was first spelled, which an upgrade of msgspec could change."""
    body = f'{{"z":{value},"a":null}}'.encode()
    saved_again = json.dumps({"format": 1, "kind": "snapshot", "crc32": zlib.crc32(body), "body": json.loads(body)})
    assert json.loads(Envelope(saved_again.encode(), "snapshot", "It").body(None)) == json.loads(body)


async def test_a_callers_token_gives_a_provider_the_same_token_in_every_version():
    """A job that is run again after an upgrade must not make its objects twice."""
    tokens = []
    await workspace(Shared(), lambda request: tokens.append(request.token)).deploy(APP, token="release-7")
    assert tokens == ["2da11883-f1bd-5ebe-9a24-d8dbed458ee1"]


async def test_recovery_files_are_kept_where_every_version_looks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    backend = Shared()
    with pytest.raises(AppError):
        await workspace(backend, lambda request: setattr(backend, "is_down", True)).deploy(APP)
    (path,) = tmp_path.rglob("*.json")
    assert path.relative_to(tmp_path).as_posix().startswith("reactiform/recovery/23b09a8fb33443850dae1b0b-")


async def test_a_folder_has_the_same_hash_in_every_version(tmp_path):
    """It is an input, so another hash would update or replace whatever it is given to."""
    (tmp_path / "lib").mkdir()
    for name, content in {"a": b"1", "B": b"2", "lib/é": b"3"}.items():
        (tmp_path / name).write_bytes(content)
    assert await file_hash(tmp_path) == "3a45b53878483781c286ca023a8ee186d8178e9f91ef1d6c592dd65818304410"
