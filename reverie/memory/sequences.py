"""Minibatches for the world model, in which the LSTM sees the history that it will be served."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.memory.memories import RecurrentMemory
from reverie.memory.params import WorldModelParams

LONGEST_RUN = 1024
"""A longer episode is read in runs of this many steps, so that its later parts get their turn."""
FEWEST_LANES = 16


def summaries(
    memory: RecurrentMemory,
    tokens: Tensor,
    episodes: Episodes,
    params: WorldModelParams,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Without end, the positions of some steps and the LSTM's output at each. None is padding."""
    if not memory.window:
        yield from _carried(memory, tokens, episodes, params, rng)
    steps, age, tensor = episodes.steps(), episodes.step_numbers(), memory.encoder.tensor
    while True:
        at = rng.choice(steps, max(FEWEST_LANES, params.batch_size // 4))
        yield at, memory.summarise_windows(tokens, tensor(at), tensor(age[at]))


def _carried(
    memory: RecurrentMemory,
    tokens: Tensor,
    episodes: Episodes,
    params: WorldModelParams,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Truncated backpropagation: each lane reads an episode from its start, keeping its state."""
    steps = episodes.steps()
    starts = steps[episodes.step_numbers()[steps] % LONGEST_RUN == 0]
    stops = np.minimum(starts + LONGEST_RUN, episodes.spread(episodes.ends)[starts])
    length = min(params.sequence_length, int(np.quantile(episodes.lengths, 0.9)))
    lanes = max(FEWEST_LANES, params.batch_size // length)
    at, stop = np.zeros((2, lanes), int)
    hidden, cell = tokens.new_zeros(2, params.layers, lanes, params.hidden)
    while True:
        fresh = at >= stop
        drawn = rng.integers(len(starts), size=fresh.sum())
        at[fresh], stop[fresh] = starts[drawn], stops[drawn]
        keep = memory.encoder.tensor(~fresh)[:, None]
        wanted = at[:, None] + np.arange(length)
        inside = wanted < stop[:, None]
        output, (hidden, cell) = memory.lstm(
            tokens[wanted * inside], (hidden.detach() * keep, cell.detach() * keep)
        )
        rows = torch.as_tensor(np.flatnonzero(inside), device=output.device)
        yield wanted[inside], output.flatten(0, 1).index_select(0, rows)
        at += length
