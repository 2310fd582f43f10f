"""All that is reported of a trained agent. Only a rule is judged on more than the test episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.dataset.privacy import shareable_spec
from reverie.dataset.split import Part
from reverie.evaluation.actions import action_shares
from reverie.evaluation.newest import NewestEpisodes
from reverie.ope.adjusting import adjusted, covariates
from reverie.ope.estimate import Answer, Bounded, Estimate
from reverie.ope.evaluator import Evaluator
from reverie.ope.held_out import HeldOut
from reverie.ope.horizon import Horizon
from reverie.ope.scores import Scores
from reverie.ope.verdict import Verdict
from reverie.policy import Policy
from reverie.policy.actor import Actor
from reverie.policy.adapted import Adapted
from reverie.policy.agent import Agent
from reverie.policy.playing import Played
from reverie.policy.provenance import UNKNOWN
from reverie.runtime.seeding import generator

MOST_SEEN, SHOWN_STEPS = 0.05, 40_000


@dataclass(frozen=True)
class Simulated:
    kept: Played
    last: Played
    shipped: int

    def gain_over(self, logs: Episodes) -> Bounded:
        """In the plain total over as many steps as the logs have."""
        horizon = Horizon.of(logs, logs, Aim())
        played = Scores(self.kept.returns(horizon=horizon.steps)[self.shipped])
        return Estimate(played).bounded.plus(Estimate(horizon.logged(logs, -logs.reward)).bounded)

    def metrics(self, gamma: float) -> dict[str, float]:
        returns = self.kept.returns()
        by_seed = returns.mean(1)
        # Seeds share their episodes, so the spread of seeds alone would miss the luck of those.
        sides = [side for side in (by_seed, returns.mean(0)) if len(side) > 1]
        margins = [Scores(side).margin() for side in sides]
        interval = by_seed.mean() + np.linalg.norm(margins) * np.array([-1, 1])
        low, high = np.clip(interval, returns.min(), returns.max())
        return {
            "mean": by_seed.mean(),
            "ci_low": low,
            "ci_high": high,
            "worst_seed": by_seed.min(),
            "shipped": by_seed[self.shipped],
            "median": float(np.median(returns)),
            "last_epoch": self.last.returns().mean(),
        } | ({} if gamma == 1 else {"discounted": self.kept.returns(gamma).mean()})


class Baseline(NamedTuple):
    actor: Actor
    known: np.ndarray | None
    """Whether it learnt from each episode, if that can be known."""
    doubts: tuple[str, ...] = ()
    """Why the test episodes may flatter it."""

    @classmethod
    def of(cls, policy: Policy, logs: Episodes) -> "Baseline":
        adapted = Adapted(policy.agent, logs.spec, "evaluate.baseline")
        if (known := adapted.has_seen(logs, policy.provenance)) is None:
            return cls(adapted, None, (f"the baseline {UNKNOWN}",))
        if (share := known[logs.part == Part.TEST].mean()) <= MOST_SEEN:
            return cls(adapted, known)
        flattered = (
            f"the baseline learnt from {share:.0%} of the test episodes, which flatters it. Keep "
            "collect.split as it was for the baseline, or bring newer logs"
        )
        return cls(adapted, known, (flattered,))


class Rival(NamedTuple):
    kind: str
    """rule, baseline, or the form of the policy that was not shipped: tree or network."""
    name: str = ""


BASELINE = Rival("baseline")


@dataclass(frozen=True)
class Assessment:
    """The verdicts on a policy and its rivals, and what explains them."""

    shipped: Agent | Adapted
    held_out: HeldOut
    verdict: Verdict
    rivals: Mapping[Rival, Verdict]
    """Against the logs."""
    leads: Mapping[Rival, Verdict]
    """The policy's, against each rival on the same episodes."""
    simulated: Simulated | None
    one_action: bool
    action_shares: Sequence[Mapping[str, Any]]
    newest: NewestEpisodes | None = None
    reasons: Mapping[str, Any] = field(default_factory=dict)
    examples: Sequence[Mapping[str, Any]] = ()
    """Real episodes, which unlike the rest may not go into git."""

    @property
    def should_replace(self) -> bool:
        """The policy must be proved better than the baseline, on the newest episodes or else on
        all of them with no sign of the opposite there. It must keep to its limits too."""
        newest = self.newest.verdict if self.newest else None
        better = self.leads[BASELINE].answer == "yes" and (newest is None or newest.gain > 0)
        better |= newest is not None and newest.answer == "yes"
        return better and all(each.met for each in self.verdict.limits.values())

    @property
    def better_than_logs(self) -> Answer:
        """A real simulator, where there is one, measures outright what the verdict estimates."""
        if self.simulated is None:
            return self.verdict.answer
        return self.simulated.gain_over(self.held_out.training).is_positive

    @property
    def agent(self) -> Agent:
        return self.shipped.agent if isinstance(self.shipped, Adapted) else self.shipped

    @property
    def unforeseen(self) -> float | None:
        """The share of the returns' deviation that is left once a trial has adjusted them."""
        episodes = self.held_out.population
        whole = np.flatnonzero(
            episodes.terminated | (episodes.lengths >= self.held_out.horizon.steps)
        )
        if self.shipped is not self.agent or episodes.spec.image or len(whole) < 2:
            return None
        episodes = episodes.take(whole[:: len(whole) // SHOWN_STEPS + 1])
        returns, one_arm = self.held_out.aim.returns(episodes), np.zeros(len(episodes), bool)
        left = adjusted(returns, covariates(self.agent, episodes), one_arm)
        return min(1.0, float(left.std() / returns.std())) if returns.std() else None

    @property
    def true_value(self) -> float | None:
        if self.simulated is None or not (aim := self.held_out.aim).is_plain:
            return None
        returns = self.simulated.kept.returns(aim.gamma, self.held_out.horizon.steps)
        return float(returns[self.simulated.shipped].mean())


def assess(
    shipped: Agent | Adapted,
    evaluator: Evaluator,
    simulated: Simulated | None,
    baseline: Baseline | None,
    others: Mapping[Rival, Actor] | None = None,
    limits: Mapping[str, float] | None = None,
) -> Assessment:
    held_out, actors = evaluator.held_out, dict(others or {})
    actors |= {BASELINE: baseline.actor} if baseline else {}
    ours, *theirs = evaluator.evidence_on([shipped, *actors.values()])
    found = dict(zip(actors, theirs, strict=True))
    rivals = {rival: evaluator.verdict(evidence) for rival, evidence in found.items()}
    leads = {rival: evaluator.verdict(ours, x, f"the {rival.kind}") for rival, x in found.items()}
    if baseline:
        for verdicts in (rivals, leads):
            verdicts[BASELINE] = verdicts[BASELINE].doubted(*baseline.doubts)

    steps = round(SHOWN_STEPS * shipped.sample_share)
    sample = held_out.episodes.sample(held_out.part, steps, generator(held_out.seed, "shares"))
    decisions = shipped.decisions(sample)
    shares = action_shares(replace(sample, spec=shareable_spec(held_out.logs)), decisions)
    if simulated is None:
        decisions = decisions[sample.steps()]
        one_action = len(decisions) > 1 and not np.ptp(decisions, 0).any()
        one_action &= shipped.spec.actions.kind == "continuous" or decisions.max() == 1
    else:
        one_action = simulated.kept.one_action[simulated.shipped]
    verdict = replace(evaluator.verdict(ours), ceilings=limits or {})
    verdict = evaluator.with_current(shipped, verdict)
    return Assessment(
        shipped, held_out, verdict, rivals, leads, simulated, bool(one_action), shares
    )
