import socket

import aioboto3
import boto3
import botocore
import pytest
from aiobotocore.config import AioConfig

from benchmarks.proxy import Reply
from reactiform import AwsKms, DeclarationError, StateError
from reactiform.backends import DynamoLock, S3Backend
from tests.support.s3 import anything
from tests.support.world import APP, boxes, names_in


async def refused(world, backend, message):
    workspace = world.workspace(backend)
    for attempt in workspace.state, workspace.plan, workspace.deploy, workspace.locked, lambda app: workspace.apps():
        with pytest.raises(StateError, match=message):
            await attempt(boxes("a"))
    assert world.calls == []


async def test_a_missing_bucket(minio, moto, world):
    for service in minio, moto:
        backend = S3Backend("absent", endpoint_url=service.url, session=service.session)
        await refused(world, backend, r'in s3://absent .*NoSuchBucket.*Check the name "absent".*create the bucket')


async def test_denied_access(minio, world):
    anonymous = aioboto3.Session(region_name="us-east-1")
    anonymous._session.set_default_client_config(AioConfig(signature_version=botocore.UNSIGNED))
    await refused(world, minio.backend(session=anonymous), r"AccessDenied.*Access is denied.*s3:ListBucket")


async def test_a_missing_key_that_is_answered_as_denied_is_not_no_state(minio, world):
    minio.always(lambda call: "list-type" in call.path, 403, "AccessDenied")
    await refused(world, minio.backend(), "s3:ListObjectsV2 failed with AccessDenied.*s3:ListBucket")


@pytest.mark.parametrize(("key", "code"), [("nobody", "InvalidAccessKeyId"), ("testing", "SignatureDoesNotMatch")])
async def test_wrong_credentials(minio, world, key, code):
    backend = minio.backend(session=aioboto3.Session(key, "wrong"))
    await refused(world, backend, f"{code}.*credentials are not valid. Check AWS_PROFILE")


@pytest.mark.parametrize(
    ("status", "code", "details", "message"),
    [
        (400, "ExpiredToken", {}, "credentials have expired. Renew them"),
        (400, "AuthorizationHeaderMalformed", {"Region": "eu-west-1"}, "us-east-1 is the wrong one.* to eu-west-1"),
        (301, "PermanentRedirect", {}, "us-east-1 is the wrong one. Set AWS_DEFAULT_REGION"),
        (403, "RequestTimeTooSkewed", {}, "clock"),
        (400, "Odd\x7f", {"Message": "\x9b31m"}, r"failed with Odd\\x7f: \\x9b31m"),
    ],
)
async def test_what_only_aws_answers(minio, world, status, code, details, message):
    minio.always(anything, status, code, **details)
    await refused(world, minio.backend(), message)


@pytest.mark.parametrize("status", [200, 404])
async def test_a_server_that_is_not_s3(minio, world, status):
    async def a_page(call):
        return Reply(status, {"content-type": "text/html"}, b"<html><body><p>Welcome</p></body></html>")

    minio.proxy.handler = a_page
    await refused(world, minio.backend(), "endpoint_url=")


async def test_an_endpoint_that_does_not_answer(session, world):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        backend = S3Backend("state", endpoint_url=f"http://127.0.0.1:{closed.getsockname()[1]}", session=session)
        await refused(world, backend, "Could not connect.*Check the network")


async def test_the_standard_chain_is_read_again_once_it_is_put_right(minio, world, monkeypatch):
    workspace = world.workspace(minio.backend(session=None))
    for name, value, message in (
        ("AWS_PROFILE", "absent", r"profile \(absent\) could not be found. Check AWS_PROFILE"),
        ("AWS_ACCESS_KEY_ID", "", "Unable to locate credentials. Set AWS_PROFILE"),
        ("AWS_SECRET_ACCESS_KEY", "wrong", "not valid"),
    ):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            with pytest.raises(StateError, match=message):
                await workspace.state(APP)
    await workspace.deploy(boxes("a"))
    assert names_in(await workspace.state(APP)) == "a"


