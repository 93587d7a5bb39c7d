"""AWS through its SDK, with no plugin to download. Importing this loads no SDK."""

from reactiform.providers.aws.bucket import Bucket
from reactiform.providers.aws.bucket_object import BucketObject
from reactiform.providers.aws.code import Code, zip_folder
from reactiform.providers.aws.function import Function, VpcAccess
from reactiform.providers.aws.group import SecurityGroup
from reactiform.providers.aws.indexes import Capacity, GlobalIndex, Key, LocalIndex
from reactiform.providers.aws.mapping import EventSourceMapping
from reactiform.providers.aws.policies import Document
from reactiform.providers.aws.provider import AwsProvider
from reactiform.providers.aws.queue import DeadLetter, Queue
from reactiform.providers.aws.role import Role
from reactiform.providers.aws.rules import EgressRule, IngressRule
from reactiform.providers.aws.table import Table
from reactiform.values.promises import publish as _publish

__all__ = [
    "AwsProvider",
    "Bucket",
    "BucketObject",
    "Capacity",
    "Code",
    "DeadLetter",
    "Document",
    "EgressRule",
    "EventSourceMapping",
    "Function",
    "GlobalIndex",
    "IngressRule",
    "Key",
    "LocalIndex",
    "Queue",
    "Role",
    "SecurityGroup",
    "Table",
    "VpcAccess",
    "zip_folder",
]

_publish(__name__)
