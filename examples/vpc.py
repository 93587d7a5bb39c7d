"""A VPC with a subnet in each zone, a security group, a bucket, and a role that may read the bucket.

export AWS_ENDPOINT_URL=http://127.0.0.1:5000    # An emulator, such as moto_server. For your account: USE_REAL_AWS=yes
reactiform deploy examples/vpc.py --yes
reactiform destroy examples/vpc.py --yes --allow-data-loss assets
"""

import os
import sys
from pathlib import Path

from reactiform import App, Stack, Value, Workspace, interpolate, to_json
from reactiform.backends import FileBackend
from reactiform.providers.terraform import TerraformProvider

config: dict[str, object] = {"region": "us-east-1"}
if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
    # Under a name of its own, so that emulated objects never share a state with real ones.
    name, credentials = "vpc-emulated", {"access_key": "testing", "secret_key": "testing"}
    config["endpoints"] = [dict.fromkeys(["ec2", "iam", "s3", "s3control", "sts"], endpoint)]
    # S3 puts a bucket's name before the host's, and S3 Control an account's. Neither would resolve.
    config |= {"s3_use_path_style": True, "http_proxy": endpoint}
elif os.environ.get("USE_REAL_AWS") == "yes":
    name, credentials = "vpc", {}
else:
    sys.exit("Set AWS_ENDPOINT_URL to an emulator's address, or USE_REAL_AWS=yes to work in your AWS account.")

provider = TerraformProvider("hashicorp/aws", "~> 6.0", config=config, credentials=credentials)
workspace = Workspace(FileBackend(Path(__file__).resolve().parent / ".reactiform"), providers=[provider])


def allow(**statement: object) -> Value[str]:
    return to_json({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


async def app() -> App:
    aws = await provider.bindings()
    # A plain list, so an ordinary loop can declare the subnets.
    zones = await workspace.read(aws.data.AvailabilityZones("zones", state="available").names)

    vpc = aws.Vpc("vpc", cidr_block="10.0.0.0/16", tags={"Name": name})
    subnets = {
        zone: aws.Subnet(zone, vpc_id=vpc.id, availability_zone=zone, cidr_block=f"10.0.{number}.0/24")
        for number, zone in enumerate(zones)
    }
    https = {"protocol": "tcp", "from_port": 443, "to_port": 443, "cidr_blocks": [vpc.cidr_block]}
    web = aws.SecurityGroup("web", vpc_id=vpc.id, ingress=[https])

    bucket = aws.S3Bucket("assets", bucket_prefix="assets-")
    role = aws.IamRole(
        "server", assume_role_policy=allow(Action="sts:AssumeRole", Principal={"Service": "ec2.amazonaws.com"})
    )
    reading = allow(Action="s3:GetObject", Resource=interpolate("{}/*", bucket.arn))
    policy = aws.IamRolePolicy("read-assets", name="read-assets", role=role.name, policy=reading)

    outputs = {
        "vpc": vpc.id,
        "subnets": {zone: subnet.id for zone, subnet in subnets.items()},
        "security_group": web.id,
        "bucket": bucket.bucket,
        "role": role.name,
    }
    return App(name, Stack("main", vpc, subnets.values(), web, bucket, role, policy, outputs=outputs))
