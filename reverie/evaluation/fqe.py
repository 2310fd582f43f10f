"""Fitted Q evaluation (Le, Voloshin and Yue 2019) in learned features.

A network learns features on the training episodes, by regressing on values that are in turn solved
exactly in its last layer. The final solve uses held-out episodes, whose noise the policy never saw.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reverie.dataset.episodes import Episodes
from reverie.evaluation.intervals import Estimate, group_of, leave_outs
from reverie.evaluation.linear_q import Moments, regularised, stable_ridge, weights_by_horizon
from reverie.nets.adam import Adam, cosine_decay
from reverie.runtime.seeding import derive, generator

WIDTHS = (96, 64)
ROUNDS, UPDATES_PER_ROUND, BATCH, LEARNING_RATE = 4, 200, 256, 1e-2
BORROWED_ROWS = 32
"""The held-out solve always leans on the training episodes this much, for what it never saw."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Some episodes, with (state, action) inputs at each position."""

    episodes: Episodes
    logged: Tensor  # with the logged action
    chosen: Tensor  # with the policy's
    signals: np.ndarray  # [positions, signals]: the reward, then any other outcomes


class FittedQ(NamedTuple):
    held_out: list[Estimate]
    """For each signal, the value of the held-out starts, solved on the held-out transitions."""
    direct: Estimate
    """The same for the reward, solved on the training transitions."""
    q: np.ndarray
    """That solution's value of each held-out step's logged action, for the steps left."""
    v: np.ndarray
    """And of the policy's action."""
    unfamiliar: float
    """The share of held-out steps at which the policy's action is unlike any logged one."""


def fitted_q(
    training: Pairs,
    held_out: Pairs,
    gamma: float,
    horizons: np.ndarray,
    seed: int,
    fewest_rows: int = 0,
) -> FittedQ:
    """`horizons` gives the steps to count from each held-out start.

    Where there are under `fewest_rows` held-out transitions, training ones make up the difference.
    """
    longest = int(horizons.max())
    body = _learn_features(training, gamma, longest, seed)
    known = _moments(training, *_features(body, training), training.episodes.complete_steps())
    logged, chosen = _features(body, held_out)
    episodes, steps = held_out.episodes, held_out.episodes.complete_steps()

    group = group_of(len(episodes))
    step_group = episodes.spread(group)[steps]
    groups = [_moments(held_out, logged, chosen, steps[step_group == g]) for g in np.unique(group)]
    borrowed = min(1, max(BORROWED_ROWS, fewest_rows - len(steps)) / known.gram[0, 0])
    kept, starts = leave_outs(len(episodes)), chosen[episodes.starts]

    def jackknife(parts: list[np.ndarray], prior: np.ndarray) -> np.ndarray:
        return (
            np.tensordot(kept[:, : len(parts)].astype(float), np.stack(parts), 1) + borrowed * prior
        )

    moments = Moments(*map(jackknife, map(list, zip(*groups, strict=True)), known))
    ridge = stable_ridge(Moments(*(each[0] for each in moments)), gamma)
    weights = weights_by_horizon(moments, gamma, longest, ridge)
    values = sum(
        np.einsum("kf,kfs->sk", kept[:, horizons == h] @ starts[horizons == h], weights[h])
        for h in np.unique(horizons)
    ) / kept.sum(1)

    model = weights_by_horizon(known, gamma, longest, stable_ridge(known, gamma))[..., 0]
    at = episodes.steps()
    left = model[(episodes.spread(horizons) - episodes.step_numbers())[at].clip(0)]
    direct = (starts * model[horizons]).sum(1)
    return FittedQ(
        held_out=[Estimate(figures) for figures in values],
        direct=Estimate(kept @ direct / kept.sum(1)),
        q=(logged[at] * left).sum(1),
        v=(chosen[at] * left).sum(1),
        unfamiliar=_unfamiliar(known.gram, logged[at], chosen[at]),
    )


def _learn_features(pairs: Pairs, gamma: float, horizon: int, seed: int) -> nn.Module:
    """Each round regresses on the last round's values, at a few horizons, so the features suit all."""
    steps, rng = pairs.episodes.complete_steps(), generator(seed, "fqe")
    ends = pairs.episodes.terminals()[steps, None]
    spans = np.unique(np.geomspace(1, horizon, 4).round().astype(int))
    signals = pairs.signals[steps]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(derive(seed, "fqe"))
        first, second = nn.Linear(pairs.logged.shape[1], WIDTHS[0]), nn.Linear(*WIDTHS)
        body = nn.Sequential(first, nn.SiLU(), second, nn.SiLU())
        network = nn.Sequential(body, nn.Linear(WIDTHS[1], 1 + len(spans) * signals.shape[1]))
    parameters, inputs = list(network.parameters()), pairs.logged[steps]
    optimiser, backed_up = Adam(parameters), [signals] * len(spans)
    for round_ in range(ROUNDS):
        if round_:
            logged, chosen = _features(body, pairs)
            moments = _moments(pairs, logged, chosen, steps)
            weights = weights_by_horizon(moments, gamma, horizon, stable_ridge(moments, gamma))
            backed_up = [
                signals + gamma * ~ends * (chosen[steps + 1] @ weights[h - 1]) for h in spans
            ]
        targets = np.hstack([ends, *backed_up])
        spread = targets.std(0) + 1e-3 * np.abs(targets).mean(0) + 1e-12
        wanted = torch.tensor((targets - targets.mean(0)) / spread, dtype=torch.float32)
        for update, rows in enumerate(
            torch.from_numpy(rng.integers(len(steps), size=(UPDATES_PER_ROUND, BATCH)))
        ):
            loss = nn.functional.mse_loss(
                network(inputs.index_select(0, rows)), wanted.index_select(0, rows)
            )
            done = round_ * UPDATES_PER_ROUND + update
            rate = LEARNING_RATE * cosine_decay(done / (ROUNDS * UPDATES_PER_ROUND))
            optimiser.step(torch.autograd.grad(loss, parameters), rate, done + 1)
    return body


@torch.no_grad()
def _features(body: nn.Module, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    logged, chosen = (
        nn.functional.pad(body(x), (1, 0), value=1) for x in (pairs.logged, pairs.chosen)
    )
    return logged.numpy(), chosen.numpy()


def _moments(pairs: Pairs, logged: np.ndarray, chosen: np.ndarray, steps: np.ndarray) -> Moments:
    continues = ~pairs.episodes.terminals()[steps, None]
    return Moments.of(logged[steps], chosen[steps + 1] * continues, pairs.signals[steps])


def _unfamiliar(gram: np.ndarray, logged: np.ndarray, chosen: np.ndarray) -> float:
    """By leverage: how much a fit at these features rests on extrapolation."""
    inverse = np.linalg.inv(regularised(gram, 1e-6))
    usual, needed = ((features @ inverse * features).sum(1) for features in (logged, chosen))
    return float(
        (needed > 2 * np.maximum(usual, np.median(usual)) + np.quantile(usual, 0.9)).mean()
    )
