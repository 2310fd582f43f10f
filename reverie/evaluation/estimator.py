"""Every estimator that applies, run for one policy on one held-out part of the logs."""

from dataclasses import dataclass

import numpy as np
import torch

from reverie.agent import Agent, draw
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.dataset.split import Part
from reverie.evaluation import importance
from reverie.evaluation.evidence import Evidence, foreign_decisions
from reverie.evaluation.features import learn_features
from reverie.evaluation.fqe import fitted_q
from reverie.evaluation.imagination import imagine
from reverie.evaluation.intervals import Estimate, group_of, leave_outs, mean_of
from reverie.evaluation.linear_q import Pairs
from reverie.evaluation.support import Support
from reverie.imitator.forest import Forest
from reverie.memory.fitting import refitted
from reverie.memory.memories import Memory
from reverie.memory.world_model import WorldModel
from reverie.runtime.seeding import generator

TRAINING_STEPS, HELD_OUT_STEPS = 30_000, 40_000
IMAGINED_EPISODES = 200
RARE_ACTION = 0.05
"""An action is unsupported below this share of the chance of the logs' favourite."""
SMALLEST_PROPENSITY = 1e-3


@dataclass(frozen=True)
class Findings:
    estimates: dict[str, Estimate]
    """Of the discounted return, by estimator."""
    outcomes: dict[str, Estimate]
    effective_episodes: float
    """Behind importance sampling; 0 where that does not apply."""
    unsupported_actions: float
    """The share of held-out steps at which the policy does what the logs almost never do."""
    unsupported_states: float = 0.0
    """The discounted share of imagined steps that lie beyond the logged states."""
    cautious_rollouts: Estimate | None = None
    """The imagined return, if leaving the logged states is taken for the worst."""


