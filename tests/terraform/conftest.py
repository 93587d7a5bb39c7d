"""The real programs that these tests drive, and an environment in which they can reach nothing but loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

OWN_TOOLS = Path(__file__).absolute().parents[2] / ".tools"
TOOLS = Path(os.environ.get("REACTIFORM_TEST_TOOLS") or OWN_TOOLS).absolute()

# Ends when its standard input closes, so it cannot outlive the test run.
MOTO = """
import sys
from moto.server import ThreadedMotoServer
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


def required(path):
    if not path.exists():
        pytest.fail(f"{path} is missing. Run scripts/test, which installs it.")
    return path


@pytest.fixture(scope="session")
def offline_settings(tmp_path_factory):
    """The environment of every test here. `None` unsets a variable."""
    home = tmp_path_factory.mktemp("home")
    (home / "tofurc").touch()
    # A port that is bound and never listened on refuses whatever is sent to it as a proxy.
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
        proxies = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "ALL_PROXY": None, "NO_PROXY": "127.0.0.1,localhost"}
        yield {
            **{name: None for name in os.environ if name.startswith(("AWS_", "TF_", "TOFU_", "XDG_", "OTEL_"))},
            **proxies,
            **{name.lower(): value for name, value in proxies.items()},
            "HOME": str(home),
            "REACTIFORM_CACHE_DIR": str(home / "cache"),
            "REACTIFORM_OFFLINE": "1",
            "REACTIFORM_PLUGIN_DIRS": None,
            "CHECKPOINT_DISABLE": "1",
            "TF_CLI_CONFIG_FILE": str(home / "tofurc"),
            "TF_CLI_ARGS_init": f'-plugin-dir="{TOOLS / "plugins"}"',
            "TF_IN_AUTOMATION": "1",
            "TF_INPUT": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
        }


@pytest.fixture(scope="module", autouse=True)
def offline(offline_settings):
    # For a module at a time: a session's fixture would stay in force for the tests of other folders.
    with pytest.MonkeyPatch.context() as patch:
        for name, value in offline_settings.items():
            if value is None:
                patch.delenv(name, raising=False)
            else:
                patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def plugin_dir():
    """The random, local, null, tls and aws plugins, under registry.terraform.io/hashicorp."""
    for name in ("random", "local", "null", "tls", "aws"):
        required(TOOLS / "plugins" / "registry.terraform.io" / "hashicorp" / name)
    return TOOLS / "plugins"


@pytest.fixture(scope="session")
def protocol6_plugin_dir():
    """example.test/pyvider/pyvider, which speaks protocol 6. Its pyvider_http_api would use the network."""
    return required(OWN_TOOLS / "protocol6" / "plugins")


@pytest.fixture(scope="session")
def tofu(plugin_dir):
    """The path of OpenTofu, whose `init` takes plugins from `plugin_dir` alone."""
    return required(TOOLS / "bin" / "tofu")


@pytest.fixture(scope="session")
def moto_url(offline_settings, tmp_path_factory):
    """The address of moto, which runs in a process of its own on loopback."""
    log = tmp_path_factory.mktemp("moto") / "log"
    environment = {name: value for name, value in {**os.environ, **offline_settings}.items() if value is not None}
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [sys.executable, "-c", MOTO], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environment
        ) as server,
    ):
        try:
            port = server.stdout.readline().strip()
            if not port.isdigit():
                pytest.fail(f"moto did not start:\n{log.read_text()}")
            yield f"http://127.0.0.1:{int(port)}"
        finally:
            server.kill()
