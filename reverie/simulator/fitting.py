"""Fitting the worlds to some episodes."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import MANY_ACTIONS
from reverie.runtime.deadline import share_of_time
from reverie.runtime.progress import progress
from reverie.runtime.seeding import derive, generator
from reverie.simulator.behaviour import ActionCode, Cloning, before, logged_actions, replay
from reverie.simulator.columns import Columns, Targets
from reverie.simulator.descent import LANES, SEQUENCE, Bag, descend
from reverie.simulator.describing import FEW_VALUES, Rows, describe, dithered, signals
from reverie.simulator.mixture import flag_loss
from reverie.simulator.recurrent import MEMORY, Recurrent, Sizes
from reverie.simulator.support import Support
from reverie.simulator.worlds import LEAST_VARIATION, NEVER, Facts, Worlds, as_read, clock, point

MOST_STEPS, MOST_NUMBERS = 400_000, 30_000_000
MOST_FEATURES = 500
"""Past this, the steps that fit in memory are too few for a world to be believed."""
USUAL_WEIGHTS = 12_000
"""A larger network gets fewer updates, so that time grows only as the root of its size."""
MOST_PASSES, MOST_STARTS = 200, 10_000
CLOCKED = 0.5
"""If this share of the episodes has one length, the worlds are told the time."""
SPARE = 0.15
"""The share of episodes on which the logging policy's model stops early."""


def can_simulate(episodes: Episodes) -> bool:
    """Images, lists of candidates, and many hundreds of actions or features are not imagined."""
    spec = episodes.spec
    narrow = spec.actions.size <= MANY_ACTIONS and len(spec.features) <= MOST_FEATURES
    return narrow and spec.image is None and episodes.candidates is None


