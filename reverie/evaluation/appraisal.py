"""A trained policy beside its tree, the user's rules and the live policy, with its reasons."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from reverie.dataset.split import Part
from reverie.dynamics.ensembles import Ensembles
from reverie.envs.translation import Translation
from reverie.evaluation import explanation
from reverie.evaluation.assessment import Assessment, Baseline, Rival, Simulated, assess
from reverie.evaluation.distilling import Distilled, can_distil, describe, distil
from reverie.evaluation.params import EvaluateParams
from reverie.evaluation.renewal import Renewal
from reverie.evaluation.returns import play_episodes
from reverie.nets.device import one_thread
from reverie.ope.evidence import Evidence
from reverie.ope.rollouts import Rehearsal
from reverie.policy.actor import Actor
from reverie.policy.agent import Agent
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import generator

EXPLAINED_STEPS, EXPLAINED_NUMBERS = 5000, 2_000_000


@dataclass(frozen=True, eq=False)
class Appraisal:
    """Each part is worked out when it is first asked for."""

    seeds: Agent
    last: Agent | None
    """The same seeds at their last epoch, if that is not the one that was kept."""
    best: int
    ensembles: Ensembles
    view: Translation | None
    params: EvaluateParams
    limits: Mapping[str, float]
    rules: Mapping[str, Actor]
    baseline: Baseline | None

    @cached_property
    def network(self) -> Agent:
        return self.seeds.only(self.best)

    @cached_property
    def tree(self) -> Distilled | None:
        params, evidence, asked = (
            self.params,
            self.evidence,
            self.params.tree or self.params.ship == "tree",
        )
        if asked and not can_distil(self.seeds.spec):
            raise ReverieError(
                "Images, lists of candidates and hundreds of actions give no tree. Set "
                "evaluate.ship to network, and evaluate.tree to null."
            )
        if not (
            asked or (params.tree is None and self.view is None and can_distil(self.seeds.spec))
        ):
            return None
        worlds, training = self.ensembles.simulator, evidence.training
        rehearsal = (
            None
            if worlds is None
            else Rehearsal(worlds, evidence.horizon.steps, evidence.gamma, evidence.seed)
        )
        logged = zip(training.outcomes, evidence.earned(training)[1:], strict=True)
        room = [self.limits.get(name, np.inf) - spent.value for name, spent in logged]
        with one_thread():
            return distil(self.network, training, rehearsal, np.array(room))

    @property
    def shipped(self) -> Agent:
        return self.tree.agent if self.params.ship == "tree" and self.tree else self.network

    @cached_property
    def evidence(self) -> Evidence:
        logs, senses = self.ensembles.logs, (self.seeds.memory, self.seeds.imitator)
        return Evidence(
            logs, Part.TEST, *senses, self.ensembles.judges, self.params.gamma, self.ensembles.seed
        )

    @cached_property
    def assessment(self) -> Assessment:
        shipped, evidence, baseline = self.shipped, self.evidence, self.baseline
        found = assess(shipped, evidence, self._simulated(), baseline, self.limits)
        forms = {"tree": self.tree.agent, "network": self.network} if self.tree else {}
        rules, others = (
            {
                name: Rival.of(actor, found.verdict, evidence)
                for name, actor in actors.items()
                if actor is not shipped
            }
            for actors in (self.rules, forms)
        )
        renewal = None
        if baseline is not None and baseline.known is not None:
            renewal = Renewal.of(shipped, baseline.actor, baseline.known, evidence, self.ensembles)
        return replace(found, rules=rules, forms=others, renewal=renewal)

    @cached_property
    def reasons(self) -> tuple[dict[str, Any], explanation.Rows]:
        """What may go into git, and some real episodes, which may not."""
        logs, verdict, rng = self.evidence.logs, self.assessment.verdict, generator("reasons")
        width = self.seeds.memory.width + logs.spec.actions.size
        sample = logs.sample(Part.TEST, min(EXPLAINED_STEPS, EXPLAINED_NUMBERS // width), rng)
        decisions, returns = self.shipped.decisions(sample), verdict.findings.returns
        importance = explanation.importance(self.shipped, sample, rng)
        reasons = {
            "reward": logs.reading.get("columns", {}).get("reward"),
            "ranking": self.assessment.ranking(),
            "switches": explanation.switches(sample, decisions),
            "segments": explanation.segments(logs.spec, returns, verdict.gain) if returns else [],
            "importance": _rows(importance),
            "tree": [*describe(self.tree.agent, sample)] if self.tree else [],
            "tree_importance": _rows(self.tree.reliance if self.tree else {}),
        }
        return reasons, explanation.examples(sample, decisions, [*importance])

    def _simulated(self) -> Simulated | None:
        if (view := self.view) is None:
            return None
        agents = [self.seeds, self.last] if self.shipped is self.network else [self.shipped]
        played = [
            play_episodes(x, view, self.params.episodes, self.ensembles.seed, "test")
            for x in agents
            if x
        ]
        return Simulated(played[0], played[-1], self.best if self.shipped is self.network else 0)


def _rows(shares: Mapping[str, float]) -> explanation.Rows:
    """As a list, which `dvc metrics diff` passes over."""
    return [{"feature": name, "share": share} for name, share in shares.items()]
