"""The whole of evaluation, in the order that data moves through it:

trained seeds → the form that ships → its verdict and its rivals' → its reasons
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reverie.dataset.privacy import shareable_spec
from reverie.dataset.split import Part
from reverie.envs.adapter import EnvAdapter
from reverie.evaluation import explanation, records
from reverie.evaluation.assessment import Assessment, Baseline, Rival, Simulated, assess
from reverie.evaluation.distilling import can_distil, describe, distil
from reverie.evaluation.newest import NewestEpisodes
from reverie.evaluation.params import EvaluateParams
from reverie.nets.device import one_thread, prepare_device
from reverie.ope.evaluator import Evaluator
from reverie.ope.held_out import HeldOut
from reverie.ope.rollouts import ModelRollouts
from reverie.ope.verdict import check_limits
from reverie.policy import Policy
from reverie.policy.actor import Actor
from reverie.policy.adapted import Adapted
from reverie.policy.agent import Agent
from reverie.policy.playing import play_episodes
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import generator
from reverie.simulator.ensembles import Ensembles

PLAYED_EPISODES = 100
EXPLAINED_STEPS, EXPLAINED_NUMBERS = 5000, 2_000_000
TREES_EFFORT = 0.6
"""Of the rollouts that choose among trees. The one that is chosen then gets a whole verdict."""


class Seeds(NamedTuple):
    kept: Agent
    last: Agent | None
    """The same seeds at their last epoch, if that is not the one that was kept."""
    best: int


def appraise(
    seeds: Seeds,
    ensembles: Ensembles,
    params: EvaluateParams,
    *,
    view: EnvAdapter | None,
    limits: Mapping[str, float] | None,
    rules: Mapping[str, Actor],
    baseline: Policy | None,
) -> Assessment:
    prepare_device("cpu")
    logs, seed, network = ensembles.logs, ensembles.seed, seeds.kept.only(seeds.best)
    limits, live = check_limits(limits, logs), Baseline.of(baseline, logs) if baseline else None
    held_out = HeldOut(
        logs,
        Part.TEST,
        network.memory.shared,
        ensembles.judges,
        params.aim(logs),
        ensembles.judges_seed,
        sample_share=network.sample_share,
        diligence=ensembles.diligence,
        device=ensembles.device,
    )

    named = {Rival("rule", name): rule for name, rule in rules.items()}
    tree, shipped, forms = None, network, {}
    if _wants_tree(params, network, view):
        tree = _distilled(network, ensembles, held_out, limits)
        forms = {Rival("tree"): tree, Rival("network"): network}
        shipped = forms.pop(Rival(params.ship))

    played = seeds if shipped is network else Seeds(shipped, None, 0)
    episodes = params.episodes or round(PLAYED_EPISODES * network.sample_share)
    simulated = _simulated(played, view, episodes, seed) if view else None
    found = assess(shipped, Evaluator(held_out), simulated, live, {**named, **forms}, limits)
    if named:
        everywhere = _on_all_episodes(held_out, ensembles)
        verdicts = map(everywhere.verdict, everywhere.evidence_on([*named.values()]))
        found = replace(found, rivals={**found.rivals, **dict(zip(named, verdicts, strict=True))})
    if live and live.known is not None:
        newest = NewestEpisodes.of(shipped, live.actor, live.known, held_out, ensembles)
        found = replace(found, newest=newest)
    return _explained(found, tree)


def appraise_alone(
    shipped: Agent | Adapted,
    evaluator: Evaluator,
    rules: Mapping[str, Actor],
    limits: Mapping[str, float],
) -> Assessment:
    """With no pipeline behind it. The tree learns from the logged states alone."""
    held_out, tree = evaluator.held_out, None
    rivals = {Rival("rule", name): rule for name, rule in rules.items()}
    if isinstance(shipped, Agent) and can_distil(shipped.spec) and not shipped.learner.plans:
        tree = distil(shipped, held_out.training, None, np.zeros(0))
        rivals[Rival("tree")] = tree
    return _explained(assess(shipped, evaluator, None, None, rivals, limits), tree)


def _on_all_episodes(held_out: HeldOut, ensembles: Ensembles) -> Evaluator:
    """A rule has learnt from none, so every episode counts."""
    logs = replace(held_out.logs, part=np.full(len(held_out.logs), Part.TEST, np.int8))
    worlds = replace(ensembles, logs=logs, folder=None).judges
    return Evaluator(replace(held_out, logs=logs, worlds=worlds, sample_share=1))


def _wants_tree(params: EvaluateParams, network: Agent, view: EnvAdapter | None) -> bool:
    asked, possible = params.tree or params.ship == "tree", can_distil(network.spec)
    if asked and not possible:
        raise ReverieError(
            "Images, lists of candidates and hundreds of actions give no tree. Set "
            "evaluate.ship to network, and evaluate.tree to null."
        )
    if params.ship == "tree" and network.advantages and network.advantages.scarce:
        raise ReverieError(
            "A tree cannot say who gains most from a scarce action. With a capacity, set "
            "evaluate.ship to network."
        )
    return asked or (
        params.tree is None and view is None and possible and not network.learner.plans
    )


def _distilled(
    network: Agent, ensembles: Ensembles, held_out: HeldOut, limits: Mapping[str, float]
) -> Agent:
    """On the training episodes alone, and in the worlds that were fitted to them."""
    worlds, training, rollouts = ensembles.simulator, held_out.training, None
    if worlds is not None:
        worlds = worlds.to(ensembles.device)
        steps, effort = held_out.horizon.steps, TREES_EFFORT * ensembles.diligence**0.5
        rollouts = ModelRollouts(worlds, steps, held_out.aim, ensembles.seed, effort)
    logged = zip(training.outcomes, held_out.earned(training)[1:], strict=True)
    room = [limits.get(name, np.inf) - spent.value for name, spent in logged]
    with one_thread():
        return distil(network, training, rollouts, np.array(room))


def _simulated(seeds: Seeds, view: EnvAdapter, episodes: int, seed: int) -> Simulated:
    kept = play_episodes(seeds.kept, view, episodes, seed, "test")
    last = play_episodes(seeds.last, view, episodes, seed, "test") if seeds.last else kept
    return Simulated(kept, last, seeds.best)


def _explained(found: Assessment, tree: Agent | None) -> Assessment:
    shipped = found.shipped
    logs, verdict, rng = found.held_out.logs, found.verdict, generator("reasons")
    width = found.held_out.memory.width + logs.spec.actions.size
    steps = min(EXPLAINED_STEPS, EXPLAINED_NUMBERS // width) * shipped.sample_share
    sample = logs.sample(Part.TEST, round(steps), rng)
    decisions, breakdown = shipped.decisions(sample), verdict.evidence.breakdown
    segments = []
    shown = replace(sample, spec=shareable_spec(logs))
    if breakdown and math.isfinite(verdict.gain):
        segments = explanation.segments(shown, breakdown, verdict.gain)
    importance = explanation.importance(shipped, sample, rng)
    spoken = {each.name: each.spoken for each in logs.spec.features}
    reasons = {  # Each is a list, so that DVC shows none among the metrics.
        "reward": [logs.reading.get("columns", {}).get("reward")],
        "ranking": records.ranking(found),
        "switches": explanation.switches(shown, decisions),
        "segments": segments,
        "importance": [
            {"feature": name, "share": share, "words": spoken[name]}
            for name, share in importance.items()
        ],
        "tree": [*describe(tree, shown)] if tree else [],
        "exploration": [explanation.exploration(shipped, shown, decisions)],
        "capacity": [[str(name), [*map(list, x.curve)]] for name, x in found.agent.scarce.items()],
    }
    examples = explanation.examples(sample, decisions, [*importance])
    return replace(found, reasons=reasons, examples=examples)
