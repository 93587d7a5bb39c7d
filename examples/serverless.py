"""A queue whose orders a function stores in a table, with the state on S3.

export AWS_ENDPOINT_URL=http://127.0.0.1:5000    # An emulator, such as moto_server. For your account: USE_REAL_AWS=yes
export STATE_BUCKET=my-state                     # A bucket that exists.
reactiform deploy examples/serverless.py --yes
reactiform destroy examples/serverless.py --yes --allow-data-loss orders --allow-data-loss inbox --allow-data-loss bad
"""

import os
import sys
from pathlib import Path

from reactiform import App, Stack, Workspace
from reactiform.backends import S3Backend
from reactiform.providers import aws

if not (os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("USE_REAL_AWS") == "yes"):
    sys.exit("Set AWS_ENDPOINT_URL to an emulator's address, or USE_REAL_AWS=yes to work in your AWS account.")
if not os.environ.get("STATE_BUCKET"):
    sys.exit("Set STATE_BUCKET to the bucket that is to hold the state.")

workspace = Workspace(S3Backend(os.environ["STATE_BUCKET"]), providers=[aws.AwsProvider()])


def allow(**statement: object) -> aws.Document:
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]}


table = aws.Table("orders", partition_key={"name": "id", "type": "S"}, point_in_time_recovery=True)
bad = aws.Queue("bad", retention_seconds=14 * 24 * 3600)
inbox = aws.Queue("inbox", visibility_timeout_seconds=60, dead_letter={"queue_arn": bad.arn, "max_receive_count": 3})

role = aws.Role(
    "worker",
    assume_role_policy=allow(Action="sts:AssumeRole", Principal={"Service": "lambda.amazonaws.com"}),
    inline_policies={
        "receive": allow(
            Action=["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"], Resource=inbox.arn
        ),
        "store": allow(Action="dynamodb:PutItem", Resource=table.arn),
        "log": allow(Action=["logs:CreateLogGroup", "logs:CreateLogStream", "logs:PutLogEvents"], Resource="*"),
    },
)
function = aws.Function(
    "store",
    code=aws.zip_folder(Path(__file__).resolve().parent / "orders"),
    handler="main.handle",
    runtime="python3.13",
    role_arn=role.arn,
    timeout_seconds=10,
    environment={"TABLE": table.name},
)
trigger = aws.EventSourceMapping(
    "trigger", event_source_arn=inbox.arn, function_arn=function.arn, report_batch_item_failures=True
)

outputs = {"queue_url": inbox.url, "table": table.name, "function": function.name, "role": role.name}
app = App("serverless", Stack("main", table, bad, inbox, role, function, trigger, outputs=outputs))
