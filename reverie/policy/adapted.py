"""An agent that was trained on other logs, as an actor in the terms of these."""

from dataclasses import dataclass, replace

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import DiscreteActions, Feature, Spec
from reverie.envs.rollout import Choice, Follower, Situation
from reverie.policy.agent import Agent
from reverie.policy.provenance import Provenance
from reverie.runtime.errors import ReverieError


@dataclass(frozen=True, eq=False)
class Adapted:
    """Features match by name, and levels and actions by their labels."""

    agent: Agent
    spec: Spec
    name: str = "The policy"
    """What to call it in an error."""

    def __post_init__(self) -> None:
        ours, theirs = self.spec.actions, self.agent.spec.actions
        if ours.kind != theirs.kind or (ours.kind == "continuous" and ours.size != theirs.size):
            raise ReverieError(f"{self.name} acts in another action space than these logs do.")
        if self.spec.image != self.agent.spec.image:
            raise ReverieError(f"{self.name} sees images of another shape than these logs hold.")
        self._places()
        self._recode(np.zeros((0, len(self.spec.features)), np.float32))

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
        seen = replace(
            episodes, spec=self.agent.spec, observation=self._recode(episodes.observation)
        )
        if (places := self._places()) is None:
            return self.agent.decisions(seen)
        legal = None if episodes.legal is None else episodes.legal[:, places.argsort()]
        seen = replace(seen, action=places[episodes.action], legal=legal)
        return self.agent.decisions(seen)[:, places]

    def has_seen(self, episodes: Episodes, provenance: Provenance) -> np.ndarray:
        """Whether the agent learnt from each of these episodes."""
        firsts = self._recode(episodes.observation[episodes.starts])
        return provenance.has_seen(firsts, episodes.ids, self.agent.spec)

    def _recode(self, observation: np.ndarray) -> np.ndarray:
        """These logs' observations as the agent knows them."""
        if self.spec.image:
            return observation
        columns = [self._column(observation, feature) for feature in self.agent.spec.features]
        return np.array(columns, np.float32).reshape(len(columns), len(observation)).T.copy()

    def _column(self, observation: np.ndarray, wanted: Feature) -> np.ndarray:
        names = [feature.name for feature in self.spec.features]
        if wanted.name not in names:
            raise ReverieError(
                f"{self.name} needs the feature {wanted.name}, which these logs lack."
            )
        index = names.index(wanted.name)
        own, values = self.spec.features[index], observation[:, index]
        if (own.kind == "categorical") != (wanted.kind == "categorical"):
            raise ReverieError(f"{self.name} takes {wanted.name} as {wanted.kind}, not {own.kind}.")
        if own.kind != "categorical":
            return values
        codes = {level: code for code, level in enumerate(wanted.levels)}
        table = np.array(
            [codes.get(each, len(codes)) for each in own.levels] + [len(codes), np.nan]
        )
        return table[np.nan_to_num(values, nan=-1).astype(int)]

    def _places(self) -> np.ndarray | None:
        """Where each of these logs' actions stands among the agent's, if they are a fixed set."""
        ours, theirs = self.spec.actions, self.agent.spec.actions
        if not (isinstance(ours, DiscreteActions) and isinstance(theirs, DiscreteActions)):
            return None
        if set(ours.labels) != set(theirs.labels):
            raise ReverieError(
                f"{self.name} has the actions {list(theirs.labels)}, and these logs have "
                f"{list(ours.labels)}. They must be the same."
            )
        return np.array([theirs.index(label) for label in ours.labels])
