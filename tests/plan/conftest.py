from tests.support.cloud_fixtures import backend, cloud, given, hasty, ws  # noqa: F401
