"""`evaluate` and `report`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from reverie.api.reading import Current, Logs, episodes_of, judges_key
from reverie.api.settings import AUTO, check_aim, check_device
from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.memory.fitting import TRAINING_STEPS
from reverie.memory.params import HistoryParams
from reverie.memory.simple import simple_memory
from reverie.nets.device import DeviceName
from reverie.nets.guest import training_as_guest
from reverie.ope.evaluator import Evaluator
from reverie.ope.held_out import HeldOut
from reverie.ope.verdict import Verdict, check_limits
from reverie.policy import Policy
from reverie.policy.actor import Actor
from reverie.policy.adapted import Adapted
from reverie.policy.agent import Agent
from reverie.policy.provenance import UNKNOWN
from reverie.policy.rule import Rule
from reverie.runtime.errors import ReverieError
from reverie.runtime.progress import one_bar
from reverie.runtime.seeding import generator
from reverie.runtime.settings import Index, parse
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.params import ModelParams

if TYPE_CHECKING:
    from reverie.reporting.page import Report


@training_as_guest()
def evaluate(
    actor: Any,
    logs: Logs,
    *,
    gamma: float | None = None,
    per: str = "step",
    horizon: float | None = None,
    seed: int = 0,
    limits: Mapping[str, float] | None = None,
    unseen: bool = False,
    against: Any = None,
    device: DeviceName = "cpu",
) -> Verdict:
    """Estimate how much a policy or a rule gains over the logs, with a 95% interval.

    A policy is judged on the episodes that it did not learn from, and a rule on all of them.

    Args:
        actor: A `Policy`; one action, to be taken always; or a function from a DataFrame to an
            action for each row, or to each action's chance. The frame holds the features, `step`,
            `previous_action` and `previous_reward`.
        logs: What `read_logs` returned.
        gamma, per, horizon: How an episode's rewards are added up, as for `fit`.
        seed: Of the simulator that helps to judge.
        limits: Limits on outcomes to check. By default, those that the policy was fitted with.
        unseen: Your word that the policy learnt from none of these logs, where it cannot tell.
        against: Another policy or rule, or `logs.current`, to measure the gain over.
        device: As for `fit`.
    """
    episodes, seed = episodes_of(logs), parse(Index, seed, "seed")
    aim = check_aim(episodes, gamma, per, horizon).aim(episodes)
    limits = _limits(limits, actor, episodes)
    actors = [actor] if against is None or isinstance(against, Current) else [actor, against]
    acting, seen = zip(*(_acting(each, episodes) for each in actors), strict=True)
    agents = [each.agent for each in actors if isinstance(each, Policy)]
    with one_bar() as bar:
        bar.begin("Judging it on held-out episodes", 1)
        evaluator = _evaluator(logs, _set_apart(episodes, seen, unseen), aim, seed, agents, device)
        ours, *theirs = map(evaluator.evidence, acting)
        if theirs:
            over = f"the other {'policy' if isinstance(against, Policy) else 'rule'}"
            return replace(evaluator.verdict(ours, theirs[0], over), ceilings=limits)
        verdict = evaluator.with_current(acting[0], evaluator.verdict(ours))
    if isinstance(against, Current) and verdict.over_current:
        verdict = verdict.over_current
    return replace(verdict, ceilings=limits)


@training_as_guest()
def report(
    policy: Policy,
    logs: Logs,
    *,
    gamma: float | None = None,
    per: str = "step",
    horizon: float | None = None,
    seed: int = 0,
    rules: Mapping[str, Any] | None = None,
    unseen: bool = False,
    device: DeviceName = "cpu",
) -> "Report":
    """The page for a manager: a recommendation, and pictures of why. `.save(path)` writes it.

    Args:
        policy: What `fit` or `Policy.load` returned.
        logs: What `read_logs` returned.
        gamma, per, horizon, seed, unseen, device: As for `evaluate`.
        rules: Rules to show beside the policy, by name. They are judged on the same episodes.
    """
    from reverie.evaluation.appraisal import appraise_alone
    from reverie.evaluation.records import as_files
    from reverie.reporting.page import Report
    from reverie.reporting.results import Results

    if not isinstance(policy, Policy):
        raise ReverieError(f"Pass a reverie.Policy, not a {type(policy).__name__}.")
    episodes, seed = episodes_of(logs), parse(Index, seed, "seed")
    aim, agent = check_aim(episodes, gamma, per, horizon).aim(episodes), policy.agent
    adapted = Adapted(agent, episodes.spec)
    named = {str(name): _acting(rule, episodes)[0] for name, rule in (rules or {}).items()}
    apart = _set_apart(episodes, [adapted.has_seen(episodes, policy.provenance)], unseen)
    with one_bar() as bar:
        bar.begin("Judging it on held-out episodes", 1)
        evaluator = _evaluator(logs, apart, aim, seed, [agent], device)
        shipped = agent if agent.spec == episodes.spec else adapted
        found = appraise_alone(shipped, evaluator, named, _limits(None, policy, episodes))
    return Report(Results("policy", as_files(found, logs.warnings).get))


def _limits(given: Any, actor: Any, episodes: Episodes) -> dict[str, float]:
    if given is None and isinstance(actor, Policy) and actor.provenance:
        given = {k: x for k, x in actor.provenance.limits.items() if k in episodes.outcomes}
    return check_limits(given, episodes)


def _acting(actor: Any, episodes: Episodes) -> tuple[Actor, np.ndarray | None]:
    """With whether it learnt from each episode, if that can be known."""
    if not isinstance(actor, Policy):
        return Rule(episodes.spec, actor).tried_on(episodes), np.zeros(len(episodes), bool)
    adapted = Adapted(actor.agent, episodes.spec)
    return adapted, adapted.has_seen(episodes, actor.provenance)


def _evaluator(
    logs: Logs, episodes: Episodes, aim: Aim, seed: int, agents: list[Agent], device: DeviceName
) -> Evaluator:
    """The estimators work in a policy's own memory where they can, as in the pipeline."""
    memory = next((each.memory.shared for each in agents if each.spec == episodes.spec), None)
    share, where = min((agent.sample_share for agent in agents), default=1), check_device(device)
    judged = judges_key(episodes, seed, where)
    key = *judged, aim, share, memory, episodes.doubts
    if key not in logs._latest:
        if memory is None:
            sample = episodes.sample(Part.TEST, TRAINING_STEPS, generator(seed, "memory"))
            memory = simple_memory(sample, True, HistoryParams(**AUTO["history"]))
        simulator = ModelParams(**AUTO["world_model"]).simulator
        ensembles = logs._ensembles.setdefault(
            judged, Ensembles(episodes, simulator, seed, None, seed, where)
        )
        held_out = HeldOut(
            episodes,
            Part.TEST,
            memory,
            ensembles.judges,
            aim,
            seed,
            sample_share=share,
            diligence=ensembles.diligence,
            device=where,
        )
        logs._latest.clear()
        logs._latest[key] = Evaluator(held_out)
    return logs._latest[key]


def _set_apart(episodes: Episodes, known: Sequence[np.ndarray | None], unseen: bool) -> Episodes:
    """The test part is what no actor has seen. Where that is unknown, there is no answer."""
    if not unseen and any(each is None for each in known):
        doubt = f"the policy {UNKNOWN}. If they are all new to it, pass unseen=True"
        episodes = replace(episodes, doubts=(*episodes.doubts, doubt))
    seen = np.any([np.zeros(len(episodes), bool), *(x for x in known if x is not None)], 0)
    if seen.all():
        raise ReverieError("The policy has learnt from every one of these episodes. Bring others.")
    return replace(episodes, part=np.where(seen, Part.TRAINING, Part.TEST).astype(np.int8))
