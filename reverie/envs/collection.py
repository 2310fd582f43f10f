"""Logs made by playing in a simulator."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
from gymnasium.vector import VectorEnv

from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.spec import Actions, ContinuousActions, Spec
from reverie.envs.adapter import EnvAdapter
from reverie.envs.rollout import Choice, Follower, Situation, Step, play
from reverie.envs.simulator import EnvParams, Simulator
from reverie.envs.spread import on_lanes
from reverie.runtime.progress import progress
from reverie.runtime.seeding import derive, generator

LANES = 16
STEPS_PER_LANE = 256

FollowerFactory = Callable[[int, np.random.Generator], Follower]
"""Given the number of lanes, and a random stream."""


def random_actor(actions: Actions, rng: np.random.Generator) -> Follower:
    """Uniform over the legal actions, or over the box."""

    def act(situation: Situation) -> Choice:
        shape = (len(situation.first), actions.size)
        if isinstance(actions, ContinuousActions):
            spans = np.subtract(actions.high, actions.low)
            density = np.full(shape[0], 1 / spans[spans > 0].prod())
            return Choice(actions.from_unit(rng.uniform(-1, 1, shape)), density)
        legal = np.ones(shape, bool) if situation.legal is None else situation.legal
        return Choice(np.where(legal, rng.random(shape), -1).argmax(1), 1 / legal.sum(1))

    return act


def could_have_made(view: EnvAdapter, logs: Episodes) -> bool:
    """Whether nearly all their first observations and rewards are such as random play sees."""
    ours, theirs = (
        np.c_[each.observation[each.starts], each.reward[each.starts]]
        for each in (collect(view, LANES * STEPS_PER_LANE, seed=0), logs)
    )
    return bool(((ours.min(0) <= theirs) & (theirs <= ours.max(0))).all(1).mean() > 0.8)


def collect(
    view: EnvAdapter, transitions: int, seed: int, make_actor: FollowerFactory | None = None
) -> Episodes:
    """Exactly this many transitions, at random by default. The last episode may be cut short."""

    def chunks() -> Iterator[Episodes]:
        wanted, source = transitions, _chunks(view, transitions, seed, make_actor)
        with closing(source), progress("collect", transitions) as advance:
            while wanted:
                yield (chunk := _first(next(source), wanted))
                advance(chunk.transitions)
                wanted -= chunk.transitions

    episodes = concatenate(chunks())
    return replace(episodes, ids=np.arange(len(episodes)))


def _chunks(
    view: EnvAdapter, transitions: int, seed: int, make_actor: FollowerFactory | None
) -> Generator[Episodes, None, None]:
    """In order, without end. Workers take a chunk each, or share its lanes if chunks are few."""
    simulator, cluster = view.simulator, view.simulator.cluster
    if cluster is not None and make_actor is None:
        many = transitions / (LANES * STEPS_PER_LANE) >= min(cluster.workers, LANES)
        if many or simulator.native:
            return cluster.map(partial(_chunk_afar, simulator.params, view.spec, seed), count())
    return (_chunk(view, seed, number, make_actor) for number in count())


def _chunk_afar(env: EnvParams, spec: Spec, seed: int, number: int) -> Episodes:
    return _chunk(EnvAdapter(Simulator(env), spec), seed, number, None)


def _chunk(
    view: EnvAdapter, seed: int, number: int, make_actor: FollowerFactory | None
) -> Episodes:
    """On new environments, so that nothing depends on which chunks a process played before."""

    def record(envs: VectorEnv) -> Episodes:
        seeds = [derive(seed, "collect", number, lane) for lane in range(LANES)]
        rng = generator(seed, "collect", number)
        actor = make_actor(LANES, rng) if make_actor else random_actor(view.spec.actions, rng)
        return _record(play(envs, view, actor, seeds), view.spec)

    return on_lanes(view.simulator, LANES, record)


def _record(stream: Iterator[Step], spec: Spec) -> Episodes:
    """Play until every lane has its share of steps and has finished the episode that it was in."""
    steps, kept = [], []
    playing = np.ones(LANES, bool)
    while playing.any():
        steps.append(step := next(stream))
        kept.append(playing)
        if len(steps) > STEPS_PER_LANE:
            playing = playing & ~step.closing
    return as_episodes(steps, np.stack(kept, axis=1), spec)


def as_episodes(steps: list[Step], keep: np.ndarray, spec: Spec) -> Episodes:
    """The whole episodes that `keep` [lanes, steps] marks, lane by lane."""

    def column(read: Callable[[Step], np.ndarray | None]) -> np.ndarray:
        return np.stack([np.asarray(read(step)) for step in steps], axis=1)[keep]

    ends = np.flatnonzero(column(lambda step: step.closing))
    action = column(lambda step: step.choice.action)
    propensity = column(lambda step: step.choice.propensity).astype(np.float32)
    action[ends] = propensity[ends] = 0
    sample = steps[0].situation
    return Episodes(
        spec=spec,
        ids=np.arange(len(ends)),
        lengths=np.diff(ends, prepend=-1) - 1,
        terminated=column(lambda step: step.terminated)[ends - 1],
        final_known=np.ones(len(ends), bool),
        observation=column(lambda step: step.situation.observation),
        action=action,
        reward=column(lambda step: step.reward),
        propensity=propensity,
        legal=None if sample.legal is None else column(lambda step: step.situation.legal),
        candidates=None
        if sample.candidates is None
        else column(lambda step: step.situation.candidates),
    )


def _first(episodes: Episodes, transitions: int) -> Episodes:
    """At most this many transitions. The episode that is cut counts as truncated."""
    totals = np.cumsum(episodes.lengths)
    if totals[-1] <= transitions:
        return episodes
    last = np.searchsorted(totals, transitions)
    whole = episodes.take(np.arange(last + 1))
    excess = totals[last] - transitions
    whole.lengths[last] -= excess
    whole.terminated[last] &= excess == 0
    cut = replace(whole).take(np.arange(last + 1))
    for column in (cut.action, cut.reward, cut.propensity):
        np.asarray(column)[-1] = 0
    return cut
