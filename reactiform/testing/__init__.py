"""Helpers for testing programs, providers and backends. None of them imports a test framework."""

from reactiform.testing.backends import BackendConformance
from reactiform.testing.fake import FakeProvider
from reactiform.testing.providers import ProviderConformance

__all__ = ["BackendConformance", "FakeProvider", "ProviderConformance"]
