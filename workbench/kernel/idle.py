"""Decides which unused arrays to free, for the caller's shared memory and the worker's buffers alike."""

from collections.abc import Mapping
from typing import TypeVar

IDLE_BYTES = 1 << 30
IDLE_ARRAYS = 128

_Key = TypeVar("_Key")


def surplus(idle_bytes: Mapping[_Key, int]) -> list[_Key]:
    """The keys to drop so that the rest are within both limits. They are given, and dropped, oldest first."""
    total = sum(idle_bytes.values())
    dropped: list[_Key] = []
    for key, nbytes in idle_bytes.items():
        if total <= IDLE_BYTES and len(idle_bytes) - len(dropped) <= IDLE_ARRAYS:
            break
        total -= nbytes
        dropped.append(key)
    return dropped
