"""Damaged answers of a registry, signatures, archives and lock files. No other program than the signed one arrives."""

import json
import shutil

import pytest

from reactiform.providers.terraform.plugins import PluginError, find_plugin
from reactiform.providers.terraform.plugins.archives import unpack
from reactiform.providers.terraform.plugins.locks import LockFile
from reactiform.providers.terraform.plugins.signatures import signed_checksums
from reactiform.providers.terraform.plugins.sources import parse_source
from reactiform.providers.terraform.plugins.versions import parse_constraint
from tests.support.damage import damaged, scratched
from tests.support.registry import HERE, Registry, new_key, sign, write_certificate, zipped


@pytest.fixture
def registry(offline, tmp_path, monkeypatch):
    """Whatever host damage makes of an address goes to the proxy of `offline`, which is a closed port on loopback."""
    write_certificate(tmp_path / "registry.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "registry.pem"))
    monkeypatch.setenv("REACTIFORM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("REACTIFORM_OFFLINE")
    with Registry(tmp_path / "registry.pem") as server:
        yield server


async def test_a_registrys_answers(registry, random, rounds, outcomes, tmp_path):
    package = registry.publish(platforms=[HERE])
    package["download_url"] = package["download_url"].removeprefix(f"https://{registry.host}")
    sound = registry.routes
    for _ in rounds(25):
        route, answer = random.choice(list(sound.items()))
        registry.routes = sound | {route: (scratched if isinstance(answer, bytes) else damaged)(random, answer)}
        try:
            assert (await find_plugin(registry.source)).path.read_text() == f"1.0.0 {HERE}"
            outcomes["read"] += 1
        except PluginError:
            outcomes["refused"] += 1
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)


def test_a_signature_its_key_and_what_it_signs(random, rounds, outcomes):
    key, document = new_key(), b"a" * 64 + b"  a.zip\n"
    sound = [document, sign(key, document), str(key.extract_certificate()).encode()]
    for _ in rounds(300):
        parts, index = list(sound), random.randrange(3)
        parts[index] = scratched(random, parts[index])
        try:
            assert signed_checksums(*parts[:2], [parts[2].decode("latin-1")]) == {"a.zip": "a" * 64}
            assert parts[0] == document
            outcomes["read"] += 1
        except PluginError:
            outcomes["refused"] += 1


def test_an_archive(random, rounds, outcomes, tmp_path):
    files = {"program": b"program" * 9, "docs/é": b"text"}
    sound = zipped(files)
    for _ in rounds(300):
        (tmp_path / "archive").write_bytes(scratched(random, sound))
        try:
            unpack(tmp_path / "archive", tmp_path / "out")
            made = (path for path in (tmp_path / "out").rglob("*") if path.is_file())
            assert all(files[path.relative_to(tmp_path / "out").as_posix()] == path.read_bytes() for path in made)
            outcomes["read"] += 1
        except PluginError:
            outcomes["refused"] += 1
        shutil.rmtree(tmp_path / "out", ignore_errors=True)


def test_a_lock_file(random, rounds, outcomes, tmp_path):
    hashes = {"packages": {HERE: f"h1:{'A' * 43}="}, "archives": [f"zh:{'0' * 64}"]}
    sound = {"format": 1, "providers": {"a.test/a/b": {"1.0.0": hashes, "2.0.0-rc.1": hashes}}}
    lock = LockFile(path := tmp_path / "lock")
    for _ in rounds(600):
        path.write_bytes(data := damaged(random, sound))
        try:
            lock.pin(parse_source("a.test/a/b"), parse_constraint(None))
        except PluginError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        for source, versions in json.loads(data)["providers"].items():
            for version, written in versions.items():
                pin = lock.pin(parse_source(source), parse_constraint(version))
                assert pin.hashes.packages == versions[pin.version].get("packages", {})
                assert written.keys() <= hashes.keys()
