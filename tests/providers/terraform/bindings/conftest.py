import asyncio
import functools
import importlib
import sys
import uuid

import pytest

from reactiform.providers.terraform import TerraformProvider
from reactiform.providers.terraform.bindings.folder import write_package
from reactiform.providers.terraform.bindings.source import package_files


@pytest.fixture(scope="module")
def schema_of(plugin_dir):
    @functools.cache
    def schema_of(name):
        return asyncio.run(TerraformProvider(f"hashicorp/{name}", plugin_dirs=[plugin_dir])._schema())

    return schema_of


@pytest.fixture
def generated(tmp_path, monkeypatch):
    """Writes a schema's package, and imports it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    package = f"generated_{uuid.uuid4().hex}"

    def generated(schema, provider, origin="a test"):
        write_package(tmp_path / package, package_files(schema, provider, origin), provider)
        importlib.invalidate_caches()
        return importlib.import_module(package)

    yield generated
    for name in [name for name in sys.modules if name.startswith(package)]:
        del sys.modules[name]
