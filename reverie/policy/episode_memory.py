"""What a policy remembers of an episode, as bytes that its caller keeps between steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reverie.policy.arguments import checking
from reverie.runtime.errors import ReverieError


@dataclass(frozen=True)
class EpisodeMemory:
    """What a policy remembers of one episode. Only the policy that made it will take it back."""

    packed: bytes
    """The policy's fingerprint, then the carry, the last action and what its guardrails
    remember, as little-endian float32."""

    def to_bytes(self) -> bytes:
        return self.packed

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        return cls(bytes(packed))

    __bytes__ = to_bytes


@dataclass(frozen=True)
class MemoryFormat:
    """How one policy packs its memories."""

    fingerprint: bytes
    widths: Sequence[int]
    """Of the carry, the last action, and what the guardrails remember."""
    may_be_missing: slice

    def pack(self, remembered: np.ndarray) -> EpisodeMemory:
        return EpisodeMemory(self.fingerprint + remembered.astype("<f4", copy=False).tobytes())

    @checking("memory")
    def unpack(self, memory: EpisodeMemory | bytes | None) -> np.ndarray:
        """None starts an episode."""
        if memory is None:
            return np.zeros(sum(self.widths), np.float32)
        if not isinstance(memory, (EpisodeMemory, bytes, bytearray, memoryview)):
            raise ReverieError("memory must be what the last call returned, or None to start anew.")
        packed, start = bytes(memory), len(self.fingerprint)
        if not packed.startswith(self.fingerprint):
            raise ReverieError("This memory came from another policy. Use recall, or pass None.")
        if len(packed) != start + 4 * sum(self.widths):
            raise ReverieError("This memory is damaged. Pass None to start anew.")
        recalled = np.frombuffer(packed, "<f4", offset=start)
        if np.count_nonzero(finite := np.isfinite(recalled)) < len(recalled):
            finite[self.may_be_missing] = ~np.isinf(recalled[self.may_be_missing])
            if not finite.all():
                raise ReverieError("This memory holds NaN or infinity. Rebuild it with recall.")
        return recalled
