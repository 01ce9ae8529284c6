"""Content keys: equal content gives an equal key, on any machine."""

import json

import numpy as np
import xxhash


def key_of(*parts: object) -> str:
    """The key of JSON-like values."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def without_paths(text: str) -> str:
    """Returns `text`, or a short hash of it if it may hold a path, which must stay out of the store."""
    return key_of(text)[:8] if "/" in text else text


def bytes_of(array: np.ndarray) -> np.ndarray:
    """The array's bytes in row-major order: a view if it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def digest_of(array: np.ndarray) -> str:
    """The key of an array's bytes, whatever its type and shape."""
    return xxhash.xxh3_128_hexdigest(bytes_of(array).data)
