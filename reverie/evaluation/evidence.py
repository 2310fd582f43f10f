"""The logged episodes that estimates are made from, and how an agent sees them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from reverie.agent import Agent
from reverie.dataset.columns import CHUNK_ROWS, in_chunks
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import DiscreteActions, Feature, Spec
from reverie.imitator.forest import Forest
from reverie.memory.memories import Memory
from reverie.runtime.errors import ReverieError

FOREST_ROWS, CHUNK_NUMBERS = 2048, 2**23


@dataclass(frozen=True, eq=False)
class Evidence:
    """Episodes, with the states of one memory and the probabilities of one imitator."""

    episodes: Episodes
    memory: Memory
    imitator: Forest | None

    @cached_property
    @torch.no_grad()
    def states(self) -> Tensor:
        """Condensed, if they are images."""
        return torch.cat(
            [self.memory.condense(self.memory.embed(chunk)) for chunk in self._chunks()]
        )

    @cached_property
    def imitated(self) -> np.ndarray | None:
        imitator, states = self.imitator, self.states.numpy()
        if imitator is None:
            return None

        def probabilities(rows: slice) -> np.ndarray:
            return imitator.probabilities(states[rows], *self.episodes.options(rows))

        return in_chunks(probabilities, len(states), FOREST_ROWS)

    def decisions(self, agent: Agent) -> np.ndarray:
        """What a one-member agent would do at each position: probabilities, or the action."""
        actions = agent.spec.actions

        def decide(states: Tensor, episodes: Episodes) -> np.ndarray:
            if actions.kind == "continuous":
                return actions.from_unit(agent.prefer(states))
            return agent.probabilities(states, episodes.legal, episodes.candidates, self.imitated)

        if self.memory.image is None:
            return decide(self.states, self.episodes)
        return np.concatenate([decide(self.memory.embed(each), each) for each in self._chunks()])

    def _chunks(self) -> Iterator[Episodes]:
        return self.episodes.chunks(min(CHUNK_ROWS, CHUNK_NUMBERS // self.memory.width + 1))


def foreign_decisions(agent: Agent, episodes: Episodes) -> tuple[Tensor, np.ndarray]:
    """The states and decisions of an agent that was trained on other data, in these logs' terms."""
    ours, theirs = episodes.spec.actions, agent.spec.actions
    fixed = isinstance(ours, DiscreteActions) and isinstance(theirs, DiscreteActions)
    if ours.kind != theirs.kind or (ours.kind == "continuous" and ours.size != theirs.size):
        raise ReverieError("evaluate.baseline acts in another action space than these logs do.")
    seen = replace(episodes, spec=agent.spec, observation=_recoded(episodes, agent.spec))
    if not fixed:
        evidence = Evidence(seen, agent.memory, agent.imitator)
        return evidence.states, evidence.decisions(agent)
    assert isinstance(ours, DiscreteActions) and isinstance(theirs, DiscreteActions)
    if set(ours.labels) != set(theirs.labels):
        raise ReverieError(
            f"evaluate.baseline has the actions {list(theirs.labels)}, and these logs have "
            f"{list(ours.labels)}. They must be the same."
        )
    place = np.array([theirs.index(label) for label in ours.labels])
    legal = None if episodes.legal is None else episodes.legal[:, place.argsort()]
    seen = replace(seen, action=place[episodes.action], legal=legal)
    evidence = Evidence(seen, agent.memory, agent.imitator)
    return evidence.states, evidence.decisions(agent)[:, place]


def _recoded(episodes: Episodes, spec: Spec) -> np.ndarray:
    """The observations under another spec: its features, by name, with its level codes."""
    if spec.image or episodes.spec.image:
        if spec.image != episodes.spec.image:
            raise ReverieError(
                "evaluate.baseline sees images of another shape than these logs hold."
            )
        return episodes.observation
    ours = {feature.name: (index, feature) for index, feature in enumerate(episodes.spec.features)}

    def column(wanted: Feature) -> np.ndarray:
        if wanted.name not in ours:
            raise ReverieError(
                f"evaluate.baseline needs the feature {wanted.name}, which these logs lack."
            )
        index, own = ours[wanted.name]
        values = episodes.observation[:, index]
        if (own.kind == "categorical") != (wanted.kind == "categorical"):
            raise ReverieError(
                f"evaluate.baseline takes {wanted.name} as {wanted.kind}, not {own.kind}."
            )
        if own.kind != "categorical":
            return values
        codes = {level: code for code, level in enumerate(wanted.levels)}
        table = np.array(
            [codes.get(level, len(codes)) for level in own.levels] + [len(codes), np.nan]
        )
        return table[np.nan_to_num(values, nan=-1).astype(int)]

    columns = [column(feature) for feature in spec.features]
    return np.array(columns, np.float32).reshape(len(columns), len(episodes.reward)).T.copy()
