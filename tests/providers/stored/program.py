"""The app of the samples: every type of the built-in providers. It must go on giving what the samples record."""

import json
from pathlib import Path

import aioboto3

from benchmarks import parts
from reactiform import App, Options, Plaintext, Stack, Workspace, file_hash, secret
from reactiform.aws.access import _loader
from reactiform.backends import FileBackend
from reactiform.providers import aws, local
from tests.providers.aws.cloud import KEY, TRUST, allow

SAMPLES = Path(__file__).absolute().with_name("samples")


def write_sources():
    Path("code").mkdir()
    Path("code/main.py").write_text("handle = print\n")


def app():
    copied = {"source": "code/main.py", "source_hash": file_hash("code/main.py")}
    out = local.Directory("out", path="out", mode=0o750)
    inside = Options(depends_on=out)
    on_disk = [
        out,
        local.File("copy", inside, path="out/copy", mode=0o644, **copied),
        local.File("pin", inside, path="out/pin", mode=0o600, content=secret("1234")),
        local.Command("greet", create=["echo", "hello"], delete=["grep", "-q", "hello"], cwd="/", triggers=1),
        local.RandomId("build", prefix="b-"),
        local.RandomPassword("key", symbols="!"),
    ]
    bucket = aws.Bucket("uploads", versioning=True, tags={"team": "shop"})
    role = aws.Role("runner", assume_role_policy=TRUST, inline_policies={"read": allow("s3:GetObject")})
    queue = aws.Queue("orders", delay_seconds=5)
    function = aws.Function(
        "resize", code=aws.zip_folder("code"), handler="main.handle", runtime="python3.13", role_arn=role.arn
    )
    group = aws.SecurityGroup("web")
    on_aws = [
        *(bucket, role, queue, function, group),
        aws.BucketObject("note", bucket=bucket.name, key="note", content=secret("5678")),
        aws.BucketObject("copy", bucket=bucket.name, key="copy", **copied),
        aws.Table("carts", partition_key=KEY, global_indexes={"by-id": {"partition_key": KEY}}, stream="KEYS_ONLY"),
        aws.EventSourceMapping("feed", event_source_arn=queue.arn, function_arn=function.arn),
        aws.IngressRule("in", security_group_id=group.id, protocol="tcp", from_port=443, cidr="10.0.0.0/8"),
        aws.EgressRule("out", security_group_id=group.id, protocol="all", cidr="10.0.0.0/8"),
    ]
    return App("shop", Stack("local", on_disk), Stack("aws", on_aws))


def session():
    """It notes in each call's context what was asked."""

    def note(params, model, context, **_):
        context["asked"] = f"{model.name} {json.dumps(params, sort_keys=True, default=repr)}"

    made = aioboto3.Session(aws_access_key_id=parts.ACCESS_KEY, aws_secret_access_key=parts.SECRET_KEY)
    made._session.register_component("data_loader", _loader())
    made.events.register_first("provide-client-params", note)
    return made


def workspace(session, url):
    provider = aws.AwsProvider(region="eu-west-1", session=session, endpoint_url=url)
    return Workspace(FileBackend("state"), providers=[provider], encryption=Plaintext(), keep_history=0)
