"""A policy as a small decision tree over plain summaries (Bastani, Pu and Solar-Lezama 2018).

Trees are fitted to what the policy would do: in the logs, in episodes that it plays in the worlds,
and in those that an earlier tree plays. The worlds then choose among them. They were fitted on
training episodes, so the tree can be judged like any rule.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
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


class Distilled(NamedTuple):
    agent: Agent
    reliance: dict[str, float]
    """Each column's share of what the splits explain, largest first."""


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
) -> Distilled:
    """`ceilings` is the most that each outcome may rise over the logs'."""
    student = _Student.of(policy, training)
    logged = student.lessons(training, np.ones(len(training.reward)))
    if rollouts is None:
        return student.fit([logged], LEAVES[0], weighted=True)
    leaf_cost = LEAF_COST * abs(rollouts(policy).gains[0].mean())

    def merit(tree: Distilled) -> tuple[bool, float]:
        played = rollouts(tree.agent)
        gain, *outcomes = played.gains.mean(1)
        within = all(each <= most for each, most in zip(outcomes, ceilings, strict=True))
        return within, gain - played.charges[0] - leaf_cost * len(_leaves(tree.agent))

    def attempt(leaves: int, weighted: bool) -> tuple[tuple[bool, float], Distilled]:
        tree = student.fit(lessons, leaves, weighted)
        return merit(tree), tree

    lessons, player, tried = [logged], policy, []
    for _ in range(2):
        lessons.append(student.lessons(*_play(player, rollouts)))
        tried += side_by_side([partial(attempt, *each) for each in product(LEAVES, (True, False))])
        _, best = max(tried, key=lambda each: each[0])
        player = best.agent
    return best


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

    def fit(self, lessons: list[Lessons], leaves: int, weighted: bool) -> Distilled:
        states, wanted, weight, margins = map(np.concatenate, zip(*lessons, strict=True))
        entries, weight = self.entries, weight * margins**weighted
        if len(states) > (most := MOST_CELLS // states.shape[1] // wanted.shape[1] + FEWEST_ROWS):
            drawn = generator("lessons").choice(len(states), most, p=weight / weight.sum())
            states, wanted, weight = states[drawn], wanted[drawn], np.ones(most)
        states[:, [*echoes(states, entries), *self.memory.redundant]] = 0
        states = states.clip(*self.bounds)
        root = Grower(states, wanted, weight, entries, SMALLEST_LEAF).grow(leaves)
        actions, explained = self.policy.spec.actions, defaultdict[str, float](float)
        continuous = isinstance(actions, ContinuousActions)

        def pruned(node: Node) -> list[Leaf]:
            if not node.children or (
                not continuous and len({x.value.argmax() for x in node.leaves()}) == 1
            ):
                return [Leaf(conditions=node.path, outputs=node.value.tolist())]
            source = entries[node.children[0].path[-1].entry].source
            explained[source] += node.error - sum(child.error for child in node.children)
            return [leaf for child in node.children for leaf in pruned(child)]

        member = Member(0, TreeSettings(leaves=tuple(pruned(root))))
        own = self.policy.learner.setup.problem
        problem = Problem(
            self.memory.width, actions.size, masked=own.masked, guardrails=own.guardrails
        )
        learner = (Tree if continuous else DiscreteTree)(Setup(problem, [member]))
        largest = sorted(explained.items(), key=lambda each: -each[1])
        reliance = {name: part / sum(explained.values()) for name, part in largest}
        return Distilled(Agent(self.memory, None, learner), reliance)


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
