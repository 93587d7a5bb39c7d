"""Where a configured plugin makes its objects. The protocol has no call for that, so data sources are asked."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping

from reactiform.values.marks import Values

Read = Callable[[str], Awaitable[Mapping[str, object]]]


async def scope_of(source: str, settings: Values, read: Read) -> str | None:
    # `skip_requesting_account_id` is set for endpoints, such as emulators, that cannot tell the account.
    if not source.endswith("/hashicorp/aws") or settings.get("skip_requesting_account_id") in (True, "true"):
        return None
    account, region = (await read("aws_caller_identity"))["account_id"], await read("aws_region")
    return f"account {account}, region {region.get('region') or region['name']}"
