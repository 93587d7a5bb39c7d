"""AWS's servers do not all know of a create or a delete at once."""

import json

import attrs
import pytest

from reactiform.providers import aws
from tests.providers.aws import samples
from tests.providers.aws.cloud import KEY, TRUST, app, is_settled


async def test_a_new_object_that_a_read_misses_is_neither_gone_nor_left_behind(ws, cloud, name):
    await ws.deploy(declared := app(role := aws.Role("it", name=name, assume_role_policy=TRUST)))
    for step in (
        lambda: ws.refresh(declared),
        lambda: ws.deploy(app(attrs.evolve(role, description="new"))),
        lambda: ws.destroy("shop"),
    ):
        cloud.refuse("GetRole", "NoSuchEntity", status=404, times=3)
        await step()
    assert cloud.writes == ["CreateRole", "UpdateRole", "DeleteRole"]


async def test_a_new_bucket_whose_tags_a_read_misses_is_still_its_own(ws, cloud, name):
    await ws.deploy(declared := app(aws.Bucket("it", name=name, tags={"a": "b"})))
    cloud.refuse("GetBucketTagging", "NoSuchTagSet", status=404)
    assert not await ws.drift(declared)


async def test_an_older_object_is_gone_at_the_first_read(ws, cloud, name, aged):
    await ws.deploy(declared := app(aws.Role("it", name=name, assume_role_policy=TRUST)))
    cloud["iam"].delete_role(RoleName=name)
    cloud.calls.clear()
    assert [change.after for change in (await ws.drift(declared)).changes] == [None]
    assert len(cloud.sent("GetRole")) == 1


async def test_a_replacement_is_not_put_off_by_the_object_that_it_has_deleted(ws, cloud, name):
    await ws.deploy(app(role := aws.Role("it", name=name, assume_role_policy=TRUST)))
    old = cloud["iam"].get_role(RoleName=name)["Role"]
    cloud.refuse("CreateRole", "EntityAlreadyExists", status=409)
    cloud.answer("GetRole", {"Role": {**old, "AssumeRolePolicyDocument": json.dumps(TRUST)}}, skip=2, times=2)
    await ws.deploy(declared := app(moved := attrs.evolve(role, path="/new/")), allow_delete=True)
    assert await moved.id == cloud["iam"].get_role(RoleName=name)["Role"]["RoleId"] != old["RoleId"]
    assert await is_settled(ws, declared)


async def test_a_table_is_not_asked_for_its_ttl_until_it_is_made(ws, cloud):
    said = "Cannot describe time to live while table is in CREATING state: Current table state is CREATING"
    cloud.after("CreateTable", lambda reply: reply["TableDescription"].update(TableStatus="CREATING"))
    cloud.after("DescribeTable", lambda reply: reply["Table"].update(TableStatus="CREATING"), times=2)
    cloud.refuse("DescribeTimeToLive", "ValidationException", said)
    await ws.deploy(declared := app(aws.Table("it", partition_key=KEY, ttl_attribute="at", tags={"a": "b"})))
    calls = [name for name, _ in cloud.calls]
    assert calls[: calls.index("DescribeTimeToLive")].count("DescribeTable") == 3
    cloud.refuse("ListTagsOfResource", "ResourceNotFoundException")
    assert not await ws.drift(declared)


async def test_a_new_group_that_is_missed_after_it_was_seen_is_still_closed(ws, cloud):
    cloud.refuse("DescribeSecurityGroups", "InvalidGroup.NotFound", skip=1)
    await ws.deploy(app(group := aws.SecurityGroup("it")))
    [found] = cloud["ec2"].describe_security_groups(GroupIds=[await group.id])["SecurityGroups"]
    assert found["IpPermissionsEgress"] == []


@pytest.mark.parametrize(
    ("make", "code", "said"),
    [
        (samples.bucket_object, "NoSuchBucket", "The specified bucket does not exist"),
        (
            samples.queue,
            "InvalidParameterValue",
            "RedrivePolicy is invalid. Reason: Dead letter target does not exist.",
        ),
        (samples.function, "InvalidParameterValueException", "EC2 Error Code: InvalidGroup.NotFound."),
        (samples.mapping, "InvalidParameterValueException", "SQS Error Code: AWS.SimpleQueueService.NonExistentQueue."),
    ],
)
async def test_a_create_waits_for_a_new_object_that_it_names(ws, cloud, request, make, code, said):
    sample = make(request.getfixturevalue)
    cloud.refuse(sample.create, code, said)
    await ws.deploy(app(sample.resource))
    assert len(cloud.sent(sample.create)) == 2
