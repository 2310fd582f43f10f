"""Every estimator that applies, run for one actor. Each estimates a gain over the logs."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.nets.device import one_thread
from reverie.ope import importance
from reverie.ope.features import learn_features
from reverie.ope.fqe import FittedQ, fitted_q
from reverie.ope.guesses import Shifts, shifts
from reverie.ope.held_out import HeldOut
from reverie.ope.intervals import Estimate
from reverie.ope.linear_q import Pairs
from reverie.ope.one_step import untried
from reverie.ope.returns import Returns
from reverie.policy.acting import draw
from reverie.policy.actor import Actor
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import generator

CROSS_FITTED, ROLLOUTS = "cross_fitted_doubly_robust", "model_rollouts"
WEIGHTED, FITTED_Q = "weighted_doubly_robust", "fitted_q"
FEWEST_EFFECTIVE_EPISODES = 30


@dataclass(frozen=True)
class Findings:
    gains: dict[str, Estimate]
    """In the discounted return, by estimator."""
    outcomes: list[Estimate]
    """The gain in each of the other outcomes."""
    unsupported: float
    """The share of the actor's steps that the logs do not support."""
    effective_episodes: float = 0.0
    """Behind importance sampling; 0 where that does not apply."""
    over_logs: bool = True
    """False if the gains are over another actor."""
    returns: Returns | None = None
    shifts: Shifts = field(default_factory=dict)

    @property
    def method(self) -> str:
        """The estimator that answers: of two that apply, the sharper. The others check it."""
        if CROSS_FITTED in self.gains:
            return CROSS_FITTED
        sound = [name for name in (ROLLOUTS, *[WEIGHTED] * self.can_weigh) if name in self.gains]
        return min(sound, key=lambda name: self.gains[name].margin(), default=FITTED_Q)

    @property
    def can_weigh(self) -> bool:
        return bool(self.effective_episodes >= FEWEST_EFFECTIVE_EPISODES)

    def __sub__(self, other: "Findings") -> "Findings":
        """One actor's gain over another's, paired."""
        return Findings(
            {name: gain - other.gains[name] for name, gain in self.gains.items()},
            [ours - theirs for ours, theirs in zip(self.outcomes, other.outcomes, strict=True)],
            max(self.unsupported, other.unsupported),
            min(self.effective_episodes, other.effective_episodes),
            over_logs=False,
            shifts={
                names: self.shifts.get(names, 0) - other.shifts.get(names, 0)
                for names in self.shifts | other.shifts
            },
        )


def examine(actor: Actor, held_out: HeldOut) -> Findings:
    with one_thread(held_out.memory.image is None):
        decisions = actor.decisions(held_out.episodes)
        findings = _model_free(actor, decisions, held_out)
        findings = replace(findings, shifts=shifts(decisions, held_out))
        if held_out.one_step:
            (gain, *outcomes), effective, unsupported, returns = held_out.cross_fit(decisions)
            gains = {CROSS_FITTED: gain} | findings.gains
            return Findings(
                gains, outcomes, unsupported, effective, returns=returns, shifts=findings.shifts
            )
        if held_out.rollouts is None:
            return findings
        imagined, unsupported, returns = held_out.rollouts(actor)
    # A misfit may flatter the actor as much as the logging policy, or not at all. This spans both.
    gain, *outcomes = (
        Estimate(each.figures + misfit / 2, each.bias + abs(misfit) / 2)
        for each, misfit in zip(imagined, held_out.misfits, strict=True)
    )
    gains = {ROLLOUTS: gain} | findings.gains
    return replace(
        findings, gains=gains, outcomes=outcomes, unsupported=unsupported, returns=returns
    )


