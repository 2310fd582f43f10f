"""The next action of every open episode in some logs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.values import as_text
from reverie.envs.rollout import Choice
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError, needing_room
from reverie.serving.reading import Fresh
from reverie.serving.trial import CONTROL, arms

CHUNK_NUMBERS = 2**24


def decide_open(
    policy: Policy, logs: Fresh, explore: float = 0.0, trial: str | None = None
) -> pd.DataFrame:
    """A row for each. In a `trial`, the control arm's action is left blank."""
    if not logs.waiting.any():
        raise ReverieError(
            "No episode is open. An open episode's last row has its features, a blank action, and "
            "no end flag."
        )
    episodes, rng = logs.episodes.take(np.flatnonzero(logs.waiting)), policy.rng
    if policy.needs_reward and (blank := np.isnan(episodes.returns())).any():
        raise ReverieError(
            f"This policy remembers rewards, but episode {episodes.ids[blank.argmax()]} has a past "
            "step with none. Only its last row may lack one."
        )
    size = CHUNK_NUMBERS // (policy.agent.memory.width + policy.spec.actions.size)
    choices = [_choose(policy, chunk, rng, explore) for chunk in episodes.chunks(size)]
    action, propensity = map(np.concatenate, zip(*choices, strict=True))
    decided = _named([*map(policy.spec.actions.label, action)]).assign(propensity=propensity)
    if trial is not None:
        arm = arms(episodes.ids, trial)
        decided = decided.astype(object).mask(pd.Series(arm == CONTROL)).assign(arm=arm)
    return pd.DataFrame({name: ids[logs.waiting] for name, ids in logs.keys.items()}).join(decided)


def write_decisions(table: pd.DataFrame, path: Path) -> None:
    with needing_room(path.parent):
        if path.suffix == ".parquet":
            table.to_parquet(path, index=False)
        else:
            table.map(as_text).rename(columns=as_text).to_csv(path, index=False)


@torch.inference_mode()
def _choose(policy: Policy, episodes: Episodes, rng: np.random.Generator, explore: float) -> Choice:
    memory = policy.agent.memory
    states, owner = (
        torch.zeros(len(episodes), memory.width),
        episodes.spread(np.arange(len(episodes))),
    )
    for at, state in memory.replay(episodes):
        states[owner[at]] = state
    legal, candidates = episodes.options(episodes.ends)
    if legal is not None and not (possible := legal.any(1)).all():
        raise ReverieError(
            f"No action of the policy's is legal in episode {episodes.ids[possible.argmin()]}."
        )
    return policy.agent.choose(states, legal, candidates, rng, explore)


def _named(actions: list[Any]) -> pd.DataFrame:
    if isinstance(actions[0], dict):
        return pd.DataFrame(actions)
    table = pd.DataFrame(np.array(actions) if np.ndim(actions[0]) else {0: actions})
    return table.add_prefix("action_") if table.shape[1] > 1 else table.set_axis(["action"], axis=1)
