"""The next action of every open episode in some logs."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from reverie.dataset.constraints import read_capacity
from reverie.dataset.episodes import Episodes
from reverie.dataset.values import to_label
from reverie.logs.reading.legal import UNKNOWN
from reverie.nets.device import one_thread
from reverie.policy import Policy
from reverie.policy.advice import Setting, advise
from reverie.policy.agent import Agent
from reverie.policy.guardrails import Guard, narrowed
from reverie.runtime.errors import ReverieError
from reverie.serving.rationing import ration
from reverie.serving.reading import Fresh
from reverie.serving.trial import CONTROL, arms

CHUNK_NUMBERS = 2**24
ADVICE = ("propensity", "advantage", "runner_up", "reason")


def decide_open(
    policy: Policy,
    logs: Fresh,
    explore: float = 0.0,
    trial: str | None = None,
    *,
    wanted: Sequence[Any] | None = None,
    capacity: Mapping[Any, Any] | None = None,
    all_legal: bool = False,
    partial_history: bool = False,
) -> pa.Table:
    """A row for each open episode, or for those `wanted`, in their order. In a `trial`, the control
    arm's action is left blank. `capacity` overrides the policy's own, and `{}` lifts it.

    `all_legal` is the caller's word that every action is legal where the logs do not say, and
    `partial_history` that the logs may lack steps.
    """
    members = _members(logs, wanted)
    episodes, rows = logs.episodes.take(members), logs.layout.rows[logs.layout.ends[members]]
    _check_known(policy, logs, episodes, rows, partial_history)
    if policy.spec.actions.kind == "discrete":
        _check_legal(policy, logs, rows, all_legal)
    arm = None if trial is None else arms(episodes.ids, trial)
    ours = np.ones(len(episodes), bool) if arm is None else arm != CONTROL
    room = _room(policy, logs, capacity, trial, ours.sum() / max(1, len(ours)))
    size = CHUNK_NUMBERS // (policy.agent.memory.width + policy.spec.actions.size)
    decided: dict[str, list[Any]] = defaultdict(list)
    if ours.any():
        own, rng = episodes.take(np.flatnonzero(ours)), policy.rng
        permitted = _allowed_now(policy.agent.guard, logs, members[ours])
        for chunk in [own] if room else own.chunks(size):  # A capacity is shared out all at once.
            first = len(decided["action"])
            part = None if permitted is None else permitted[first : first + len(chunk)]
            now = _setting(policy.agent, chunk, part)
            for name, values in _choose(policy.agent, now, room, explore, rng).items():
                decided[name] += values
    columns = [(name, _column(ids[members])) for name, ids in logs.keys.items()]
    at = pa.array(ours.cumsum() - 1, mask=~ours)
    actions = _named(decided.pop("action")) if ours.any() else [("action", [])]
    columns += [
        (name, _column(x).take(at)) for name, x in (*actions, *((x, decided[x]) for x in ADVICE))
    ]
    columns += [] if arm is None else [("arm", pa.array(arm))]
    # An id or a part of the action may itself be called `arm`, as in a bandit's logs.
    names: list[str] = []
    for name, _ in columns:
        names.append(f"{name}_2" if name in names else name)
    return pa.table([column for _, column in columns], names)


def _key(parts: Any) -> tuple[str, ...]:
    return tuple(str(to_label(x)) for x in (parts if isinstance(parts, tuple | list) else [parts]))


def _members(logs: Fresh, wanted: Sequence[Any] | None) -> np.ndarray:
    if not logs.waiting.any():
        raise ReverieError(
            "No episode is open. An open episode's last row has its features, a blank action, and "
            "no end flag."
        )
    if wanted is None:
        return np.flatnonzero(logs.waiting)
    ids = zip(*(column.tolist() for column in logs.keys.values()), strict=True)
    places = {_key(each): place for place, each in enumerate(ids) if logs.waiting[place]}
    members = np.array([places.get(_key(each), -1) for each in wanted], int)
    if (members < 0).any():
        raise ReverieError(
            f"{(members < 0).sum():,} of the episodes to decide are unknown, have ended, or have "
            f"had this period's decision. The first is {wanted[int(members.argmin())]!r}."
        )
    if len(np.unique(members)) < len(members):
        raise ReverieError("An episode to decide is listed twice. List each once.")
    return members


def _room(
    policy: Policy, logs: Fresh, capacity: Any, trial: str | None, share: float
) -> dict[int, int]:
    """What today's earlier decisions have left. In a trial, the policy's arm has its share."""
    own = read_capacity(policy.capacity, policy.spec)
    if capacity == {}:  # With room for everyone, no price is charged either.
        return dict.fromkeys(own, len(logs.waiting))
    most = own | read_capacity(capacity, policy.spec)
    used = logs.used_today(most) if most else []
    spent = Counter(place for _, place in used)
    ours = Counter(x for each, x in used if trial is None or arms([each], trial)[0] != CONTROL)
    return {
        place: max(0, min(x - spent[place], round(x * share) - ours[place]))
        for place, x in most.items()
    }


def _allowed_now(guard: Guard | None, logs: Fresh, members: np.ndarray) -> np.ndarray | None:
    """[members, actions]. A timeline merges the rows of one date, and a schedule puts everything at
    its period's start. But a guardrail goes by what has really happened."""
    if guard is None or not logs.of_warehouse:
        return None
    ids = zip(*(column[members].tolist() for column in logs.keys.values()), strict=True)
    rows = {_key(each): row for row, each in enumerate(ids)}
    uses = ((rows.get(_key(x.episode)), place, x.ago) for x, place in logs.recent_uses())
    allowed = guard.within_caps(len(members), [x for x in uses if x[0] is not None])
    if logs.latest is not None:
        no_waits = torch.zeros(len(members), guard.width)
        allowed &= guard.allowed(no_waits, torch.from_numpy(logs.latest[members])).numpy()
    return allowed


