"""Another region or account is refused, and new credentials are not. The state is on S3."""

import attrs
import pytest

from reactiform import Options, ResourceError, UnsafeChangeError, Workspace
from reactiform.backends import S3Backend
from reactiform.providers import aws
from tests.providers.aws.cloud import ACCOUNT, app

OTHER = "210987654321"


@pytest.fixture
def profiles(cloud, tmp_path, monkeypatch):
    """moto takes an account from the role that was assumed."""
    sections = []
    for profile, account, region in [
        ("prod", ACCOUNT, "us-east-1"),
        ("renewed", ACCOUNT, "us-east-1"),
        ("west", ACCOUNT, "eu-west-1"),
        ("other", OTHER, "us-east-1"),
        ("nowhere", ACCOUNT, None),
    ]:
        keys = cloud["sts"].assume_role(RoleArn=f"arn:aws:iam::{account}:role/r", RoleSessionName=profile)[
            "Credentials"
        ]
        sections += [
            f"[profile {profile}]",
            f"aws_access_key_id = {keys['AccessKeyId']}",
            f"aws_secret_access_key = {keys['SecretAccessKey']}",
            f"region = {region}" if region else "",
        ]
    cloud["sqs"]  # Made now, since the shared session does not know these profiles.
    (tmp_path / "config").write_text("\n".join(sections))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_PROFILE", "prod")
    return lambda profile: monkeypatch.setenv("AWS_PROFILE", profile)


@pytest.fixture
def workspace(cloud, bucket):
    return lambda *providers: Workspace(S3Backend(bucket, endpoint_url=cloud.url), providers=providers)


def delay_of(cloud, url):
    found = cloud["sqs"].get_queue_attributes(QueueUrl=url, AttributeNames=["DelaySeconds"])
    return found["Attributes"]["DelaySeconds"]


async def test_aws_profile_alone_cannot_move_an_app_and_new_credentials_change_nothing(cloud, workspace, profiles):
    ws = workspace(aws.AwsProvider(endpoint_url=cloud.url))
    await ws.deploy(app(queue := aws.Queue("it")))
    url, changed, state = await queue.url, app(attrs.evolve(queue, delay_seconds=5)), await ws.state("shop")
    for profile, scope in ("other", f"account {OTHER}, region us-east-1"), ("west", f"account {ACCOUNT}, region eu-"):
        profiles(profile)
        for attempt in (
            lambda: ws.deploy(changed),
            lambda: ws.deploy(app(queue, aws.Queue("new"))),
            lambda: ws.refresh("shop"),
            lambda: ws.destroy("shop", allow_data_loss=True),
        ):
            with pytest.raises(
                UnsafeChangeError, match=f'lives in "account {ACCOUNT}.*points at "{scope}.*Point it back'
            ):
                await attempt()
    assert (await ws.state("shop")).resources == state.resources
    assert delay_of(cloud, url) == "0"

    profiles("renewed")
    assert not await ws.plan(app(queue), refresh=True)
    await ws.deploy(changed)
    assert delay_of(cloud, url) == "5"


async def test_another_region_is_refused_and_a_second_provider_moves_the_resource(cloud, workspace):
    def provider(region, **more):
        return aws.AwsProvider(region=region, session=cloud.session, endpoint_url=cloud.url, **more)

    await workspace(provider("us-east-1")).deploy(app(bucket := aws.Bucket("it")))
    first = await bucket.name
    cloud.calls.clear()
    with pytest.raises(UnsafeChangeError, match="second provider under another name"):
        await workspace(provider("eu-west-1")).deploy(app(bucket))
    assert first not in repr(cloud.calls)

    ws = workspace(provider("us-east-1"), provider("eu-west-1", name="west"))
    await ws.deploy(app(moved := aws.Bucket("it", Options(provider="west"))), allow_delete=True, allow_data_loss=True)
    assert cloud["s3"].get_bucket_location(Bucket=await moved.name)["LocationConstraint"] == "eu-west-1"
    assert first not in [it["Name"] for it in cloud["s3"].list_buckets()["Buckets"]]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"profile": "nowhere"}, "No AWS region is set. Pass AwsProvider"),
        ({"profile": "misspelt"}, r"misspelt.*Check AWS_PROFILE"),
        ({"region": "Ireland"}, "must be the name of an AWS region"),
    ],
)
async def test_a_provider_that_leads_nowhere_says_why(cloud, workspace, profiles, arguments, problem):
    with pytest.raises(ResourceError, match=problem):
        await workspace(aws.AwsProvider(endpoint_url=cloud.url, **arguments)).plan(app(aws.Queue("it")))
