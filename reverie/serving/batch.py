"""The next action of every open episode in some logs."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch

from reverie.dataset.episodes import Episodes
from reverie.envs.rollout import Choice
from reverie.logs.reading.legal import UNKNOWN
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.serving.reading import Fresh
from reverie.serving.trial import CONTROL, arms

CHUNK_NUMBERS = 2**24


def decide_open(
    policy: Policy,
    logs: Fresh,
    explore: float = 0.0,
    trial: str | None = None,
    *,
    all_legal: bool = False,
    partial_history: bool = False,
) -> pa.Table:
    """A row for each. In a `trial`, the control arm's action is left blank.

    `all_legal` is the caller's word that every action is legal where the logs do not say, and
    `partial_history` that the logs may lack steps.
    """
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
    rows = logs.layout.rows[logs.layout.ends[logs.waiting]]
    if policy.spec.actions.kind == "discrete":
        _check_legal(policy, logs, rows, all_legal)
    if policy.agent.memory.carry_width and logs.counts_steps and not partial_history:
        _check_history(logs, rows, episodes.lengths)
    size = CHUNK_NUMBERS // (policy.agent.memory.width + policy.spec.actions.size)
    choices = [_choose(policy, chunk, rng, explore) for chunk in episodes.chunks(size)]
    action, propensity = map(np.concatenate, zip(*choices, strict=True))
    decided = [*_named([*map(policy.spec.actions.label, action)]), ("propensity", propensity)]
    arm = None if trial is None else arms(episodes.ids, trial)
    columns = [(name, _column(ids).filter(logs.waiting)) for name, ids in logs.keys.items()]
    columns += [(name, _column(x, None if arm is None else arm == CONTROL)) for name, x in decided]
    columns += [] if arm is None else [("arm", pa.array(arm))]
    # An id or a part of the action may itself be called `arm`, as in a bandit's logs.
    names: list[str] = []
    for name, _ in columns:
        names.append(f"{name}_2" if name in names else name)
    return pa.table([column for _, column in columns], names)


def _check_legal(policy: Policy, logs: Fresh, rows: np.ndarray, all_legal: bool) -> None:
    """In training a blank or empty list forbids nothing. On a row to decide, that is a guess."""
    table, labels = logs.table, policy.spec.actions.labels  # type: ignore[union-attr]
    codes = (
        table.columns["legal"][rows] if "legal" in table.columns else np.full(len(rows), UNKNOWN)
    )
    if policy.needs_legal and not all_legal and (silent := codes == UNKNOWN).any():
        raise ReverieError(
            f"{table.origins.place(rows[silent.argmax()])} does not say which actions are legal. "
            "This policy learnt with that, and may choose a forbidden one without it. List them "
            "in the logs' own column or in one called legal, or give --legal all."
        )
    if (stuck := table.legal.allows_nothing()[codes]).any():
        problem = "no action is legal. Leave the episode out, or list one."
        raise table.fault(rows[stuck.argmax()], "legal", problem)
    numbered = any(label in (0, 1) for label in labels)
    if table.legal.mask_width(numbered) is None and table.legal.mask_width(False) == len(labels):
        raise table.fault(
            rows[0],
            "legal",
            "every list holds a 0 and a 1, so it may be a mask or the labels. Write a mask with "
            "true and false. If both actions are legal, drop the column and give --legal all.",
        )


def _check_history(logs: Fresh, rows: np.ndarray, lengths: np.ndarray) -> None:
    if (short := logs.table.columns["step"][rows] > lengths + 1).any():
        raise logs.table.fault(
            rows[short.argmax()],
            "step",
            f"the episode has only {lengths[short.argmax()]} rows before this step, and the policy "
            "goes by its history. Add the other rows, or give --partial-history.",
        )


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


def _named(actions: list[Any]) -> list[tuple[str, Any]]:
    if isinstance(actions[0], dict):
        return [(name, [each[name] for each in actions]) for name in actions[0]]
    if not np.ndim(actions[0]):
        return [("action", actions)]
    parts = np.array(actions).T
    return [(f"action_{i}" if len(parts) > 1 else "action", x) for i, x in enumerate(parts)]


def _column(values: Any, blank: np.ndarray | None = None) -> pa.Array:
    try:
        column = pa.array(values, mask=blank)
    except (pa.ArrowException, OverflowError):  # labels of several types, such as 0 and "call"
        return pa.array([*map(str, values)], mask=blank)
    # By its digits, so that an amount of 1.1 is not written as 1.100000023841858.
    return column.cast(pa.string()).cast(pa.float64()) if column.type == pa.float32() else column
