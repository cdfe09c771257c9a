"""Names derived from content: digests and random streams."""

import hashlib
import json

import numpy as np
from pydantic import BaseModel


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, BaseModel):
        return dict(value)
    raise TypeError(f"cannot digest {type(value).__name__}")


def digest(*parts: object) -> str:
    """Return the SHA-256 of JSON-like values, arrays, bytes and models, in hexadecimal."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_plain).encode()).hexdigest()


def stream(*parts: object) -> np.random.Generator:
    """Return a random generator seeded by these values. Hashing them keeps neighbouring seeds independent."""
    return np.random.default_rng(int(digest(*parts), 16))
