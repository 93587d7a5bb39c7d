"""Deploy `program.app` on moto, and keep its state and AWS's replies: python -m tests.providers.stored.make NAME

Add a sample when a provider records something new. Never replace one: it stands for the states that people have.
"""

import asyncio
import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import parts
from reactiform.providers.local import places
from tests.providers.stored import program


async def make(url):
    replies, session = {}, program.session()

    def keep(context, http_response, parsed, **_):
        reply = {name: value for name, value in parsed.items() if name != "ResponseMetadata"}
        replies[context["asked"]] = [http_response.status_code, json.loads(json.dumps(reply, default=str))]

    # An absolute path that leads to the working directory of whoever opens the sample.
    places.absolute = "/proc/self/cwd/{}".format
    program.write_sources()
    await program.workspace(program.session(), url).deploy(program.app())
    # Ahead of the SDK's own handlers, which will see each reply again.
    session.events.register_first("after-call.*.*", keep)
    assert not await program.workspace(session, url).plan(program.app(), refresh=True)
    return replies


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, parts.offline(Path(home)) as settings, parts.moto(settings) as url:
        with contextlib.chdir(home):
            replies = asyncio.run(make(url))
        sample = program.SAMPLES / sys.argv[1]
        shutil.copytree(Path(home, "state"), sample / "state", ignore=shutil.ignore_patterns("*lock*", ".*"))
        lines = (f"{json.dumps(asked)}: {json.dumps(reply)}" for asked, reply in sorted(replies.items()))
        (sample / "replies.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
