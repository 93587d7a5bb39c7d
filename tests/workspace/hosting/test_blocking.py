import contextlib
import json
import subprocess
import sys
from pathlib import Path

import boto3
import pytest

from reactiform import Workspace

OPERATIONS = {name for name in vars(Workspace) if not name.startswith("_")}
# anyio loads its asyncio backend on first use.
LIGHT = {*sys.stdlib_module_names, "reactiform", "anyio", "sniffio"}


@pytest.fixture
def watched(tmp_path):
    def run(*arguments):
        command = [sys.executable, Path(__file__).with_name("watched.py"), *arguments]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert ended.stdout, ended.stderr
        return json.loads(ended.stdout), ended

    return run


def assert_clean(found, ended):
    assert not found["blocking"], found["blocking"][0]
    assert ended.returncode == 0, ended.stderr
    assert [name for name in found["imports"] if not any(f"{name}.".startswith(f"{it}.") for it in LIGHT)] == []
    assert set(found["operations"]) == OPERATIONS


def test_the_detector_finds_a_blocking_call_and_an_import(watched):
    found, _ = watched("mistake")
    assert ([stack.splitlines()[-1] for stack in found["blocking"]], found["imports"][0]) == (["time.sleep"], "wave")


def test_no_operation_blocks_with_encrypted_files_and_the_local_provider(watched):
    assert_clean(*watched("local"))


def test_no_operation_blocks_with_a_real_plugin(watched, plugin_dir):
    assert_clean(*watched("plugin", plugin_dir))


def test_no_operation_blocks_with_s3_dynamodb_kms_and_the_aws_provider(watched, moto_url):
    def call(service, operation, **parameters):
        with contextlib.closing(boto3.Session().client(service, endpoint_url=moto_url)) as client:
            return getattr(client, operation)(**parameters)

    name = "watched-for-blocking"
    call("s3", "create_bucket", Bucket=name)
    call(
        "dynamodb",
        "create_table",
        TableName=name,
        KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    assert_clean(*watched("aws", moto_url, name, call("kms", "create_key")["KeyMetadata"]["KeyId"]))
