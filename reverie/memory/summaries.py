"""A memory that people can read: the features, and plain summaries of the episode so far."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions, DiscreteActions, Spec
from reverie.memory.encoder import Encoder, bounded
from reverie.memory.memories import Memory

FEW_ACTIONS = 12
NEVER = 999.0
"""The steps since an action that has not been taken yet."""


class Entry(NamedTuple):
    """What one entry of the state means: `offset + scale × entry`, in the user's units."""

    name: str
    source: str
    """The column that it is made from."""
    kind: Literal["number", "count", "flag"] = "number"
    offset: float = 0.0
    scale: float = 1.0
    optional: bool = False
    """Whether it may be missing, which counts as the entry 0."""
    since: str | None = None
    """The action since which it counts the steps, or else holds `NEVER`."""


class SummaryMemory(Memory):
    """Its carry is `[steps so far, the last numbers, running sums, steps since each action]`."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        actions, numbers = encoder.spec.actions, encoder.numbers
        few = isinstance(actions, DiscreteActions) and actions.size <= FEW_ACTIONS
        self._counted = actions.size * few
        self._carried = [1, numbers, numbers, 1, self._counted, self._counted]
        self.numbers, self.carry_width = numbers, sum(self._carried)
        self.entries = self.entries_as(encoder.spec)
        self.width = len(self.entries)

    @property
    def redundant(self) -> list[int]:
        """The summaries of what a timeline has summarised already."""
        made = {each.name: each for each in self.encoder.spec.features if each.made}
        own = {each.spoken for each in made.values()}
        return [
            place
            for place, entry in enumerate(self.entries)
            if made and entry.kind != "flag" and entry.name not in own
        ]

    def entries_as(self, spec: Spec) -> list[Entry]:
        """In the words of a spec that names the same levels and actions in its own way."""
        return _entries(self.encoder, spec, self._counted > 0)

    def embed(self, episodes: Episodes) -> Tensor:
        return self.embed_by_steps(episodes)

    def step(
        self, carry: Tensor, observation: Tensor, action: Tensor, reward: Tensor
    ) -> tuple[Tensor, Tensor]:
        encoder = self.encoder
        age, before, total, earned, times, since = carry.split_with_sizes(self._carried, 1)
        started, numbers = age.sign(), bounded(encoder.standardise(observation))
        action, reward = action * started, reward[:, None] * started
        taken = action[:, : self._counted]
        total, earned, times = total + numbers, earned + reward, times + taken
        since = since * (1 - taken) + 1
        parts = [numbers, encoder.indicate(observation), (numbers - before) * started]
        parts += [total / (age + 1), age, times, since.where(times > 0, NEVER)]
        if isinstance(encoder.spec.actions, ContinuousActions):
            parts.append(action)
        if encoder.uses_reward:
            parts += [reward, earned / age.clamp(min=1)]
        return torch.cat(parts, 1), torch.cat([age + 1, numbers, total, earned, times, since], 1)


def _entries(encoder: Encoder, spec: Spec, counts_actions: bool) -> list[Entry]:
    """In the order of `SummaryMemory.step`."""
    features, actions = spec.features, spec.actions
    scaled = zip(
        (features[i] for i in encoder.numeric),
        encoder.mean.tolist(),
        encoder.scale.tolist(),
        strict=True,
    )
    numbers = [
        Entry(each.spoken, each.name, "number", mean + each.offset, scale, each.optional)
        for each, mean, scale in scaled
    ]
    entries = [*numbers]
    for index, code in zip(encoder.level_feature, encoder.level_code.int().tolist(), strict=True):
        feature = features[index]
        level = [*(feature.levels or ("no", "yes")), "another"][code]
        entries.append(Entry(f"{feature.spoken} is {level}", feature.name, "flag"))
    missing = (features[index] for index in encoder.missing_feature)
    entries += [Entry(f"{each.spoken} is missing", each.name, "flag") for each in missing]
    entries += [Entry(f"the change in {x.name}", x.source, scale=x.scale) for x in numbers]
    entries += [x._replace(name=f"the mean {x.name} so far", optional=False) for x in numbers]
    entries.append(Entry("the number of steps so far", "(step)", "count"))
    labels = actions.labels if isinstance(actions, DiscreteActions) and counts_actions else ()
    count = partial(Entry, source="(past actions)", kind="count")
    entries += [count(f"the number of times that {x} was chosen") for x in labels]
    entries += [count(f"the number of steps since {x} was chosen", since=str(x)) for x in labels]
    if isinstance(actions, ContinuousActions):
        scales = np.c_[encoder.action_mean, encoder.action_scale].tolist()
        for index, (mean, scale) in enumerate(scales):
            name = f"the last action[{index}]" if len(scales) > 1 else "the last action"
            entries.append(Entry(name, "(past actions)", "number", mean, scale))
    rewards = ("the last reward", "the mean reward so far") * encoder.uses_reward
    return entries + [Entry(name, "(past rewards)") for name in rewards]
