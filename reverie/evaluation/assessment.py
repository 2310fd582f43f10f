"""All that is reported of a trained agent, from test episodes that no choice has touched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from reverie.dataset.episodes import Episodes
from reverie.dataset.privacy import shareable_spec
from reverie.dataset.split import Part
from reverie.evaluation.actions import action_shares
from reverie.evaluation.newest import NewestEpisodes
from reverie.nets.cores import side_by_side
from reverie.ope.findings import Findings, examine
from reverie.ope.held_out import HeldOut
from reverie.ope.horizon import Horizon
from reverie.ope.intervals import mean_of
from reverie.ope.verdict import Answer, Verdict, decide
from reverie.policy import Policy
from reverie.policy.actor import Actor
from reverie.policy.adapted import Adapted
from reverie.policy.agent import Agent
from reverie.policy.playing import Played
from reverie.policy.provenance import UNKNOWN

MOST_SEEN = 0.05


@dataclass(frozen=True)
class Simulated:
    kept: Played
    last: Played
    shipped: int

    def metrics(self, gamma: float) -> dict[str, float]:
        returns = self.kept.returns()
        by_seed = returns.mean(1)
        # Seeds share their episodes, so the spread of seeds alone would miss the luck of those.
        sides = [side for side in (by_seed, returns.mean(0)) if len(side) > 1]
        margins = [stdtrit(len(s) - 1, 0.975) * s.std(ddof=1) / np.sqrt(len(s)) for s in sides]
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
    """Another actor, judged on the same episodes as the policy."""

    verdict: Verdict
    """Against the logs."""
    lead: Verdict
    """The policy's, against it."""

    @classmethod
    def of(cls, theirs: Findings, policy: Verdict, held_out: HeldOut) -> "Rival":
        verdict = replace(decide(theirs, held_out), ceilings=policy.ceilings)
        return cls(verdict, decide(policy.findings - theirs, held_out))

    def doubted(self, doubts: tuple[str, ...]) -> "Rival":
        return Rival(*(replace(each, doubts=each.doubts + doubts) for each in self))


@dataclass(frozen=True)
class Assessment:
    held_out: HeldOut
    verdict: Verdict
    baseline: Rival | None
    simulated: Simulated | None
    one_action: bool
    action_shares: Sequence[Mapping[str, Any]] = ()
    rules: Mapping[str, Rival] = field(default_factory=dict)
    forms: Mapping[str, Rival] = field(default_factory=dict)
    """The form of the policy that was not shipped: the tree, or the network."""
    newest: NewestEpisodes | None = None

    @property
    def should_replace(self) -> bool:
        """The policy must be proved better than the baseline, on the newest episodes or else on
        all of them with no sign of the opposite there. It must keep to its limits too."""
        assert self.baseline is not None
        newest = self.newest.verdict if self.newest else None
        better = self.baseline.lead.answer == "yes" and (newest is None or newest.gain > 0)
        better |= newest is not None and newest.answer == "yes"
        return better and all(each.met for each in self.verdict.limits.values())

    @property
    def better_than_logs(self) -> Answer:
        """The verdict's answer; but a simulator, where there is one, measures it outright."""
        if self.simulated is None:
            return self.verdict.answer
        logs = self.held_out.training
        horizon = Horizon.of(logs, logs, gamma=1)
        played = self.simulated.kept.returns(horizon=horizon.steps)[self.simulated.shipped]
        ours, theirs = mean_of(played), horizon.logged(logs, logs.reward, gamma=1)
        gain, margin = ours.value - theirs.value, np.hypot(ours.margin(), theirs.margin())
        return "yes" if gain > margin else "no" if gain + margin <= 0 else "cannot tell"

    @property
    def true_value(self) -> float | None:
        """What the verdict estimates, as the simulator measures it."""
        if self.simulated is None or not self.held_out.aim.is_plain:
            return None
        returns = self.simulated.kept.returns(self.held_out.gamma, self.held_out.horizon.steps)
        return float(returns[self.simulated.shipped].mean())


def assess(
    shipped: Agent,
    held_out: HeldOut,
    simulated: Simulated | None,
    baseline: Baseline | None,
    limits: Mapping[str, float] | None = None,
    *,
    rules: Mapping[str, Actor] | None = None,
    forms: Mapping[str, Actor] | None = None,
    newest: NewestEpisodes | None = None,
) -> Assessment:
    rules, forms = rules or {}, forms or {}
    actors = [shipped, *rules.values(), *forms.values(), *([baseline.actor] if baseline else [])]
    ours, *theirs = side_by_side([partial(examine, actor, held_out) for actor in actors])
    verdict = replace(decide(ours, held_out), ceilings=limits or {})
    rivals = [Rival.of(findings, verdict, held_out) for findings in theirs]
    decisions = shipped.decisions(held_out.episodes)
    shares = action_shares(
        replace(held_out.episodes, spec=shareable_spec(held_out.logs)), decisions
    )
    if simulated is None:
        decisions = decisions[held_out.episodes.steps()]
        one_action = len(decisions) > 1 and not np.ptp(decisions, 0).any()
        one_action &= shipped.spec.actions.kind == "continuous" or decisions.max() == 1
    else:
        one_action = simulated.kept.one_action[simulated.shipped]

    return Assessment(
        held_out,
        verdict,
        rivals[-1].doubted(baseline.doubts) if baseline else None,
        simulated,
        one_action=bool(one_action),
        action_shares=shares,
        rules=dict(zip(rules, rivals, strict=False)),
        forms=dict(zip(forms, rivals[len(rules) :], strict=False)),
        newest=newest,
    )
