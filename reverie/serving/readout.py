"""A trial's logs, read back into a measured gain."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.serving.reading import Fresh
from reverie.serving.trial import POLICY, Measured, arms, measure

NEAR = 0.05
"""An amount within this share of its range of the policy's is taken to be the policy's."""


class Readout(NamedTuple):
    """Pairs are of the policy's arm, and then the control."""

    measured: Measured
    sizes: tuple[int, int]
    followed: tuple[float, float]
    """The share of the steps that took the policy's action."""
    unfinished: float


def read_out(policy: Policy, logs: Fresh, name: str, gamma: float, horizon: int) -> Readout:
    """Arms are the hash's; or, if the logs say which of two policies acted, those."""
    episodes = logs.episodes.take(np.flatnonzero(logs.episodes.lengths))
    if not len(episodes) or np.isnan(episodes.reward[episodes.steps()]).mean() > 0.5:
        raise ReverieError("These logs have too few rewards to measure a gain by.")
    episodes = replace(episodes, reward=np.nan_to_num(episodes.reward))
    steps, actions, decided = (
        episodes.steps(),
        policy.spec.actions,
        policy.agent.decisions(episodes),
    )
    if actions.kind == "continuous":
        apart = abs(actions.to_unit(decided) - actions.to_unit(episodes.action))[steps]
        agrees = apart.max(1) < 2 * NEAR
    else:
        agrees = decided[steps, episodes.action[steps]] / decided[steps].max(1)
    followed = (
        np.bincount(np.repeat(np.arange(len(episodes)), episodes.lengths), agrees)
        / episodes.lengths
    )
    treated = arms(episodes.ids, name) == POLICY
    if episodes.policy_id is not None and len(np.unique(episodes.policy_id)) == 2:
        treated = episodes.policy_id == episodes.policy_id[0]
        treated ^= followed[treated].mean() < followed[~treated].mean()
    sizes = int(treated.sum()), int((~treated).sum())
    if min(sizes) < 2 or measure(followed[treated], followed[~treated]).low <= 0.02:
        raise ReverieError(
            f"The policy's arm of the trial {name!r} follows the policy no more than the control "
            "does. Check --name and --policy, or name the arms' column with "
            "-S logs.columns.policy_id=COLUMN."
        )
    returns = episodes.returns(gamma, episodes.reward * (episodes.step_numbers() < horizon))
    return Readout(
        measure(returns[treated], returns[~treated]),
        sizes,
        (followed[treated].mean(), followed[~treated].mean()),
        float((~episodes.terminated & (episodes.lengths < horizon)).mean()),
    )
