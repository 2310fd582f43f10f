"""Every estimator that applies, run for one policy on one held-out part of the logs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from reverie.agent import Agent, draw
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.dataset.split import Part
from reverie.evaluation import importance
from reverie.evaluation.evidence import Evidence, foreign_decisions
from reverie.evaluation.features import learn_features
from reverie.evaluation.fqe import FittedQ, fitted_q
from reverie.evaluation.horizon import Horizon
from reverie.evaluation.imagination import imagine
from reverie.evaluation.intervals import Estimate, leave_outs
from reverie.evaluation.linear_q import Pairs
from reverie.evaluation.support import Support
from reverie.imitator.forest import Forest
from reverie.memory.fitting import predict_steps, refitted
from reverie.memory.memories import Memory
from reverie.memory.world_model import WorldModel
from reverie.nets.device import one_thread
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import generator

TRAINING_STEPS, HELD_OUT_STEPS = 30_000, 40_000
SAMPLE_NUMBERS = 100_000_000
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
        rng, most = generator(seed, "estimates", part.name), SAMPLE_NUMBERS // memory.width
        training = logs.sample(Part.TRAINING, min(TRAINING_STEPS, most), rng)
        held_out = logs.sample(part, min(HELD_OUT_STEPS, most), rng)
        self.gamma, self._seed, self.horizon = gamma, seed, Horizon.of(training, held_out, gamma)
        self.training = Evidence(self.horizon.close(training), memory, imitator)
        self.held_out = Evidence(self.horizon.close(held_out), memory, imitator)
        if not len(self.training.episodes.complete_steps()):
            raise ReverieError(
                "No logged step says what followed it. If episodes end, set logs.ends: terminal."
            )
        self._rewards = np.concatenate([each.reward[each.steps()] for each in (training, held_out)])
        self._world_model = None
        # The world model predicts neither legal actions nor candidates.
        if world_model is not None and logs.legal is None and logs.candidates is None:
            # As it stands, it shares the training episodes' noise with the policy.
            self._world_model = refitted(world_model, held_out, seed)

    @cached_property
    def logged(self) -> Estimate:
        episodes = self.held_out.episodes
        return self.horizon.logged(episodes, episodes.reward, self.gamma)

    @property
    def logged_outcomes(self) -> dict[str, Estimate]:
        episodes = self.held_out.episodes
        return {
            k: self.horizon.logged(episodes, v, self.gamma) for k, v in episodes.outcomes.items()
        }

    @property
    def possible(self) -> tuple[float, float]:
        """The range of discounted returns that the logged rewards allow."""
        spans = [self.span(steps) for steps in (self.horizon.shortest, self.horizon.steps)]
        corners = np.outer([self._rewards.min(), self._rewards.max()], spans)
        return float(corners.min()), float(corners.max())

    def span(self, steps: int) -> float:
        """So many steps, discounted."""
        return float(np.sum(self.gamma ** np.arange(steps)))

    @property
    def propensities(self) -> str:
        """Where importance sampling gets them: "logged", "imitator" or "none"."""
        episodes = self.held_out.episodes
        if isinstance(episodes.spec.actions, ContinuousActions):
            return "none"
        if episodes.propensity is not None and (episodes.propensity[episodes.steps()] > 0).all():
            return "logged"
        return "none" if self.held_out.imitator is None else "imitator"

    def examine(self, agent: Agent) -> Findings:
        """For an agent of one member."""
        with one_thread(agent.memory.image is None):
            return self._examine(agent)

    def _examine(self, agent: Agent) -> Findings:
        own, episodes = agent.memory is self.training.memory, self.held_out.episodes
        training, _ = self._pairs(self.training, agent, own)
        held_out, decisions = self._pairs(self.held_out, agent, own)
        featurise = learn_features(training, self.gamma, self.horizon.steps, self._seed)
        fitted = fitted_q(featurise(training), featurise(held_out), self.gamma, self.horizon.steps)
        findings = Findings(
            estimates={"fitted_q": fitted.held_out[0], "direct_method": fitted.direct},
            outcomes=dict(zip(episodes.outcomes, fitted.held_out[1:], strict=True)),
            effective_episodes=0.0,
            unsupported_actions=fitted.unfamiliar,
        )
        if self.propensities != "none":
            findings = self._weigh(findings, decisions, fitted)
        if own and self._world_model is not None:
            findings = self._imagine(findings, agent, self._world_model)
        return findings

    def _pairs(self, evidence: Evidence, agent: Agent, own: bool) -> tuple[Pairs, np.ndarray]:
        episodes, encoder, known = evidence.episodes, evidence.memory.encoder, [evidence.states]
        if own:
            decisions = evidence.decisions(agent)
        else:
            their_states, decisions = foreign_decisions(agent, episodes)
            known.append(their_states)
        if self.horizon.clocked:
            step, last = episodes.step_numbers(), episodes.lengths.max() - 1
            known.append(torch.tensor(np.c_[4 * step / (last + 1) - 2, 2 * (step == last)]).float())
        chosen = decisions
        if not isinstance(episodes.spec.actions, ContinuousActions):
            chosen = draw(decisions, generator(self._seed, "decisions")).action
        candidates = None if episodes.candidates is None else torch.from_numpy(episodes.candidates)
        logged, followed = (
            torch.cat([*known, encoder.action(torch.from_numpy(action), candidates)], 1).numpy()
            for action in (episodes.action, chosen)
        )
        signals = np.column_stack([episodes.reward, *episodes.outcomes.values()])
        return Pairs(episodes, logged, followed, signals), decisions

    def _weigh(self, findings: Findings, decisions: np.ndarray, fitted: FittedQ) -> Findings:
        """Add the estimators that use propensities."""
        episodes, imitated = self.held_out.episodes, self.held_out.imitated
        steps = episodes.steps()
        taken, unsupported = (steps, episodes.action[steps]), findings.unsupported_actions
        if imitated is not None:
            propensity = imitated[taken].clip(SMALLEST_PROPENSITY)
            rare = imitated < RARE_ACTION * imitated.max(1, keepdims=True)
            unsupported = float((decisions * rare).sum(1)[steps].mean())
        if self.propensities == "logged" and episodes.propensity is not None:
            propensity = episodes.propensity[steps]
        reward = episodes.reward[steps] * (episodes.step_numbers()[steps] < self.horizon.steps)
        ratio = decisions[taken] / propensity
        logs = importance.Trajectories(
            episodes.lengths, reward, ratio, fitted.q, fitted.v, self.gamma
        )
        estimates = findings.estimates | {
            "per_decision_is": importance.importance_sampling(logs, weighted=False),
            "weighted_is": importance.importance_sampling(logs, weighted=True),
            "doubly_robust": importance.doubly_robust(logs, weighted=False),
            "weighted_doubly_robust": importance.doubly_robust(logs, weighted=True),
            "magic": importance.magic(logs),
        }
        # These take an episode that was cut short for one that ended.
        effective = 0.0 if self.horizon.cut_short(episodes) else importance.effective_episodes(logs)
        return replace(
            findings,
            estimates=estimates,
            effective_episodes=effective,
            unsupported_actions=unsupported,
        )

    def _imagine(self, findings: Findings, agent: Agent, model: WorldModel) -> Findings:
        """Add the rollouts in the world model."""
        episodes, rng = self.held_out.episodes, generator(self._seed, "imagination")
        origin = np.resize(rng.permutation(len(episodes)), IMAGINED_EPISODES)
        starts = episodes.observation[episodes.starts[origin]]
        limits = (self._rewards.min(), self._rewards.max())
        support = Support(self.training.states.numpy(), model.memory.numbers)
        imagined = imagine(
            agent, model, starts, self.horizon.steps, self.gamma, support, limits, rng
        )
        worst = np.quantile(self._rewards, 0.01)
        worst = min(worst, 0) if self.horizon.shortest < self.horizon.steps else worst
        kept = leave_outs(len(episodes))[:, origin]
        kept[~kept.any(1)] = True
        doubt = imagined.steps.mean() * self._reward_margin
        feared = imagined.supported_returns + worst * imagined.unsupported_steps
        plain, cautious = (
            Estimate(kept @ r / kept.sum(1), doubt) for r in (imagined.returns, feared)
        )
        return replace(
            findings,
            estimates=findings.estimates | {"model_rollouts": plain},
            unsupported_states=float(imagined.unsupported_steps.mean())
            / self.span(self.horizon.steps),
            cautious_rollouts=cautious,
        )

    @cached_property
    def _reward_margin(self) -> float:
        """How far the model's mean reward for an action may be off, through the rewards' noise."""
        model, episodes = self._world_model, self.held_out.episodes
        assert model is not None
        predicted = model.expected_reward(predict_steps(model, episodes)).numpy()
        noise = np.square(predicted - episodes.reward[episodes.steps()]).mean()
        return float(2 * np.sqrt(noise * max(2, episodes.spec.actions.size) / episodes.transitions))
