"""The one way to AWS, for backends, encryption and the native provider. Importing it loads no SDK."""

from reactiform.aws.access import Aws
from reactiform.aws.failures import AwsError

__all__ = ["Aws", "AwsError"]