def most_steps(episodes: Episodes, updates: int) -> int:
    """How many steps of these logs the worlds are fitted on: no more than they can read."""
    width = sum(2 + len(feature.levels) for feature in episodes.spec.features)
    width += 4 * episodes.spec.actions.size
    return min(MOST_STEPS, MOST_NUMBERS // width, updates * LANES * SEQUENCE)


@torch.no_grad()
def fit_worlds(
    episodes: Episodes,
    count: int,
    updates: int,
    seed: int,
    label: str = "worlds",
    emphasis: np.ndarray | None = None,
    kinds: int = 2,
    effort: float = 1.0,
) -> Worlds:
    """`emphasis` is each episode's chance in a bootstrap, if they are not to count alike."""
    updates = min(updates, math.ceil(MOST_PASSES * episodes.transitions / (LANES * SEQUENCE)))
    rng, total, rows = generator(seed, "worlds"), len(episodes), Rows.of(episodes)
    columns, code, facts = (
        describe(episodes, rows),
        ActionCode.fit(episodes),
        _facts(episodes, kinds, rng),
    )
    encoded, action = rows.encoded(columns), code.encode(logged_actions(episodes))
    with progress(label, 100) as advance:

        def fit(
            task: Cloning | _Rows | _Payoffs, bags: list[Bag], updates: int, span: tuple[int, int]
        ) -> Recurrent:
            """`span` is where it starts and ends, in hundredths of the work."""
            weights = sum(into * out for into, out in task.sizes.layers)
            wanted = math.ceil(updates * min(1, USUAL_WEIGHTS / weights) ** 0.5)
            key = derive(seed, type(task).__name__)
            first, last = span
            with share_of_time((last - first) / (105 - first)):
                return descend(
                    task, episodes, bags, wanted, key, lambda x: advance((last - first) * x), effort
                )

        cloning = Cloning.of(code, encoded, episodes, rng)
        most = rng.permutation(total)[: total - int(np.ceil(SPARE * (total - 1)))]
        behaviour = fit(cloning, [Bag.of(most, total)], math.ceil(updates * 2 / 3), (0, 10))
        expected = replay(behaviour, cloning, episodes).expected()
        inputs = _Inputs.of(
            encoded, as_read(action.expand(kinds, -1, -1), expected, kinds), episodes, facts
        )
        following = dithered(columns, rows.values, rng), torch.from_numpy(rows.known)
        targets = columns.targets(encoded, *(each.roll(-1, 0) for each in following))
        bags = [Bag.of(rng.choice(total, total, p=emphasis), total) for _ in range(count)]
        of_rows = fit(
            _Rows(inputs, columns, targets, len(episodes.spec.features)), bags, updates, (10, 65)
        )
        hinted = replace(inputs, hints=of_rows.replay(lambda at: inputs(at)[0], episodes))
        payoffs = fit(_Payoffs.of(hinted, episodes, facts), bags, updates, (65, 100))
    steps = episodes.steps()
    points, owner = point(columns, code, encoded, action), episodes.spread(np.arange(total))
    support = Support.fit(points[steps], owner[steps], rng)
    variation = _variation(action[steps], expected[0, steps])
    parts = columns, code, support, facts, variation, behaviour, of_rows, payoffs
    return Worlds(episodes.spec, tuple(episodes.outcomes), *parts)


@dataclass(frozen=True, eq=False)
class _Inputs:
    table: Tensor  # [kinds of world, positions]: the token, then the action and the time
    token: int
    hints: Tensor | None = None  # [worlds, positions, ...]: more for the head to read

    @classmethod
    def of(cls, encoded: Tensor, read: Tensor, episodes: Episodes, facts: Facts) -> "_Inputs":
        timing = clock(torch.from_numpy(episodes.step_numbers()), int(facts.clock))
        kinds = [torch.cat([encoded, before(each, episodes), each, timing], 1) for each in read]
        return cls(torch.stack(kinds), encoded.shape[1] + read.shape[-1])

    def sizes(self, outputs: int) -> Sizes:
        return Sizes(self.token, self.table.shape[-1] + MEMORY * (self.hints is not None), outputs)

    def __call__(self, at: Tensor) -> tuple[Tensor, Tensor]:
        world, positions = torch.arange(len(at)).view(-1, *[1] * (at.ndim - 1)), self.table.shape[1]
        inputs = torch.embedding(self.table.flatten(0, 1), at + world % len(self.table) * positions)
        if self.hints is not None:
            hints = torch.embedding(self.hints.flatten(0, 1), at + world * positions)
            inputs = torch.cat([inputs, hints], -1)
        return inputs[..., : self.token], inputs


@dataclass(frozen=True, eq=False)
class _Rows:
    inputs: _Inputs
    columns: Columns
    targets: Targets
    features: int

    @property
    def sizes(self) -> Sizes:
        return self.inputs.sizes(self.columns.outputs)

    def loss(self, outputs: Tensor, at: Tensor) -> Tensor:
        return self.columns.loss(
            outputs, Targets._make(each[at] for each in self.targets), self.features
        )


@dataclass(frozen=True, eq=False)
class _Payoffs:
    """Squared error, which finds a mean however heavy the tail around it."""

    inputs: _Inputs
    signals: Tensor  # [positions, 2 × signals], standardised
    counted: Tensor  # the same: whether the episode went on, and whether it ended
    ended: Tensor
    end_odds: Tensor

    @classmethod
    def of(cls, inputs: _Inputs, episodes: Episodes, facts: Facts) -> "_Payoffs":
        ended = torch.from_numpy(episodes.terminals())
        standard = (torch.from_numpy(signals(episodes))[:, None] - facts.mean) / facts.scale
        counted = torch.stack([~ended, ended], 1)[..., None].expand_as(standard)
        flat = standard.flatten(1).float(), counted.flatten(1).float()
        return cls(inputs, *flat, ended.float(), facts.end_odds)

    @property
    def sizes(self) -> Sizes:
        return self.inputs.sizes(1 + self.signals.shape[1])._replace(smooth=True)

    def loss(self, outputs: Tensor, at: Tensor) -> Tensor:
        error = (outputs[..., 1:] - self.signals[at]) * self.counted[at]
        surprise = flag_loss(outputs[..., 0] + self.end_odds, self.ended[at])
        return error.square().sum(-1) / 2 + surprise


def _variation(action: Tensor, expected: Tensor) -> Tensor:
    """Steps that only hold the last action are left out, unless that is the usual one.

    A price that seldom changes may have been tried at many levels; a controller at rest has not.
    """
    usual = (action - action.median(0).values).abs().amax(1) < LEAST_VARIATION
    counted = usual | (action != action.roll(1, 0)).any(1)
    return (action - expected)[counted].abs().amax(1).quantile(0.75)


def _facts(episodes: Episodes, kinds: int, rng: np.random.Generator) -> Facts:
    steps, lengths = episodes.steps(), episodes.lengths
    earned, ended = signals(episodes)[steps], episodes.terminals()[steps]
    cases = [earned[case] if case.any() else earned for case in (~ended, ended)]
    low, high = np.array([[each.min(0), each.max(0)] for each in cases]).swapaxes(0, 1)
    scale = np.array([each.std(0) for each in cases])
    longest = int(lengths.max())
    ends_early = (episodes.terminated & (lengths < longest)).any()
    # A cost can grow past the logged worst, unless the logs show that it takes few values.
    room = np.array([[len(np.unique(c)) > FEW_VALUES for c in each.T] for each in cases]) * (
        high - low
    )
    odds = np.log((ended.sum() + 0.1) / ((~ended).sum() + 0.1)) if ended.any() else NEVER
    floats = {
        "starts": episodes.observation[rng.permutation(episodes.starts)[:MOST_STARTS]],
        "mean": np.array([each.mean(0) for each in cases]),
        "scale": np.maximum(scale, 0.1 * earned.std(0) + 1e-12),
        "low": low - room,
        "high": high + room,
        "end_odds": odds,
        "novelty_cost": np.hypot(earned.std(0), ends_early * earned.mean(0)),
    }
    return Facts(
        kinds=torch.tensor(kinds),
        limit=torch.tensor(max(episodes.spec.horizon or 0, longest)),
        clock=torch.tensor(longest * int((lengths == longest).mean() > CLOCKED)),
        **{name: torch.tensor(value, dtype=torch.float32) for name, value in floats.items()},
    )
