"""The function of examples/serverless.py, which stores each order from the queue in the table."""

import json
import os

import boto3

dynamodb = boto3.client("dynamodb")


def handle(event, context):
    failures = []
    for message in event["Records"]:
        try:
            item = {"id": {"S": str(json.loads(message["body"])["id"])}, "body": {"S": message["body"]}}
        except (ValueError, KeyError, TypeError):
            failures.append({"itemIdentifier": message["messageId"]})
        else:
            dynamodb.put_item(TableName=os.environ["TABLE"], Item=item)
    return {"batchItemFailures": failures}
