"""Whole episodes played inside the worlds, by any actor or by the logging policy's model."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.aim import Aim
from reverie.runtime.seeding import derive, generator
from reverie.simulator.noise import Noise
from reverie.simulator.worlds import Belief, Forecast, Worlds

NEGLIGIBLE = 2e-3

Act = Callable[[Belief], Tensor]


class Imagined(NamedTuple):
    """Discounted sums over an episode, each a mean over a world's lanes."""

    signals: np.ndarray  # [worlds, signals]
    steps: np.ndarray  # [worlds]
    novelty: np.ndarray
    unsupported: np.ndarray
    """The steps whose novelty is not 0."""
    expected: np.ndarray  # [worlds × lanes]: the reward's sum in each lane
    drawn: np.ndarray
    """The same with each reward and end left to chance, as in a real episode."""
    uses: np.ndarray  # [actions]: how often an episode takes each discrete one, undiscounted


def draw_starts(worlds: Worlds, lanes: int, seed: int) -> Tensor:
    """[worlds, lanes, features]. Each world has a bootstrap of its own, as it had of the steps."""
    rng, starts = generator(seed, "starts"), worlds.facts.starts
    drawn = [
        np.resize(rng.integers(len(starts), size=len(starts)), lanes) for _ in range(len(worlds))
    ]
    return starts[np.stack(drawn)]


def unfold(
    worlds: Worlds, starts: Tensor, act: Act | None, seed: int
) -> Iterator[tuple[Belief, Tensor, Forecast]]:
    """Step without end, as if no episode ended. With one seed, every actor meets the same luck."""
    noise, acting_noise = (
        Noise(derive(seed, use), device=worlds.device) for use in ("luck", "whim")
    )
    belief = worlds.start(starts, noise)
    while True:
        action = worlds.logging_policy(belief).draw(acting_noise) if act is None else act(belief)
        forecast = worlds.forecast(belief, action, noise)
        yield belief, action, forecast
        belief = worlds.advance(belief, action, forecast.row, noise)


@torch.no_grad()
def imagine(
    worlds: Worlds, starts: Tensor, act: Act | None, horizon: int, aim: Aim, seed: int
) -> Imagined:
    """An episode fades by its chance of having ended, and earns each step's mean: less noise."""
    lasting, alive, worth = starts.new_ones(3, *starts.shape[:2])
    expected, drawn, elapsed = starts.new_zeros(3, *starts.shape[:2])
    totals, fate = starts.new_zeros(()), Noise(derive(seed, "ends"), device=worlds.device)
    uses = starts.new_zeros(worlds.code.size)
    for _, (belief, action, forecast) in zip(
        range(horizon), unfold(worlds, starts, act, seed), strict=False
    ):
        novelty = worlds.novelty(belief, action)
        counts = torch.stack([torch.ones_like(worth), novelty, novelty > 0], -1)
        totals = totals + (worth[..., None] * torch.cat([forecast.signals, counts], -1)).mean(1)
        ends, earned = (
            fate.uniform(*worth.shape) < forecast.end,
            worlds.earned(forecast.row)[..., 0],
        )
        expected += worth * forecast.signals[..., 0]
        drawn += (
            alive * aim.worth(elapsed) * earned[..., 1].where(ends, earned[..., 0]).nan_to_num(0)
        )
        uses += (lasting[..., None] * worlds.code.encode(action)).mean((0, 1))
        alive, lasting = alive * ~ends, lasting * (1 - forecast.end)
        elapsed = elapsed + aim.duration(forecast.gap)
        worth = lasting * aim.worth(elapsed)
        if worth.mean(1).max() < NEGLIGIBLE:
            break
    sums = totals.double().numpy(force=True)
    steps, novel, unsupported = sums[:, -3:].T
    by_lane = (each.flatten().numpy(force=True) for each in (expected, drawn, uses))
    return Imagined(sums[:, :-3], steps, novel, unsupported, *by_lane)
