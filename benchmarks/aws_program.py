"""The program that `benchmarks.aws` times as a whole process. It runs as a script, in a folder of its own."""

import asyncio
import os
import sys

from reactiform import App, Stack, Workspace
from reactiform.backends import FileBackend
from reactiform.providers.aws import AwsProvider, Bucket, Role

prefix, count, parallelism, trust = sys.argv[1:]
names = [f"{prefix}-{index}" for index in range(int(count))]
buckets = [Bucket(name, name=name, tags={"run": prefix}) for name in names]
roles = [Role(name, name=name, assume_role_policy=trust, tags={"run": prefix}) for name in names]
provider = AwsProvider(endpoint_url=os.environ["AWS_ENDPOINT_URL"])
workspace = Workspace(FileBackend("state"), providers=[provider], concurrency=int(parallelism))


async def deploy() -> None:
    await workspace.deploy(App(prefix, Stack("main", buckets, roles)))


asyncio.run(deploy())