def _check_known(
    policy: Policy, logs: Fresh, episodes: Episodes, rows: np.ndarray, partial_history: bool
) -> None:
    """All that the policy goes by must be in the logs."""
    guard = policy.agent.guard
    if policy.needs_reward and (blank := np.isnan(episodes.returns())).any():
        raise ReverieError(
            f"This policy remembers rewards, but episode {episodes.ids[blank.argmax()]} has a past "
            "step with none. Only its last row may lack one."
        )
    if guard and guard.needs_clock and (episodes.time is None or np.isnan(episodes.time).any()):
        raise ReverieError(
            "This policy's guardrails count within a window of time, so every row needs its time, "
            "the one to decide on too."
        )
    remembers = policy.agent.memory.carry_width or (guard and guard.width)
    if remembers and logs.counts_steps and not partial_history:
        _check_history(logs, rows, episodes.lengths)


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
@one_thread()
def _choose(
    agent: Agent, now: Setting, room: Mapping[int, int], explore: float, rng: np.random.Generator
) -> dict[str, list[Any]]:
    if room:
        liked = agent.preferences(now.state, now.allowed)
        everything = np.ones((len(now.state), agent.spec.actions.size), bool)
        worth, prices = liked.scores, np.zeros(everything.shape[1])
        if agent.advantages:
            worth, prices = (
                agent.advantages.worth(now.state).numpy(),
                agent.advantages.prices.numpy(),
            )
        allowed = narrowed(now.allowed, everything)
        choice, available = ration(liked, allowed, worth, prices, room, explore, rng)
        now = now._replace(available=available)
    else:
        choice = agent.choose(now.state, now.allowed, now.candidates, rng, explore)
    advantages, runners_up, reasons = advise(agent, now, choice.action)
    rounded = [float(f"{each:.4g}") for each in advantages]
    others = [str(x) if isinstance(x, dict | np.ndarray) else x for x in runners_up]
    found = [*choice.propensity], rounded, others, reasons
    return {"action": [*map(agent.spec.actions.label, choice.action)]} | dict(
        zip(ADVICE, found, strict=True)
    )


@torch.inference_mode()
@one_thread()
def _setting(agent: Agent, episodes: Episodes, permitted: np.ndarray | None) -> Setting:
    """At each episode's closing position, which is the row to decide on."""
    states = torch.zeros(len(episodes), agent.memory.width)
    owner = episodes.spread(np.arange(len(episodes)))
    for at, state in agent.memory.replay(episodes):
        states[owner[at]] = state
    (legal, candidates), allowed = episodes.options(episodes.ends), agent.allowed(episodes)
    allowed = None if allowed is None else allowed[episodes.ends]
    allowed = allowed if permitted is None else narrowed(allowed, permitted)
    if allowed is not None and not (possible := allowed.any(1)).all():
        raise ReverieError(
            f"No action of the policy's is legal in episode {episodes.ids[possible.argmin()]}"
            + ", within its guardrails" * bool(agent.guard)
            + "."
        )
    return Setting(states, episodes.observation[episodes.ends], candidates, legal, allowed)


def _named(actions: list[Any]) -> list[tuple[str, Any]]:
    if isinstance(actions[0], dict):
        return [(name, [each[name] for each in actions]) for name in actions[0]]
    if not np.ndim(actions[0]):
        return [("action", actions)]
    parts = np.array(actions).T
    return [(f"action_{i}" if len(parts) > 1 else "action", x) for i, x in enumerate(parts)]


def _column(values: Any) -> pa.Array:
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # labels of several types, such as 0 and "call"
        return pa.array([None if each is None else str(each) for each in values])
    # By its digits, so that an amount of 1.1 is not written as 1.100000023841858.
    return column.cast(pa.string()).cast(pa.float64()) if column.type == pa.float32() else column
