"""Stores of state, each with its own lock, and what it takes to write another."""

from reactiform.backends.file import FileBackend
from reactiform.backends.memory import MemoryBackend
from reactiform.contracts.backend import (
    AppendRequest,
    Apps,
    AppsRequest,
    Backend,
    Loaded,
    LoadRequest,
    Saved,
    SaveRequest,
)
from reactiform.contracts.lock import AcquireRequest, HolderRequest, Lease, Lock, UnlockRequest

__all__ = [
    "AcquireRequest",
    "AppendRequest",
    "Apps",
    "AppsRequest",
    "Backend",
    "FileBackend",
    "HolderRequest",
    "Lease",
    "LoadRequest",
    "Loaded",
    "Lock",
    "MemoryBackend",
    "SaveRequest",
    "Saved",
    "UnlockRequest",
]
