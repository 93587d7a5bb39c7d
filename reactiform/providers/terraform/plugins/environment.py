"""The proxy and the login that this machine has set up for an address.

aiohttp's `trust_env` finds both too, but sends the `default` login of `.netrc` to every host that it is pointed to.
"""

from __future__ import annotations

import netrc
import os
import urllib.request

from yarl import URL

from reactiform.providers.terraform.plugins.errors import PluginError


def login_for(url: URL) -> tuple[str, str] | None:
    """The user and the password of the entry in `.netrc` that names its host. This blocks."""
    try:
        entries = netrc.netrc(os.environ.get("NETRC") or os.path.expanduser("~/.netrc")).hosts
    except (OSError, UnicodeError, netrc.NetrcParseError):
        # Other programs own the file, and a public registry needs nothing from it.
        return None
    entries.pop("default", None)
    user, account, password = entries.get(url.host or "", ("", "", ""))
    return (user or account or "", password or "") if user or account or password else None


def proxy_for(url: URL) -> URL | None:
    """With the proxy's own login in it. This blocks."""
    address = urllib.request.getproxies().get(url.scheme)
    if not address or urllib.request.proxy_bypass(url.host or ""):
        return None
    try:
        proxy = URL(address if "://" in address else f"http://{address}")
        if proxy.user is None and (login := login_for(proxy)):
            return proxy.with_user(login[0]).with_password(login[1])
        if proxy.host and proxy.port:
            return proxy
    except ValueError:
        pass
    # It is not shown, as it may hold a password.
    raise PluginError("HTTPS_PROXY is not an address such as http://proxy:3128.")
