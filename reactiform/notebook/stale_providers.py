"""Warning when a cell has made a provider again, while the workspace still uses the earlier one."""

from __future__ import annotations

from collections.abc import Sequence

from reactiform.contracts.provider import Provider
from reactiform.providers.custom import CustomProvider
from reactiform.values.displayed import running_shell
from reactiform.values.text import quoted


def stale_provider_warnings(given: Sequence[Provider]) -> list[str]:
    """`given` are the workspace's providers."""
    providers = {provider.name: provider for provider in given if isinstance(provider, CustomProvider)}
    shell = running_shell()
    # Names with a leading underscore are IPython's memory of earlier results.
    variables = {name: it for name, it in dict(shell.user_ns if shell else {}).items() if not name.startswith("_")}
    held = {name: it for name, it in variables.items() if type(it) is CustomProvider}
    return [
        f"The variable {name} holds another provider {quoted(provider.name)} than this workspace does, so handlers "
        "registered on it are not used. If it is the newer one, make the Workspace again."
        for name, provider in held.items()
        if provider.name in providers and providers[provider.name] not in held.values()
    ]
