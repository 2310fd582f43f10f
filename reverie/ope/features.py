"""Features in which a policy's values are close to linear.

A network regresses on values that are in turn solved exactly in its last layer. Each solve carries
value across the whole horizon, which plain fitted Q iteration needs hundreds of rounds to do.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from reverie.nets.adam import Adam, cosine_decay
from reverie.nets.guest import Seeded
from reverie.ope.linear_q import Pairs, weights_at
from reverie.runtime.seeding import derive, generator

WIDTHS = (96, 64)
ROUNDS, UPDATES_PER_ROUND, BATCH, LEARNING_RATE = 6, 150, 256, 1e-2
HORIZONS = 4
"""Values are learned at this many horizons, since each one is backed up from the last."""


def learn_features(
    pairs: Pairs, gamma: float, horizon: int, seed: int, diligence: float = 1.0
) -> Callable[[Pairs], Pairs]:
    """From pairs of raw inputs. Returns the function that replaces inputs with features."""
    steps, rng = pairs.episodes.complete_steps(), generator(seed, "features")
    ends, signals = pairs.episodes.terminals()[steps, None], pairs.signals[steps]
    spans = np.unique(np.geomspace(1, horizon, HORIZONS).round().astype(int))
    with Seeded(derive(seed, "features")):
        first, second = nn.Linear(pairs.logged.shape[1], WIDTHS[0]), nn.Linear(*WIDTHS)
        body = nn.Sequential(first, nn.SiLU(), second, nn.SiLU())
        network = nn.Sequential(body, nn.Linear(WIDTHS[1], 1 + len(spans) * signals.shape[1]))

    @torch.no_grad()
    def features(inputs: np.ndarray) -> np.ndarray:
        return nn.functional.pad(body(torch.from_numpy(inputs)), (1, 0), value=1).numpy()

    def featurise(raw: Pairs) -> Pairs:
        return replace(raw, logged=features(raw.logged), chosen=features(raw.chosen))

    parameters, inputs = list(network.parameters()), torch.from_numpy(pairs.logged[steps])
    optimiser, backed_up = Adam(parameters), [signals] * len(spans)
    rounds = math.ceil(diligence * ROUNDS)
    for round_ in range(rounds):
        if round_:
            current = featurise(pairs)
            moments, onward = current.moments(steps), gamma * ~ends * current.chosen[steps + 1]
            backed_up = [signals + onward @ each for each in weights_at(moments, gamma, spans - 1)]
        wanted = _standardised(np.hstack([ends, *backed_up]))
        batches = torch.from_numpy(rng.integers(len(steps), size=(UPDATES_PER_ROUND, BATCH)))
        for done, rows in enumerate(batches, round_ * UPDATES_PER_ROUND):
            predicted = network(inputs.index_select(0, rows))
            loss = nn.functional.mse_loss(predicted, wanted.index_select(0, rows))
            rate = LEARNING_RATE * cosine_decay(done / (rounds * UPDATES_PER_ROUND))
            optimiser.step(torch.autograd.grad(loss, parameters), rate, done + 1)
    return featurise


def _standardised(targets: np.ndarray) -> torch.Tensor:
    spread = targets.std(0) + 1e-3 * np.abs(targets).mean(0) + 1e-12
    return torch.tensor((targets - targets.mean(0)) / spread, dtype=torch.float32)
