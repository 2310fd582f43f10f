"""Fitting the worlds to some episodes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import MANY_ACTIONS
from reverie.nets.device import CPU
from reverie.runtime.deadline import share_of_time
from reverie.runtime.progress import progress
from reverie.runtime.seeding import derive, generator
from reverie.simulator.behaviour import ActionCode, Cloning, logged_actions, replay, traces_of
from reverie.simulator.bystanders import find_bystanders
from reverie.simulator.columns import Targets
from reverie.simulator.descent import LANES, SEQUENCE, Bag, Fitted, Lesson, Task, descend
from reverie.simulator.describing import Description, remainders
from reverie.simulator.facts import measure_facts, variation
from reverie.simulator.legality import Legality
from reverie.simulator.recurrent import Recurrent
from reverie.simulator.rows import Layout, Rows
from reverie.simulator.stakes import Stakes
from reverie.simulator.support import Support
from reverie.simulator.tasks import Drawing, Inputs, Paying, emphasis_on_rare
from reverie.simulator.worlds import Facts, Worlds, point

SHARD_STEPS, SHARD_NUMBERS = 200_000, 40_000_000
"""Larger logs are read a shard at a time. With 32 features, a process then needs under 2 GB."""
MOST_FEATURES = 500
"""Past this, a shard holds too few steps to describe the columns by."""
USUAL_STEPS = 100_000
"""Past this, the updates grow as the root of the number of steps."""
SMALL_STEPS, SHORT_EPISODE, LEAST_THRIFT = 15_000, 100, 1 / 3
MOST_PASSES, MOST_CAUTION = 200, 4.0
SPARE = 0.12
"""The share of the episodes that a network stops early on, unless it has a bootstrap."""


def can_simulate(episodes: Episodes) -> bool:
    """Images, lists of candidates, and many hundreds of actions or features are not imagined."""
    spec = episodes.spec
    narrow = spec.actions.size <= MANY_ACTIONS and len(spec.features) <= MOST_FEATURES
    return narrow and spec.image is None and episodes.candidates is None


def effort(steps: int) -> float:
    """How many times the usual updates so many steps get."""
    return max(1.0, steps / USUAL_STEPS) ** 0.5


def thrift(logs: Episodes) -> float:
    """The share of the usual work that small logs get, since their data limit the answer.

    Long episodes take long to learn, however few they are.
    """
    size = max(logs.transitions / SMALL_STEPS, logs.transitions / len(logs) / SHORT_EPISODE)
    return min(1.0, max(LEAST_THRIFT, size))


def caution(steps: int) -> float:
    """How many times the usual weight decay a bootstrap of so many steps gets.

    It repeats some episodes and leaves out a third, so on small logs it soon overfits, and then
    wanders off over a long episode. On large logs more decay would only hide a bias.
    """
    return min(MOST_CAUTION, max(1.0, USUAL_STEPS / steps) ** 0.5)


def most_steps(steps: int, updates: int) -> int:
    """How many of so many steps a world has the time to read."""
    return round(updates * effort(steps)) * LANES * SEQUENCE


@torch.no_grad()
def fit_worlds(
    episodes: Episodes,
    count: int,
    updates: int,
    seed: int,
    label: str = "worlds",
    emphasis: np.ndarray | None = None,
    bootstrap: bool = False,
    device: torch.device = CPU,
) -> Worlds:
    """`emphasis` is how many times each episode counts. Worlds that each get a `bootstrap` of the
    episodes, or of their clusters, differ by their sampling error, and are a little less right."""
    updates, rng = _useful(updates, episodes), generator(seed, "worlds")
    emphasis = np.ones(len(episodes), int) if emphasis is None else emphasis
    if episodes.weight is not None:
        episodes, emphasis = _unweighted(episodes), emphasis.repeat(episodes.copies())
    units = episodes.units.max() + 1
    draws = generator(seed, "bootstrap").integers(units, size=(count * bootstrap, units))
    resampled = [np.bincount(each, minlength=units)[episodes.units] for each in draws]
    groups = _shards(episodes, rng)
    sample = episodes.take(groups[0])
    known = _Known.of(sample, rng, device)

    def shard(number: int, own: Episodes) -> _Shard:
        dice, members = generator(seed, "shard", number), groups[number]
        if bootstrap:
            drawn = (np.arange(len(own)).repeat(each[members]) for each in resampled)
            return _Shard(own, known, [Bag.of(each, len(own)) for each in drawn], dice)
        return _Shard(own, known, [_most(own, emphasis[members], dice) for _ in range(count)], dice)

    opening, decay = shard(0, sample), caution(episodes.transitions) if bootstrap else 1.0

    def lesson(number: int, make: Callable[[_Shard], Lesson]) -> Lesson:
        return make(shard(number, episodes.take(groups[number])) if number else opening)

    with progress(label, 100) as advance:

        def fit(make: Callable[[_Shard], Lesson], share: float, start: int, span: int) -> Fitted:
            """With a share of the updates. `start` and `span` are in hundredths of the work."""
            lessons = [partial(lesson, number, make) for number in range(len(groups))]
            work = share * updates, effort(episodes.transitions), derive(seed, "network", start)
            with share_of_time(span / (105 - start)):
                return descend(lessons, *work, lambda done: advance(span * done), decay)

        behaviour = fit(_Shard.imitating, 1, 0, 10).network
        bystanders = opening.bystanders(behaviour)
        span = 60 if bystanders is None else 30
        rows, loss = fit(lambda shard: shard.drawing(behaviour), 1, 10, span)
        if bystanders is not None:
            plain = fit(lambda shard: shard.drawing(behaviour, bystanders), 1, 10, span)
            rows = plain.network.ignoring(bystanders) if plain.loss <= loss else rows
        payoffs = fit(lambda shard: shard.paying(behaviour, rows), 0.8, 70, 30).network
    if opening.unread.any():
        unread = nn.functional.pad(opening.unread, (0, rows.sizes.inputs - len(opening.unread)))
        rows, payoffs = rows.ignoring(unread), payoffs.ignoring(unread)
    return opening.assembled(behaviour, rows, payoffs, rng).to(CPU)


@torch.no_grad()
def imitating(worlds: Worlds, episodes: Episodes, updates: int, seed: int) -> Worlds:
    """The same worlds, with a model of the policy that logged these episodes."""
    rng, updates = generator(seed, "imitating"), _useful(updates, episodes)
    episodes = episodes if episodes.weight is None else _unweighted(episodes)
    episodes = episodes.take(_shards(episodes, rng)[0])
    rows = Rows.of(episodes, worlds.layout)
    task = Cloning.of(worlds.code, worlds.encoding.of_logs(rows), episodes, rng)
    lesson = Lesson(task, episodes, [_most(episodes, 1, rng)], torch.from_numpy(rows.first))
    fitted = descend([lambda: lesson], updates, 1, seed, lambda _: None)
    return replace(worlds, behaviour=fitted.network)


def _useful(updates: int, episodes: Episodes) -> int:
    return min(updates, math.ceil(MOST_PASSES * episodes.transitions / (LANES * SEQUENCE)))


def _unweighted(episodes: Episodes) -> Episodes:
    """The copies of one episode are a cluster, so that they count as one piece of evidence."""
    copies = np.arange(len(episodes)).repeat(episodes.copies())
    return replace(episodes, cluster=episodes.units, weight=None).take(copies)


def _most(episodes: Episodes, emphasis: np.ndarray | int, rng: np.random.Generator) -> Bag:
    """All but a few of the episodes, with no cluster on both sides."""
    total = episodes.units.max() + 1
    place = rng.permutation(total).argsort()[episodes.units]
    most = place.argsort(kind="stable")[: (place < total - math.ceil(SPARE * (total - 1))).sum()]
    return Bag.of(most.repeat(np.broadcast_to(emphasis, len(episodes))[most]), len(episodes))


def _shards(episodes: Episodes, rng: np.random.Generator) -> list[np.ndarray]:
    width = sum(2 + len(feature.levels) for feature in episodes.spec.features)
    most = min(SHARD_STEPS, SHARD_NUMBERS // (width + 10 * episodes.spec.actions.size))
    count = min(math.ceil(episodes.transitions / most), len(episodes))
    return [np.sort(each) for each in np.array_split(rng.permutation(len(episodes)), count)]


@dataclass(frozen=True, eq=False)
class _Known:
    """What the first shard settles for all of them."""

    layout: Layout
    code: ActionCode
    described: Description
    stakes: Stakes
    facts: Facts

    @classmethod
    def of(cls, episodes: Episodes, rng: np.random.Generator, device: torch.device) -> "_Known":
        code, rows = ActionCode.fit(episodes), Rows.of(episodes)
        action = code.encode(logged_actions(episodes)).numpy()
        described = Description.of(episodes, action)
        left = remainders(described.audited, episodes, rows, action)
        stakes, facts = measure_facts(episodes, left, described.audited.exact, rng)
        encoding, audited, columns = described
        for each in (code, encoding, audited.books, audited.deadline, columns):
            each.to(device)
        return cls(rows.layout, code, described, stakes.to(device), facts.to(device))


class _Shard:
    """Some of the episodes, as each of the three networks is taught them."""

    def __init__(
        self, episodes: Episodes, known: _Known, bags: list[Bag], rng: np.random.Generator
    ) -> None:
        self.episodes, self.known, self.bags, self.rng = episodes, known, bags, rng
        self.rows, self.device = Rows.of(episodes, known.layout), known.facts.mean.device
        self.encoded = known.described.encoding.of_logs(self.rows)
        self.action = known.code.encode(logged_actions(episodes).to(self.device))
        self._inputs: Inputs | None = None

    def imitating(self) -> Lesson:
        return self._lesson(self._cloning, [_most(self.episodes, 1, self.rng)])

    def drawing(self, behaviour: Recurrent, ignored: Tensor | None = None) -> Lesson:
        inputs, known, features = self.inputs(behaviour), self.known, self.known.layout.features
        even = torch.ones_like(self.action[:, 0])
        emphasis = even if known.code.continuous else emphasis_on_rare(*inputs.read)
        if ignored is not None:
            inputs = replace(inputs, table=inputs.table * ~ignored)
        task = Drawing(inputs, known.described.columns, self._targets, features, emphasis)
        return self._lesson(task, self.bags)

    def bystanders(self, behaviour: Recurrent) -> Tensor | None:
        (encoding, audited, _), inputs = self.known.described, self.inputs(behaviour)
        derived, steps = audited.exact & ~audited.stepped, self.episodes.steps()
        if not derived[: self.known.layout.features].any():
            return None
        moved = np.r_[derived, False][encoding.shown().numpy(force=True)]
        moved = np.pad(moved, (0, inputs.table.shape[1] - len(moved)))
        targets = Targets._make(each[steps] for each in self._targets)
        age = self.episodes.step_numbers()[steps]
        found = find_bystanders(inputs.table[steps], targets, age, inputs.acted, moved)
        return None if found is None else self._tensor(found)

    def paying(self, behaviour: Recurrent, of_rows: Recurrent) -> Lesson:
        known, inputs = self.known, self.inputs(behaviour)
        hinted = replace(inputs, hints=of_rows.replay(lambda at: inputs(at)[0], self.episodes))
        left = self._tensor(self._remainders.values[:, known.layout.earned]).roll(-1, 0)
        rows, ended = (
            self._tensor(self.rows.values),
            self._tensor(self.episodes.terminals()).float(),
        )
        overdue = known.described.audited.deadline.chance(rows, self.action)
        task = Paying.of(hinted, left, known.stakes(rows)[:, :-1], ended, known.facts, overdue)
        return self._lesson(task, self.bags)

    def inputs(self, behaviour: Recurrent) -> Inputs:
        if self._inputs is None:
            expected = replay(behaviour, self._cloning, self.episodes).expected()[0]
            read = torch.cat([self.action, expected], 1)
            encoded = self.encoded.masked_fill(self.unread, 0)
            self._inputs = Inputs.of(encoded, read, self.episodes, self.known.facts)
        return self._inputs

    def assembled(
        self, behaviour: Recurrent, rows: Recurrent, payoffs: Recurrent, rng: np.random.Generator
    ) -> Worlds:
        known, episodes, inputs = self.known, self.episodes, self.inputs(behaviour)
        (encoding, audited, columns), steps = known.described, episodes.steps()
        traces = traces_of(self.action, episodes, known.facts.rates)
        points = point(encoding, known.code, self.encoded, self.action, traces)
        support = Support.fit(points.cpu()[steps], episodes.episode_at(steps), rng)
        known.facts.variation = variation(*(each.cpu()[steps] for each in inputs.read))
        legality = Legality.unknown()
        if episodes.legal is not None:
            legality = Legality.fit(episodes.observation[steps], episodes.legal[steps])
        return Worlds(
            spec=episodes.spec,
            outcomes=tuple(episodes.outcomes),
            encoding=encoding,
            books=audited.books,
            deadline=audited.deadline,
            columns=columns,
            stakes=known.stakes,
            code=known.code,
            legality=legality,
            support=support,
            facts=known.facts,
            behaviour=behaviour,
            rows=rows,
            payoffs=payoffs,
        )

    @cached_property
    def unread(self) -> Tensor:
        """[encoded inputs]: a timeline's counts of past actions, which only the logging policy's
        model reads. With no chances beside them, they would stand in for what prompted them."""
        made = [each.made for each in self.episodes.spec.features]
        counts = [i for i, x in enumerate(made) if x and x.of_actions and x.how == "count"]
        return torch.isin(
            self.known.described.encoding.shown(), self._tensor(np.array(counts, int))
        )

    @cached_property
    def _cloning(self) -> Cloning:
        return Cloning.of(self.known.code, self.encoded, self.episodes, self.rng)

    @cached_property
    def _targets(self) -> Targets:
        return self.known.described.targets(self._remainders, self.encoded, self.rng)

    @cached_property
    def _remainders(self) -> Rows:
        action = self.action.numpy(force=True)
        return remainders(self.known.described.audited, self.episodes, self.rows, action)

    def _lesson(self, task: Task, bags: list[Bag]) -> Lesson:
        return Lesson(task, self.episodes, bags, self._tensor(self.rows.first))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)
