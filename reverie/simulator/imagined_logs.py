"""Logs as the worlds would have written them."""

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.runtime.seeding import derive
from reverie.simulator.noise import Noise
from reverie.simulator.rollouts import draw_starts
from reverie.simulator.worlds import Worlds


@torch.no_grad()
def imagine_logs(
    worlds: Worlds, lanes: int, horizon: int, seed: int
) -> tuple[Episodes, np.ndarray]:
    """So many episodes of the logging policy in each world, and at each of their positions the
    mean of the signals that were drawn there."""
    noise = Noise(derive(seed, "logs"), device=worlds.device)
    belief = worlds.start(draw_starts(worlds, lanes, derive(seed, "logs")), noise)
    episode = torch.arange(len(worlds) * lanes, device=worlds.device).view(-1, lanes)
    going, steps = episode >= 0, list[list[np.ndarray]]()
    while len(steps) < horizon and going.any():
        action = worlds.logging_policy(belief).draw(noise)
        forecast = worlds.forecast(belief, action, noise)
        ends = noise.uniform(*going.shape) < forecast.end
        going_on, ending = worlds.earned(forecast.row).unbind(-2)
        drawn = ending.where(ends[..., None], going_on).nan_to_num(0)
        known = worlds.observation(belief.row), belief.legal, action
        step = episode, ends, *known, drawn, forecast.signals, forecast.gap
        steps.append([each[going].numpy(force=True) for each in step])
        going &= ~ends
        kept = (~going).byte().argsort(stable=True)[:, : max(1, int(going.sum(1).max()))]
        belief = worlds.advance(belief, action, forecast.row, noise).at(kept)
        episode, going = episode.gather(1, kept), going.gather(1, kept)
    return _laid_out(worlds, *map(np.concatenate, zip(*steps, strict=True)))


def _laid_out(
    worlds: Worlds, episode: np.ndarray, ends: np.ndarray, *columns: np.ndarray
) -> tuple[Episodes, np.ndarray]:
    order, lengths, actions = (
        episode.argsort(kind="stable"),
        np.bincount(episode),
        worlds.spec.actions,
    )
    stops = lengths.cumsum()
    observation, legal, action, drawn, means, gap = (
        np.insert(each[order], stops, each.dtype == bool, 0) for each in columns
    )
    reward, *outcomes = drawn.T.astype(float)
    return Episodes(
        spec=worlds.spec,
        ids=np.arange(len(lengths)),
        lengths=lengths,
        terminated=ends[order][stops - 1],
        final_known=np.zeros(len(lengths), bool),
        observation=observation,
        action=actions.from_unit(action) if isinstance(actions, ContinuousActions) else action,
        reward=reward,
        legal=legal if worlds.code.masked else None,
        gap=gap if worlds.layout.timed else None,
        outcomes=dict(zip(worlds.outcomes, outcomes, strict=True)),
    ), means
