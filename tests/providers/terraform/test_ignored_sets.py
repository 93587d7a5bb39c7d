"""`ignore_changes` inside the rules of a security group, with the AWS plugin on moto."""

import contextlib

import boto3
import pytest

from reactiform import Options, UnsafeChangeError
from tests.support.scripted import shop, workspace

WORLD, OFFICE, HOME = "0.0.0.0/0", "10.0.0.0/8", "192.168.0.0/16"


async def test_no_rule_gets_the_addresses_of_another(real, moto_url):
    endpoints = [dict.fromkeys(("sts", "iam", "ec2"), moto_url)]
    provider = real("aws", config={"region": "us-east-1", "endpoints": endpoints, "http_proxy": moto_url})
    aws, options = await provider.bindings(), Options(ignore_changes="ingress[*].cidr_blocks")

    def program(*rules):
        ingress = [{"from_port": it, "to_port": it, "protocol": "tcp", "cidr_blocks": [cidr]} for it, cidr in rules]
        return shop(aws.SecurityGroup("web", options, name="paired", ingress=ingress))

    def group():
        return ec2.describe_security_groups(GroupNames=["paired"])["SecurityGroups"][0]

    def opened():
        return {(rule["FromPort"], it["CidrIp"]) for rule in group()["IpPermissions"] for it in rule["IpRanges"]}

    with contextlib.closing(boto3.client("ec2", "us-east-1", endpoint_url=moto_url)) as ec2:
        async with workspace(provider) as ws:
            await ws.deploy(program((443, WORLD)))
            await ws.deploy(program((22, OFFICE), (443, WORLD)))
            assert opened() == {(22, OFFICE), (443, WORLD)}

            ssh = {"GroupId": group()["GroupId"], "IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}
            ec2.revoke_security_group_ingress(**ssh, CidrIp=OFFICE)
            ec2.authorize_security_group_ingress(**ssh, CidrIp=HOME)
            await ws.deploy(program((80, WORLD), (443, OFFICE), (22, OFFICE)))
            assert opened() == (expected := {(22, HOME), (443, WORLD), (80, WORLD)})

            with pytest.raises(UnsafeChangeError, match="ingress has an item that may be a new one"):
                await ws.deploy(program((3389, OFFICE), (443, OFFICE), (22, OFFICE)))
            assert opened() == expected
