"""The native AWS resources take Futures in their nested blocks, and give typed outputs."""

from typing import assert_type

from reactiform import Future, Options, to_json
from reactiform.providers import aws

bad = aws.Queue("bad", Options(protect=True))
inbox = aws.Queue("inbox", dead_letter={"queue_arn": bad.arn, "max_receive_count": 3}, tags={"next": bad.name})
table = aws.Table(
    "orders",
    partition_key={"name": "id", "type": "S"},
    global_indexes={"by-user": {"partition_key": {"name": "user", "type": "N"}, "attributes": ["total"]}},
    stream="NEW_IMAGE",
)
role = aws.Role(
    "worker",
    assume_role_policy=to_json({"Statement": []}),
    inline_policies={"store": {"Statement": [{"Effect": "Allow", "Resource": table.arn}]}, "text": "{}"},
)
group = aws.SecurityGroup("web")
rule = aws.EgressRule("out", security_group_id=group.id, protocol="tcp", from_port=443, cidr="0.0.0.0/0")
function = aws.Function(
    "store",
    code=aws.zip_folder("src"),
    handler="main.handle",
    runtime="python3.13",
    role_arn=role.arn,
    environment={"TABLE": table.name},
    vpc={"subnet_ids": ["subnet-1"], "security_group_ids": [group.id]},
)
mapping = aws.EventSourceMapping(
    "changes", event_source_arn=table.stream_arn, function_arn=function.arn, filters=[{"eventName": ["INSERT"]}]
)
assert_type(inbox.url, Future[str])
assert_type(rule.id, Future[str])
