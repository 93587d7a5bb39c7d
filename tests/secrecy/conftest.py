from tests.support.s3_fixtures import admin, moto, session, short_pauses  # noqa: F401