def _model_free(actor: Actor, decisions: np.ndarray, held_out: HeldOut) -> Findings:
    """Fitted Q values the logging policy too, and takes the difference: its shrinkage cancels."""
    gamma, steps = held_out.gamma, held_out.horizon.steps
    if not len(held_out.training.complete_steps()):
        raise ReverieError(
            "No logged step says what followed it. If episodes end, set logs.ends: terminal."
        )
    known = actor.decisions(held_out.training)
    training = _pairs(held_out.training, held_out.training_states, known, held_out)
    fresh = _pairs(held_out.episodes, held_out.states, decisions, held_out)
    featurise = learn_features(training, gamma, steps, held_out.seed, held_out.diligence)
    training, fresh = featurise(training), featurise(fresh)
    ours = fitted_q(training, fresh, gamma, steps)
    training, fresh = (replace(each, chosen=each.logged) for each in (training, fresh))
    theirs = fitted_q(training, fresh, gamma, steps)
    gain, *outcomes = (a - b for a, b in zip(ours.held_out, theirs.held_out, strict=True))
    gains = {FITTED_Q: gain, "direct_method": ours.direct - theirs.direct}
    return _weigh(Findings(gains, outcomes, ours.unfamiliar), decisions, ours, held_out)


def _pairs(
    episodes: Episodes, states: np.ndarray, decisions: np.ndarray, held_out: HeldOut
) -> Pairs:
    known, chosen, logged = [torch.from_numpy(states)], decisions, episodes.action.copy()
    logged[episodes.ends] = logged[episodes.ends - 1]  # a guess, where the logs hold none
    if held_out.horizon.clocked:
        step, last = episodes.step_numbers(), episodes.lengths.max() - 1
        known.append(torch.tensor(np.c_[4 * step / (last + 1) - 2, 2 * (step == last)]).float())
    if not (aim := held_out.aim).is_plain:
        known.append(torch.tensor(2 * aim.worth(aim.elapsed(episodes))[:, None] - 1).float())
    if not isinstance(episodes.spec.actions, ContinuousActions):
        chosen = draw(decisions, generator(held_out.seed, "decisions")).action
    candidates = None if episodes.candidates is None else torch.from_numpy(episodes.candidates)
    encode = held_out.memory.encoder.action
    taken, followed = (
        torch.cat([*known, encode(torch.from_numpy(action), candidates)], 1).numpy()
        for action in (logged, chosen)
    )
    return Pairs(episodes, taken, followed, held_out.signals(episodes) - _offset(held_out))


def _offset(held_out: HeldOut) -> np.ndarray:
    """Where every episode runs to the horizon, a constant changes no gain, and only adds error."""
    fixed = held_out.horizon.shortest == held_out.horizon.steps
    return fixed * held_out.signals(held_out.training)[held_out.training.steps()].mean(0)


def _weigh(
    findings: Findings, decisions: np.ndarray, fitted: FittedQ, held_out: HeldOut
) -> Findings:
    """Add the estimators that use propensities."""
    episodes, steps = held_out.episodes, held_out.episodes.steps()
    if held_out.propensity is None:
        return findings
    counted = episodes.step_numbers()[steps] < held_out.horizon.steps
    reward = (held_out.signals(episodes)[steps, 0] - _offset(held_out)[0]) * counted
    ratio = decisions[steps, episodes.action[steps]] / held_out.propensity
    logs = importance.Trajectories(
        episodes.lengths, reward, ratio, fitted.q, fitted.v, held_out.gamma
    )
    logged = importance.importance_sampling(
        replace(logs, ratio=np.ones(len(ratio))), weighted=False
    )
    values = {
        "per_decision_is": importance.importance_sampling(logs, weighted=False),
        "weighted_is": importance.importance_sampling(logs, weighted=True),
        "doubly_robust": importance.doubly_robust(logs, weighted=False),
        WEIGHTED: importance.doubly_robust(logs, weighted=True),
        "magic": importance.magic(logs),
    }
    unsupported, (legal, _) = findings.unsupported, episodes.options(steps)
    if held_out.imitated is not None:
        unsupported = untried(decisions[steps], held_out.imitated[steps], ratio, legal)
    # These take an episode that was cut short for one that ended.
    effective = 0.0 if held_out.horizon.cut_short(episodes) else importance.effective_episodes(logs)
    gains = findings.gains | {name: value - logged for name, value in values.items()}
    return Findings(gains, findings.outcomes, unsupported, effective)
