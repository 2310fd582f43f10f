"""Logged episodes with states in place of observations."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from reverie.dataset.episodes import Episodes
from reverie.memory.memories import Memory
from reverie.runtime.progress import progress


def embed(memory: Memory, episodes: Episodes) -> Iterator[Episodes]:
    """The same episodes, a chunk at a time."""
    with progress("embed", episodes.transitions) as advance:
        for chunk in episodes.chunks(memory.chunk_positions):
            with torch.no_grad():
                states = memory.embed_for_storage(chunk)
            yield replace(chunk, observation=states, originals={}, spellings={})
            advance(chunk.transitions)