class Estimator:
    def __init__(
        self,
        logs: Episodes,
        part: Part,
        memory: Memory,
        imitator: Forest | None,
        world_model: WorldModel | None,
        gamma: float,
        seed: int,
    ) -> None:
        rng = generator(seed, "estimates", part.name)
        self.training, self.held_out = (
            Evidence(logs.sample(each, steps, rng), memory, imitator)
            for each, steps in ((Part.TRAINING, TRAINING_STEPS), (part, HELD_OUT_STEPS))
        )
        self.gamma, self._seed = gamma, seed
        episodes, longest = self.held_out.episodes, int(logs.lengths.max())
        ended = logs.lengths[logs.terminated]
        # Where most episodes end on the same step, a clock ends them, which the state may lack.
        self._clocked = len(ended) > 1 and (ended == longest).mean() > 0.5
        self.horizon = longest if self._clocked else max(logs.spec.horizon or 0, longest)
        # An episode that was cut short is compared with the policy over the same number of steps.
        self.horizons = np.where(episodes.terminated, self.horizon, episodes.lengths)
        rewards = logs.reward[logs.steps()]
        self._reward_range = float(rewards.min()), float(rewards.max())
        self._shortest = (
            self.horizon if self._clocked else 1 if len(ended) else int(self.horizons.min())
        )
        # The world model predicts neither legal actions nor candidates.
        self._world_model = world_model if logs.legal is None and logs.candidates is None else None
        if self._world_model is not None and part == Part.TEST:
            # It shares the training episodes' noise with the policy, and may have chosen it.
            self._world_model = refitted(self._world_model, episodes, seed)

    @property
    def logged(self) -> Estimate:
        return mean_of(self.held_out.episodes.returns(self.gamma))

    @property
    def logged_outcomes(self) -> dict[str, Estimate]:
        episodes = self.held_out.episodes
        return {k: mean_of(episodes.returns(self.gamma, v)) for k, v in episodes.outcomes.items()}

    @property
    def possible(self) -> tuple[float, float]:
        """The range of discounted returns that the logged rewards allow."""
        spans = [np.sum(self.gamma ** np.arange(steps)) for steps in (self._shortest, self.horizon)]
        corners = np.outer(self._reward_range, spans)
        return float(corners.min()), float(corners.max())

    @property
    def propensities(self) -> str:
        """Where importance sampling gets them: "logged", "imitator" or "none"."""
        episodes = self.held_out.episodes
        if isinstance(episodes.spec.actions, ContinuousActions):
            return "none"
        known = (
            episodes.propensity is not None and (episodes.propensity[episodes.steps()] > 0).all()
        )
        return "logged" if known else "imitator"

    def examine(self, agent: Agent, fewest_rows: int = 0) -> Findings:
        """For a one-member agent. See `fitted_q` for `fewest_rows`."""
        own = agent.memory is self.training.memory
        pairs, decisions = zip(
            *(self._pairs(e, agent, own) for e in (self.training, self.held_out)), strict=True
        )
        featurise = learn_features(pairs[0], self.gamma, self.horizon, self._seed)
        training, held_out = map(featurise, pairs)
        fitted = fitted_q(training, held_out, self.gamma, self.horizons, fewest_rows)
        episodes, imitated = self.held_out.episodes, self.held_out.imitated
        estimates = {"fitted_q": fitted.held_out[0], "direct_method": fitted.direct}
        outcomes = dict(zip(episodes.outcomes, fitted.held_out[1:], strict=True))
        effective, unsupported = 0.0, fitted.unfamiliar
        if imitated is not None:
            steps = episodes.steps()
            taken = steps, episodes.action[steps]
            propensity = imitated[taken].clip(SMALLEST_PROPENSITY)
            if self.propensities == "logged" and episodes.propensity is not None:
                propensity = episodes.propensity[steps]
            ratio = decisions[1][taken] / propensity
            logs = importance.Trajectories(
                episodes.lengths, episodes.reward[steps], ratio, fitted.q, fitted.v, self.gamma
            )
            estimates |= {
                "per_decision_is": importance.importance_sampling(logs, weighted=False),
                "weighted_is": importance.importance_sampling(logs, weighted=True),
                "doubly_robust": importance.doubly_robust(logs, weighted=False),
                "weighted_doubly_robust": importance.doubly_robust(logs, weighted=True),
                "magic": importance.magic(logs),
            }
            effective = importance.effective_episodes(logs)
            rare = imitated < RARE_ACTION * imitated.max(1, keepdims=True)
            unsupported = float((decisions[1] * rare).sum(1)[steps].mean())
        if self._world_model is None or not own:
            return Findings(estimates, outcomes, effective, unsupported)
        rollouts, cautious, strayed = self._imagine(agent, self._world_model)
        return Findings(
            estimates | {"model_rollouts": rollouts},
            outcomes,
            effective,
            unsupported,
            strayed,
            cautious,
        )

    def _pairs(self, evidence: Evidence, agent: Agent, own: bool) -> tuple[Pairs, np.ndarray]:
        episodes, encoder, known = evidence.episodes, evidence.memory.encoder, [evidence.states]
        if own:
            decisions = evidence.decisions(agent)
        else:
            their_states, decisions = foreign_decisions(agent, episodes)
            known.append(their_states)
        if self._clocked:
            step = episodes.step_numbers()
            known.append(
                torch.tensor(
                    np.c_[4 * step / self.horizon - 2, 2 * (step == self.horizon - 1)]
                ).float()
            )
        chosen = decisions
        if not isinstance(episodes.spec.actions, ContinuousActions):
            chosen = draw(decisions, generator(self._seed, "decisions")).action
        candidates = None if episodes.candidates is None else torch.from_numpy(episodes.candidates)

        def with_action(action: np.ndarray) -> np.ndarray:
            return torch.cat(
                [*known, encoder.action(torch.from_numpy(action), candidates)], 1
            ).numpy()

        signals = np.column_stack([episodes.reward, *episodes.outcomes.values()])
        return Pairs(
            episodes, with_action(episodes.action), with_action(chosen), signals
        ), decisions

    def _imagine(self, agent: Agent, model: WorldModel) -> tuple[Estimate, Estimate, float]:
        episodes = self.held_out.episodes
        origin = np.arange(IMAGINED_EPISODES) % len(episodes)
        support = Support(self.training.states.numpy(), model.memory.numbers)
        starts, horizons = episodes.observation[episodes.starts[origin]], self.horizons[origin]
        rng = generator(self._seed, "imagination")
        returns, supported, strayed = imagine(
            agent, model, starts, horizons, self.gamma, support, self._reward_range, rng
        )
        kept = leave_outs(len(episodes))[:, group_of(len(episodes))[origin]]
        worst = (
            min(self._reward_range[0], 0)
            if self._shortest < self.horizon
            else self._reward_range[0]
        )
        plain, cautious = (
            Estimate(kept @ r / kept.sum(1)) for r in (returns, supported + worst * strayed)
        )
        return (
            plain,
            cautious,
            float(strayed.mean() / np.sum(self.gamma ** np.arange(self.horizon))),
        )
