"""The whole of evaluation, in the order that data moves through it:

trained seeds → the form that ships → its verdict and its rivals' → its reasons
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from reverie.dataset.privacy import shareable_spec
from reverie.dataset.split import Part
from reverie.envs.adapter import EnvAdapter
from reverie.evaluation import explanation, records
from reverie.evaluation.assessment import Assessment, Baseline, Simulated, assess
from reverie.evaluation.distilling import Distilled, can_distil, describe, distil
from reverie.evaluation.newest import NewestEpisodes
from reverie.evaluation.params import EvaluateParams
from reverie.nets.device import one_thread, prepare_device
from reverie.ope.held_out import HeldOut
from reverie.ope.rollouts import ModelRollouts
from reverie.ope.verdict import check_limits
from reverie.policy import Policy
from reverie.policy.actor import Actor
from reverie.policy.agent import Agent
from reverie.policy.playing import play_episodes
from reverie.policy.provenance import Provenance
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import generator
from reverie.simulator.ensembles import Ensembles

EXPLAINED_STEPS, EXPLAINED_NUMBERS = 5000, 2_000_000


class Seeds(NamedTuple):
    kept: Agent
    last: Agent | None
    """The same seeds at their last epoch, if that is not the one that was kept."""
    best: int


class Appraisal(NamedTuple):
    policy: Policy
    assessment: Assessment
    reasons: dict[str, Any]
    examples: explanation.Rows
    """Real episodes, which unlike the rest may not go into git."""


def appraise(
    seeds: Seeds,
    ensembles: Ensembles,
    params: EvaluateParams,
    *,
    view: EnvAdapter | None,
    limits: Mapping[str, float] | None,
    rules: Mapping[str, Actor],
    baseline: Policy | None,
) -> Appraisal:
    prepare_device("cpu")
    logs, seed, network = ensembles.logs, ensembles.seed, seeds.kept.only(seeds.best)
    limits, live = check_limits(limits, logs), Baseline.of(baseline, logs) if baseline else None
    models = network.memory.shared, network.imitator, ensembles.judges
    aim, effort = params.aim(logs), (network.sample_share, ensembles.diligence)
    held_out = HeldOut(logs, Part.TEST, *models, aim, seed, *effort)

    tree, shipped, others = None, network, {}
    if _wants_tree(params, network, view):
        tree = _distilled(network, ensembles, held_out, limits)
        others = {"tree": tree.agent, "network": network}
        shipped = others.pop(params.ship)

    played = seeds if shipped is network else Seeds(shipped, None, 0)
    simulated = _simulated(played, view, params.episodes, seed) if view else None
    newest = None
    if live and live.known is not None:
        newest = NewestEpisodes.of(shipped, live.actor, live.known, held_out, ensembles)
    found = assess(
        shipped, held_out, simulated, live, limits, rules=rules, forms=others, newest=newest
    )

    policy = Policy(shipped, provenance=Provenance.of(logs, limits))
    return Appraisal(policy, found, *_explained(shipped, tree, found))


def _wants_tree(params: EvaluateParams, network: Agent, view: EnvAdapter | None) -> bool:
    asked, possible = params.tree or params.ship == "tree", can_distil(network.spec)
    if asked and not possible:
        raise ReverieError(
            "Images, lists of candidates and hundreds of actions give no tree. Set "
            "evaluate.ship to network, and evaluate.tree to null."
        )
    return asked or (
        params.tree is None and view is None and possible and not network.learner.plans
    )


def _distilled(
    network: Agent, ensembles: Ensembles, held_out: HeldOut, limits: Mapping[str, float]
) -> Distilled:
    """On the training episodes alone, and in the worlds that were fitted to them."""
    worlds, training, rollouts = ensembles.simulator, held_out.training, None
    if worlds is not None:
        rollouts = ModelRollouts(worlds, held_out.horizon.steps, held_out.aim, held_out.seed)
    logged = zip(training.outcomes, held_out.earned(training)[1:], strict=True)
    room = [limits.get(name, np.inf) - spent.value for name, spent in logged]
    with one_thread():
        return distil(network, training, rollouts, np.array(room))


def _simulated(seeds: Seeds, view: EnvAdapter, episodes: int, seed: int) -> Simulated:
    kept = play_episodes(seeds.kept, view, episodes, seed, "test")
    last = play_episodes(seeds.last, view, episodes, seed, "test") if seeds.last else kept
    return Simulated(kept, last, seeds.best)


def _explained(
    shipped: Agent, tree: Distilled | None, found: Assessment
) -> tuple[dict[str, Any], explanation.Rows]:
    logs, verdict, rng = found.held_out.logs, found.verdict, generator("reasons")
    width = found.held_out.memory.width + logs.spec.actions.size
    steps = min(EXPLAINED_STEPS, EXPLAINED_NUMBERS // width) * shipped.sample_share
    sample = logs.sample(Part.TEST, round(steps), rng)
    decisions, returns = shipped.decisions(sample), verdict.findings.returns
    importance = explanation.importance(shipped, sample, rng)
    shown = replace(sample, spec=shareable_spec(logs))
    reasons = {
        "reward": logs.reading.get("columns", {}).get("reward"),
        "ranking": records.ranking(found),
        "switches": explanation.switches(shown, decisions),
        "segments": explanation.segments(shown, returns, verdict.gain) if returns else [],
        "importance": _rows(importance),
        "tree": [*describe(tree.agent, shown)] if tree else [],
        "tree_importance": _rows(tree.reliance if tree else {}),
    }
    return reasons, explanation.examples(sample, decisions, [*importance])


def _rows(shares: Mapping[str, float]) -> explanation.Rows:
    return [{"feature": name, "share": share} for name, share in shares.items()]
