"""A policy as a small decision tree over plain summaries (Bastani, Pu and Solar-Lezama 2018).

Trees are fitted to what the policy would do: in the logs, in episodes that it plays in the worlds,
and in those that an earlier tree plays. The worlds then choose among them. They were fitted on
training episodes, so the tree can be judged like any rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from reverie.algos.learner import Member, Problem, Setup
from reverie.algos.tree import DiscreteTree, Leaf, Tree, TreeSettings
from reverie.dataset.episodes import Episodes
from reverie.dataset.privacy import fences
from reverie.dataset.spec import MANY_ACTIONS, ContinuousActions, Spec
from reverie.evaluation.actions import spelled
from reverie.evaluation.small_trees import Grower, Node, in_words, sentence, with_counts
from reverie.memory.summaries import Entry, SummaryMemory
from reverie.nets.cores import side_by_side
from reverie.ope.rollouts import ModelRollouts, acting_in
from reverie.policy.agent import Agent
from reverie.runtime.seeding import generator
from reverie.simulator.rollouts import draw_starts, unfold

LEAVES, STEPS = (8, 4), 30_000
SMALLEST_LEAF = 0.005
MOST_CELLS, FEWEST_ROWS = 20_000_000, 5000
"""A tree's time goes as rows × entries × actions. Past that, it learns from a draw of the rows."""
LEAF_COST = 0.01
"""The share of the policy's gain that one more leaf must earn."""


class Lessons(NamedTuple):
    states: np.ndarray
    wanted: np.ndarray
    """Each action's chance, or the continuous action within [-1, 1]."""
    weight: np.ndarray
    margins: np.ndarray
    """How much the policy prefers its choice, as far as its scores tell."""


def can_distil(spec: Spec) -> bool:
    actions = spec.actions
    return spec.image is None and actions.kind != "parametric" and actions.size <= MANY_ACTIONS


def distil(
    policy: Agent, training: Episodes, rollouts: ModelRollouts | None, ceilings: np.ndarray
) -> Agent:
    """`ceilings` is the most that each outcome may rise over the logs'."""
    student = _Student.of(policy, training)
    logged = student.lessons(training, np.ones(len(training.reward)))
    if rollouts is None:
        return student.fit([logged], weighted=True)[0]

    def play(player: Agent) -> Lessons:
        return student.lessons(*_play(player, rollouts))

    own, played = side_by_side([partial(rollouts, policy), partial(play, policy)])
    leaf_cost = LEAF_COST * abs(own.gains[0].mean())

    def merit(tree: Agent) -> tuple[bool, float]:
        found = rollouts(tree)
        gain, *outcomes = found.gains.mean(1)
        within = all(each <= most for each, most in zip(outcomes, ceilings, strict=True))
        return within, gain - found.charges[0] - leaf_cost * len(_leaves(tree))

    def attempt(lessons: list[Lessons], weighted: bool) -> list[tuple[tuple[bool, float], Agent]]:
        return [(merit(tree), tree) for tree in student.fit(lessons, weighted)]

    def attempts(*lessons: Lessons) -> list[tuple[tuple[bool, float], Agent]]:
        weighted, even = side_by_side([partial(attempt, [*lessons], x) for x in (True, False)])
        return weighted + even

    first = max(attempts(logged, played), key=itemgetter(0))
    return max(first, *attempts(logged, played, play(first[1])), key=itemgetter(0))[1]