async def test_a_table_that_is_missing_elsewhere_misshapen_or_denied(moto, world, monkeypatch):
    await moto.make_table(f"{moto.name}-other", key="id")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    for lock, message in (
        (moto.lock("absent"), r'no table "absent" in the region us-east-1.*create it.*"LockID"'),
        (moto.lock(session=aioboto3.Session(region_name="eu-west-2")), "region eu-west-2. Set AWS_DEFAULT_REGION"),
        (moto.lock(session=None), "must specify a region. Set AWS_DEFAULT_REGION"),
        (moto.lock(f"{moto.name}-other"), 'needs the partition key "LockID"'),
    ):
        for attempt in world.workspace(lock=lock).deploy, world.workspace(lock=lock).locked:
            with pytest.raises(StateError, match=message):
                await attempt(boxes("a"))
    moto.always(anything, 400, "AccessDeniedException")
    with pytest.raises(StateError, match=r"dynamodb:DescribeTable failed with AccessDenied.*dynamodb:PutItem"):
        await world.workspace(lock=moto.lock()).deploy(boxes("a"))
    assert world.calls == []


@pytest.mark.parametrize(("document", "message"), [("{", "is damaged.*Delete the item"), ('{"format":2}', "Upgrade")])
async def test_a_lock_item_that_cannot_be_read_is_not_a_free_lock(moto, world, document, message):
    item = {"LockID": {"S": "reactiform/shop"}, "Revision": {"S": "1"}, "Document": {"S": document}}
    await moto.aws.call("dynamodb", "put_item", TableName=moto.name, Item=item)
    with pytest.raises(StateError, match=message):
        await world.workspace(lock=moto.lock()).deploy(boxes("a"))


WRONG = [
    (lambda: S3Backend("s3://state/prod"), "bare name of a bucket"),
    (lambda: S3Backend(None), "bare name of a bucket"),
    (lambda: S3Backend("state", prefix="a/../b"), "prefix="),
    (lambda: S3Backend("state", prefix="a//b"), "prefix="),
    (lambda: S3Backend("state", prefix="x" * 10**6), "at most 512 bytes"),
    (lambda: S3Backend("state", prefix="\ud800"), "prefix="),
    (lambda: S3Backend("state", endpoint_url="localhost:9000"), "endpoint_url="),
    (lambda: S3Backend("state", endpoint_url="http://localhost:port"), "endpoint_url="),
    (lambda: S3Backend("state", endpoint_url="http://me:sesame@localhost"), "with no user"),
    (lambda: S3Backend("state", endpoint_url="http://:sesame@localhost"), "with no user"),
    (lambda: S3Backend("state", session=boto3.Session()), "aioboto3.Session, but got a Session of boto3"),
    (lambda: S3Backend("state", server_side_encryption="AES-256"), 'Did you mean "AES256"'),
    (lambda: S3Backend("state", server_side_encryption="AES256", kms_key_id="alias/a"), "goes with"),
    (lambda: S3Backend("state", kms_key_id=""), "kms_key_id="),
    (lambda: S3Backend("state", lease_duration=0), "lease_duration"),
    (lambda: S3Backend("state", lease_duration=float("nan")), "lease_duration"),
    (lambda: DynamoLock("locks", lease_duration="60"), "lease_duration"),
    (lambda: DynamoLock("my locks"), "name or the ARN of a table"),
    (lambda: AwsKms("my-key"), "alias/name"),
    (lambda: AwsKms(None), "alias/name"),
]


@pytest.mark.parametrize(("make", "message"), WRONG)
def test_wrong_arguments_are_refused_at_once(make, message):
    with pytest.raises(DeclarationError, match=message) as refusal:
        make()
    assert "sesame" not in str(refusal.value)
    assert len(str(refusal.value)) < 300
