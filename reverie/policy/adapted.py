"""An agent that was trained on other logs, as an actor in the terms of these."""

from dataclasses import dataclass, replace

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.originals import Originals, Values, remedy
from reverie.dataset.spec import Actions, DiscreteActions, Spec, position
from reverie.dataset.values import DIGEST
from reverie.envs.rollout import Choice, Follower, Situation
from reverie.policy.agent import Agent
from reverie.policy.provenance import Provenance
from reverie.runtime.errors import ReverieError

MOST_UNIMAGINED = 0.02
"""The share of its decisions that may turn on values which the learned simulator does not draw."""


@dataclass(frozen=True, eq=False)
class Adapted:
    """Features match by name, and levels and actions by their labels."""

    agent: Agent
    spec: Spec
    name: str = "The policy"
    """What to call it in an error."""

    def __post_init__(self) -> None:
        ours, theirs = self.spec.actions, self.agent.spec.actions
        if _shape(ours) != _shape(theirs):
            raise ReverieError(f"{self.name} acts in another action space than these logs do.")
        if self.spec.image != self.agent.spec.image:
            raise ReverieError(f"{self.name} sees images of another shape than these logs hold.")
        self._places()
        own = {feature.name: feature for feature in self.spec.features}
        for wanted in self.agent.spec.features:
            setting = "categorical" if wanted.kind == "categorical" else "numeric"
            if (given := own.get(wanted.name)) is None:
                raise ReverieError(
                    f"{self.name} needs the feature {wanted.name}, which these logs lack. If they "
                    f"have that column, list it in logs.{setting} and among the observation."
                )
            if (given.kind == "categorical") != (wanted.kind == "categorical"):
                raise ReverieError(
                    f"{self.name} takes {wanted.name} as {wanted.kind}, not {given.kind}. List it "
                    f"in logs.{setting}."
                )

    @property
    def sample_share(self) -> float:
        return self.agent.sample_share

    def follow(self, lanes: int, rng: np.random.Generator) -> Follower:
        follower, places = self.agent.follow(lanes, rng), self._places()

        def act(now: Situation) -> Choice:
            now = now._replace(observation=self._recode(now.observation))
            if places is None:
                return follower(now)
            ours = places.argsort()
            choice = follower(now._replace(legal=None if now.legal is None else now.legal[:, ours]))
            return choice._replace(action=ours[choice.action])

        return act

    def decisions(self, episodes: Episodes) -> np.ndarray:
        guard, unit = self.agent.guard, episodes.reading.get("time_unit")
        if guard and guard.width and episodes.reading and guard.unit != unit:
            raise ReverieError(
                f"{self.name} has guardrails that count {guard.unit or 'step'}s, and these logs "
                f"count {unit or 'step'}s. Set logs.time_unit to {guard.unit or 'null'}."
            )
        seen = self.seen(episodes)
        decided = self._decided(episodes, seen)
        if episodes.originals and episodes.lengths.max() > 1:
            self._check_imaginable(episodes, seen, decided)
        return decided

    def seen(self, episodes: Episodes) -> np.ndarray:
        """The observation at each position, as the agent would have read it from the raw row."""
        if self.spec.features == self.agent.spec.features:
            return episodes.observation
        own = Originals.of(episodes).logged(episodes, episodes.originals)
        return self._stored(episodes.observation, own)

    def has_seen(self, episodes: Episodes, provenance: Provenance | None) -> np.ndarray | None:
        """Whether the agent learnt from each of these episodes. None if that cannot be known."""
        if provenance is None:
            return None
        places, observation = self._places(), self.seen(episodes)
        action = episodes.action if places is None else places[episodes.action]
        return provenance.has_seen(
            replace(episodes, spec=self.agent.spec, observation=observation, action=action)
        )

    def _decided(self, episodes: Episodes, observation: np.ndarray) -> np.ndarray:
        seen = replace(episodes, spec=self.agent.spec, observation=observation)
        if (places := self._places()) is None:
            return self.agent.decisions(seen)
        legal = None if episodes.legal is None else episodes.legal[:, places.argsort()]
        seen = replace(seen, action=places[episodes.action], legal=legal)
        return self.agent.decisions(seen)[:, places]

    def _check_imaginable(self, episodes: Episodes, seen: np.ndarray, decided: np.ndarray) -> None:
        """The agent may know levels that these logs pool, and that their worlds never show it."""
        imagined = self._recode(episodes.observation)
        if imagined is seen or not (lost := ~np.isclose(seen, imagined, equal_nan=True)).any():
            return
        change = abs(self._decided(episodes, imagined) - decided)[episodes.steps()]
        if (change > 0.1 * np.ptp(decided)).any(1).mean() > MOST_UNIMAGINED:
            name = self.agent.spec.features[lost.sum(0).argmax()].name
            feature = next(each for each in self.spec.features if each.name == name)
            raise ReverieError(
                f"{self.name} goes by values of {name} that a simulator of these logs would not "
                f"draw. {remedy(feature)}."
            )

    def _recode(self, observation: np.ndarray) -> np.ndarray:
        """These logs' observations as the agent knows them."""
        if self.spec.features == self.agent.spec.features:
            return observation
        return self._stored(observation, {})

    def _stored(self, observation: np.ndarray, values: dict[str, Values]) -> np.ndarray:
        places = {feature.name: place for place, feature in enumerate(self.spec.features)}
        stored = np.empty((len(observation), len(self.agent.spec.features)), np.float32)
        for index, wanted in enumerate(self.agent.spec.features):
            own, held = self.spec.features[places[wanted.name]], observation[:, places[wanted.name]]
            # An empty digest stands for the pooled level: it is known to no agent.
            labels = (*own.levels, DIGEST) if own.kind == "categorical" else None
            known = values.get(wanted.name) or Values(held.astype(float) + own.offset, labels)
            stored[:, index] = known.stored(wanted, self.spec.decimal)
        return stored

    def _places(self) -> np.ndarray | None:
        """Where each of these logs' actions stands among the agent's, if they are a fixed set."""
        ours, theirs = self.spec.actions, self.agent.spec.actions
        if not (isinstance(ours, DiscreteActions) and isinstance(theirs, DiscreteActions)):
            return None
        places = [position(theirs.labels, label) for label in ours.labels]
        if ours.size != theirs.size or set(places) != set(range(theirs.size)):
            raise ReverieError(
                f"{self.name} has the actions {list(theirs.labels)}, and these logs have "
                f"{list(ours.labels)}. They must be the same."
            )
        return np.array(places)


def _shape(actions: Actions) -> tuple[object, ...]:
    """What two action spaces must share, for a number to mean the same in both."""
    if actions.kind == "continuous":
        return (
            actions.kind,
            actions.size,
            [(at, x.labels) for x, at in actions.places() if x.labels],
        )
    return actions.kind, actions.grid if actions.kind == "discrete" else len(actions.features)