@dataclass(frozen=True)
class _Student:
    policy: Agent
    memory: SummaryMemory
    entries: list[Entry]
    bounds: np.ndarray
    """[2, entries]. States are clipped to these, so that no threshold lies beside an outlier."""

    @classmethod
    def of(cls, policy: Agent, training: Episodes) -> Self:
        memory, steps = SummaryMemory(policy.memory.encoder), training.steps()
        states, episode = memory.embed(training)[steps].numpy(), training.episode_at(steps)
        bounds = [
            fences(values, episode) if entry.kind == "number" else (-np.inf, np.inf)
            for entry, values in zip(memory.entries, states.T, strict=True)
        ]
        entries = with_counts(memory.entries, states)
        return cls(policy, memory, entries, np.nan_to_num(np.array(bounds, np.float32).T))

    @torch.no_grad()
    def lessons(self, episodes: Episodes, weight: np.ndarray) -> Lessons:
        steps, actions = episodes.steps(), episodes.spec.actions
        wanted, margins = self.policy.decisions(episodes)[steps], np.ones(len(steps))
        if isinstance(actions, ContinuousActions):
            wanted = actions.to_unit(wanted)
        elif actions.size > 1:
            scores = np.sort(self.policy.prefer(self.policy.memory.embed(episodes)[steps]), 1)
            margins = scores[:, -1] - scores[:, -2] + 1e-9
        states = self.memory.embed(episodes)[steps].numpy()
        return Lessons(states, wanted, weight[steps] / weight[steps].sum(), margins)

    def fit(self, lessons: list[Lessons], weighted: bool) -> list[Agent]:
        """A tree of each size, the largest first."""
        states, wanted, weight, margins = map(np.concatenate, zip(*lessons, strict=True))
        entries, weight = self.entries, weight * margins**weighted
        if len(states) > (most := MOST_CELLS // states.shape[1] // wanted.shape[1] + FEWEST_ROWS):
            drawn = generator("lessons").choice(len(states), most, p=weight / weight.sum())
            states, wanted, weight = states[drawn], wanted[drawn], np.ones(most)
        states[:, [*echoes(states, entries), *self.memory.redundant]] = 0
        states = states.clip(*self.bounds)
        root = Grower(states, wanted, weight, entries, SMALLEST_LEAF).grow(max(LEAVES))
        distinct = {str(x): x for x in (self._pruned(root.cut_to(size)) for size in LEAVES)}
        return [*map(self._agent, distinct.values())]

    def _pruned(self, node: Node) -> list[Leaf]:
        """Without the splits that change no choice."""
        continuous = isinstance(self.policy.spec.actions, ContinuousActions)
        if node.children and (continuous or len({x.value.argmax() for x in node.leaves()}) > 1):
            return [leaf for child in node.children for leaf in self._pruned(child)]
        return [Leaf(conditions=node.path, outputs=node.value.tolist())]

    def _agent(self, leaves: list[Leaf]) -> Agent:
        actions, own = self.policy.spec.actions, self.policy.learner.setup.problem
        problem = Problem(
            self.memory.width, actions.size, masked=own.masked, guardrails=own.guardrails
        )
        kind = Tree if isinstance(actions, ContinuousActions) else DiscreteTree
        member = Member(0, TreeSettings(leaves=tuple(leaves)))
        return Agent(self.memory, None, kind(Setup(problem, [member])))


def echoes(states: np.ndarray, entries: list[Entry]) -> Iterator[int]:
    """Entries that are their feature under a longer name, as the mean of a constant or a clock."""
    plain: dict[str, int] = {}
    for index, entry in enumerate(entries):
        first = plain.setdefault(entry.source, index)
        pair = states[:, [first, index]].T
        if first < index and np.ptp(pair, 1).all() and np.corrcoef(pair)[0, 1] > 1 - 1e-6:
            yield index


@torch.no_grad()
def _play(actor: Agent, rollouts: ModelRollouts) -> tuple[Episodes, np.ndarray]:
    """Imagined episodes of one length, and the chance that each position is reached, discounted."""
    worlds, steps = rollouts.worlds, rollouts.horizon
    starts = draw_starts(worlds, max(4, STEPS // steps // len(worlds)), rollouts.seed + 1)
    act = acting_in(worlds, actor, starts.shape[:2], rollouts.seed + 1)
    played = [
        (
            worlds.observation(belief.row),
            belief.legal,
            action,
            worlds.earned(then.row)[..., 0, 0],
            then.end,
            then.gap,
        )
        for belief, action, then in islice(
            unfold(worlds, starts, act, rollouts.seed + 1), steps + 1
        )
    ]
    observation, legal, action, reward, end, gap = (
        torch.stack(each, 2).flatten(0, 2).numpy(force=True) for each in zip(*played, strict=True)
    )
    lanes, actions = starts.shape[:2].numel(), worlds.spec.actions
    episodes = Episodes(
        spec=worlds.spec,
        ids=np.arange(lanes),
        lengths=np.full(lanes, steps),
        terminated=np.zeros(lanes, bool),
        final_known=np.ones(lanes, bool),
        observation=observation,
        action=actions.from_unit(action) if isinstance(actions, ContinuousActions) else action,
        reward=np.nan_to_num(reward).astype(float),
        legal=legal if worlds.code.masked else None,
        gap=gap,
    )
    going, aim = 1 - np.roll(end, 1), rollouts.aim
    going[episodes.starts] = 1
    return episodes, going.reshape(lanes, -1).cumprod(1).ravel() * aim.worth(aim.elapsed(episodes))


def describe(tree: Agent, episodes: Episodes) -> Iterator[dict[str, Any]]:
    """Each leaf in the words of these episodes' spec, with its share of their steps."""
    memory, learner, actions = tree.memory, tree.learner, episodes.spec.actions
    assert isinstance(memory, SummaryMemory) and isinstance(learner, DiscreteTree)
    states = memory.embed(episodes)[episodes.steps()]
    shares, longest = learner.reached(states).mean(0).tolist(), episodes.lengths.max()
    entries = with_counts(memory.entries_as(episodes.spec), states.numpy())
    for leaf, share in zip(_leaves(tree), shares, strict=True):
        path = in_words(leaf.conditions, entries, longest)
        outputs = np.array(leaf.outputs)
        action = (
            actions.from_unit(outputs)
            if isinstance(actions, ContinuousActions)
            else outputs.argmax()
        )
        yield {
            "when": sentence(path),
            "path": path,
            "do": spelled(actions, action),
            "share": share,
        }


def _leaves(tree: Agent) -> tuple[Leaf, ...]:
    assert isinstance(tree.learner, DiscreteTree)
    return tree.learner.settings.leaves
