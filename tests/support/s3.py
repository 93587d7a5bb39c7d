"""A bucket and a table of one test's own, and the faults that a proxy puts in front of them."""

import asyncio
import email.utils
import json
import random
import time

from benchmarks.proxy import Reply
from reactiform.backends import DynamoLock, S3Backend


class Service:
    """The bucket, and on moto the table, is called `name`. `direct=True` goes round the proxy."""

    def __init__(self, url, proxy, aws, session, name):
        self.url, self.proxy, self.aws, self.session, self.name = url, proxy, aws, session, name

    def _keywords(self, direct, keywords):
        url = self.url if direct else self.proxy.url
        return {"endpoint_url": url, "session": self.session, "lease_duration": 3600} | keywords

    def backend(self, *, direct=False, **keywords):
        return S3Backend(self.name, **self._keywords(direct, keywords))

    def lock(self, table=None, *, direct=False, **keywords):
        return DynamoLock(table or self.name, **self._keywords(direct, keywords))

    async def make_table(self, name, key="LockID", aws=None):
        await (aws or self.aws).call(
            "dynamodb",
            "create_table",
            TableName=name,
            KeySchema=[{"AttributeName": key, "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )

    async def s3(self, operation, **parameters):
        return await self.aws.call("s3", operation, Bucket=self.name, **parameters)

    async def keys(self, prefix=""):
        pages = await self.aws.pages("s3", "list_objects_v2", Bucket=self.name, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]

    async def get(self, key):
        return (await self.s3("get_object", Key=key))["Body"]

    async def objects(self):
        return {key: await self.get(key) for key in await self.keys()}

    async def head(self):
        return json.loads(await self.get("heads/shop.json"))

    async def item(self):
        key = {"LockID": {"S": "reactiform/shop"}}
        return (await self.aws.call("dynamodb", "get_item", TableName=self.name, Key=key))["Item"]

    async def unused(self):
        """The objects of content that the head does not name."""
        blobs = (await self.head())["blobs"].values()
        used = {f"{name}.{n}" for blob in blobs for name, count in blob.get("series", {}).items() for n in range(count)}
        return [key for key in await self.keys("data/shop/") if key.removeprefix("data/shop/") not in used]

    def once(self, matches, handler):
        """Give the next call that `matches` to `handler`. The list that this returns gets that call."""
        earlier, caught = self.proxy.handler, []

        async def catch(call):
            if caught or not matches(call):
                return await earlier(call)
            caught.append(call)
            return await handler(call)

        self.proxy.handler = catch
        return caught

    def always(self, matches, status, code, **details):
        async def answer(call):
            return failure(call, status, code, **details) if matches(call) else await self.proxy.forward(call)

        self.proxy.handler = answer

    def heal(self):
        self.proxy.handler = self.proxy.forward

    def stop_clock(self):
        """From now on the store's time, as the proxy tells it, is `self.now`."""
        self.now = int(time.time())

        async def dated(call):
            reply = await self.proxy.forward(call)
            return reply._replace(headers=reply.headers | {"date": email.utils.formatdate(self.now, usegmt=True)})

        self.proxy.handler = dated


def anything(call):
    return True


def is_swap(call):
    """A conditional write of a head or of a lock's item."""
    return (call.method == "PUT" and "/heads/" in call.path) or call.headers.get("x-amz-target", "").endswith("PutItem")


def failure(call, status, code, message="Injected", **details):
    if "x-amz-target" in call.headers:
        body = json.dumps({"__type": f"com.amazonaws.service#{code}", "message": message})
        return Reply(status, {"content-type": "application/x-amz-json-1.0"}, body.encode())
    fields = "".join(f"<{name}>{text}</{name}>" for name, text in {"Code": code, "Message": message, **details}.items())
    return Reply(status, {"content-type": "application/xml"}, f"<Error>{fields}</Error>".encode())


FAULTS = ("409", "500", "503", "throttled", "lost request", "lost reply", "500 after", "delay")


async def strike(proxy, fault, call):
    is_s3 = "x-amz-target" not in call.headers
    if fault == "delay":
        await asyncio.sleep(0.02)
        return await proxy.forward(call)
    if fault == "409":
        if not (is_swap(call) or "if-match" in call.headers or "if-none-match" in call.headers):
            return await proxy.forward(call)
        return failure(call, *((409, "ConditionalRequestConflict") if is_s3 else (400, "TransactionConflictException")))
    if fault == "throttled":
        return failure(call, *((503, "SlowDown") if is_s3 else (400, "ProvisionedThroughputExceededException")))
    if fault in ("lost reply", "500 after"):
        await proxy.forward(call)
    if fault.startswith("lost"):
        return None
    return failure(call, *((503, "ServiceUnavailable") if fault == "503" else (500, "InternalError")))


def storm(proxy, rate, seed=0):
    """Strike that share of all calls, with each fault in turn. Gives the list of those that have struck."""
    dice, struck = random.Random(seed), []

    async def handler(call):
        if dice.random() >= rate:
            return await proxy.forward(call)
        struck.append(fault := FAULTS[len(struck) % len(FAULTS)])
        return await strike(proxy, fault, call)

    proxy.handler = handler
    return struck


async def until(condition):
    while not await condition():  # noqa: ASYNC110 - what is waited for happens in a store.
        await asyncio.sleep(0.03)
