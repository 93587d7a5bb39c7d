"""Who is sent which login of `.netrc`."""

import base64
import http.server
import threading

import pytest

from reactiform.providers.terraform.plugins import PluginError, find_plugin
from tests.support.registry import Registry, archive_route

DEFAULT = "default login everyone password elsewhere\n"
NAMED = "machine 127.0.0.1 login me password s@same\n"


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


@pytest.fixture
def netrc(tmp_path, monkeypatch):
    monkeypatch.delenv("NETRC", raising=False)
    (tmp_path / "home").mkdir()
    return tmp_path / "home/.netrc"


@pytest.fixture
def proxy(monkeypatch):
    """It takes every host, notes the login, and refuses."""

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            server.requests.append((self.path, self.headers["Proxy-Authorization"], self.headers["Authorization"]))
            self.send_error(407)

        def log_message(self, *_):
            pass

    for name in ("NO_PROXY", "no_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        (DEFAULT, None),
        ("machine other.test login me password sesame\n" + DEFAULT, None),
        (NAMED + DEFAULT, basic("me:s@same")),
        ("no netrc at all", None),
    ],
    ids=["default", "another host's", "its own", "damaged"],
)
@pytest.mark.parametrize("is_named_by_variable", [False, True])
async def test_a_host_is_sent_only_a_login_that_names_it(
    registry, certificate, netrc, monkeypatch, text, sent, is_named_by_variable
):
    if is_named_by_variable:
        monkeypatch.setenv("NETRC", str(netrc := netrc.with_name("logins")))
    netrc.write_text(text)
    registry.publish()
    with Registry(certificate) as store:
        store.routes["/a.zip"] = registry.routes[archive_route()]
        registry.routes[archive_route()] = f"https://{store.host}/a.zip"
        await find_plugin(registry.source)
    assert {login for _, login in registry.requests} == {sent}
    assert store.requests == [("/a.zip", sent)]


async def test_a_login_does_not_follow_a_redirect_to_another_host(registry, certificate, netrc):
    netrc.write_text(NAMED + DEFAULT)
    registry.publish()
    with Registry(certificate) as store:
        store.routes["/a.zip"] = registry.routes[archive_route()]
        registry.routes[archive_route()] = f"https://localhost:{store.server_port}/a.zip"
        await find_plugin(registry.source)
    assert {login for _, login in registry.requests} == {basic("me:s@same")}
    assert store.requests == [("/a.zip", None)]


async def test_a_token_comes_before_a_login(registry, netrc, monkeypatch):
    monkeypatch.setenv("TF_TOKEN_127_0_0_1", "token")
    netrc.write_text(NAMED)
    registry.publish()
    await find_plugin(registry.source)
    assert {login for _, login in registry.requests} == {"Bearer token"}


@pytest.mark.parametrize(
    ("text", "start", "sent"),
    [
        (DEFAULT, "http://", None),
        (DEFAULT, "", None),
        (NAMED + DEFAULT, "http://", basic("me:s@same")),
        (NAMED, "http://you:s%3Acret@", basic("you:s:cret")),
    ],
)
async def test_a_proxy_is_sent_only_its_own_login(registry, netrc, proxy, monkeypatch, text, start, sent):
    monkeypatch.setenv("HTTPS_PROXY", f"{start}127.0.0.1:{proxy.server_port}")
    netrc.write_text(text)
    with pytest.raises(PluginError, match="Proxy Authentication Required") as caught:
        await find_plugin(registry.source)
    assert proxy.requests == [(registry.host, sent, None)]
    assert "cret" not in str(caught.value)


async def test_a_proxy_that_is_no_address_is_named_and_not_shown(registry, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://me:sesame@127.0.0.1:port")
    with pytest.raises(PluginError, match="HTTPS_PROXY is not an address") as caught:
        await find_plugin(registry.source)
    assert "sesame" not in str(caught.value)
