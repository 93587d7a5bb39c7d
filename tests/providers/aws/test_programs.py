"""The example and the benchmark."""

import json
import runpy
from pathlib import Path

import pytest

from benchmarks.aws import Bench
from tests.providers.aws.cloud import actions, is_settled
from tests.test_imports import heavy_imports

ROOT = Path(__file__).parents[3]
EXAMPLE = str(ROOT / "examples" / "serverless.py")


async def test_the_example_deploys_drifts_heals_and_is_destroyed(cloud, bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.url)
    monkeypatch.setenv("STATE_BUCKET", bucket)
    example = runpy.run_path(EXAMPLE)
    ws, app = example["workspace"], example["app"]
    sqs, iam, functions, tables = (cloud[it] for it in ("sqs", "iam", "lambda", "dynamodb"))

    def existing():
        # Every page, as earlier tests leave their objects in the same account.
        lists = [
            (sqs, "list_queues", "QueueUrls || `[]`"),
            (tables, "list_tables", "TableNames"),
            (iam, "list_roles", "Roles[].RoleName"),
            (functions, "list_functions", "Functions[].FunctionName"),
            (functions, "list_event_source_mappings", "EventSourceMappings[].EventSourceArn"),
        ]
        names = [it for client, call, path in lists for it in client.get_paginator(call).paginate().search(path)]
        return [name for name in names if "serverless-" in name]

    async with ws:
        await ws.deploy(app)
        assert len(existing()) == 6
        assert cloud["s3"].list_objects_v2(Bucket=bucket)["KeyCount"]
        assert await is_settled(ws, app)
        made = {name: await value for name, value in example["outputs"].items()}

        # moto needs Docker to run a function, so its code runs here, in the environment that was deployed.
        variables = functions.get_function_configuration(FunctionName=made["function"])["Environment"]["Variables"]
        monkeypatch.setenv("TABLE", variables["TABLE"])
        code = runpy.run_path(str(ROOT / "examples" / "orders" / "main.py"))
        records = [{"messageId": "1", "body": json.dumps({"id": 7})}, {"messageId": "2", "body": "not JSON"}]
        assert code["handle"]({"Records": records}, None) == {"batchItemFailures": [{"itemIdentifier": "2"}]}
        code["dynamodb"].close()

        sqs.set_queue_attributes(QueueUrl=made["queue_url"], Attributes={"VisibilityTimeout": "1"})
        iam.delete_role_policy(RoleName=made["role"], PolicyName="store")
        functions.update_function_configuration(FunctionName=made["function"], MemorySize=1024)
        functions.delete_event_source_mapping(UUID=await example["trigger"].id)
        drift = await ws.refresh(app)
        assert sorted(change.fields if change.after else ["gone"] for change in drift.changes) == [
            ["gone"],
            ["inline_policies"],
            ["memory_mb"],
            ["visibility_timeout_seconds"],
        ]
        assert sorted(actions(await ws.plan(app))) == ["create", "update", "update", "update"]
        await ws.deploy(app)
        assert await is_settled(ws, app)
        assert "store" in iam.list_role_policies(RoleName=made["role"])["PolicyNames"]
        assert functions.get_function_configuration(FunctionName=made["function"])["MemorySize"] == 128
        assert [item["id"] for item in tables.scan(TableName=made["table"])["Items"]] == [{"S": "7"}]

        await ws.destroy(app, allow_data_loss=["orders", "inbox", "bad"])
    assert existing() == []


@pytest.mark.parametrize("missing", ["AWS_ENDPOINT_URL", "STATE_BUCKET"])
def test_the_example_refuses_to_run_without_its_settings(cloud, monkeypatch, missing):
    monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.url)
    monkeypatch.setenv("STATE_BUCKET", "state")
    monkeypatch.delenv("USE_REAL_AWS", raising=False)
    monkeypatch.delenv(missing)
    with pytest.raises(SystemExit, match=f"Set {missing}"):
        runpy.run_path(EXAMPLE)


def test_declaring_aws_resources_loads_no_sdk():
    assert heavy_imports("reactiform.providers.aws") == set()


def test_the_benchmarks_program_runs_at_a_tiny_size(cloud, offline_settings, tmp_path, name):
    Bench(tmp_path, offline_settings, cloud.url, 10).ours(name, 2)
    assert {"Key": "run", "Value": name} in cloud["s3"].get_bucket_tagging(Bucket=f"{name}-1")["TagSet"]
