"""Independent random streams, each named by the root seed and a purpose."""

from hashlib import blake2b

import numpy as np


def derive(*key: int | str) -> int:
    """A 63-bit seed that depends on every part of the key, and is the same in every process."""
    digest = blake2b("\0".join(map(str, key)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1


def generator(*key: int | str) -> np.random.Generator:
    return np.random.default_rng(derive(*key))
