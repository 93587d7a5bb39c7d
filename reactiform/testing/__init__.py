"""Helpers for testing programs, providers and backends. None of them imports a test framework."""

from reactiform.testing.backends import BackendConformance
from reactiform.testing.fake import FakeCall, FakeObject, FakeProvider
from reactiform.testing.providers import ProviderConformance
from reactiform.values.promises import publish as _publish

__all__ = ["BackendConformance", "FakeCall", "FakeObject", "FakeProvider", "ProviderConformance"]

_publish(__name__)
