"""Reverie in three calls, with no DVC and no files. The stages run the same functions."""

import logging
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import torch

from reverie.choosing.fitting import check_constraints, fit_learners
from reverie.dataset.aim import Aim, AimParams
from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.split import Part, SplitParams
from reverie.imitator.fitting import ImitatorParams, can_imitate, fit_imitator
from reverie.logs.keywords import FIELDS, Keywords, showing_keywords
from reverie.logs.params import ColumnsParams, LogsParams, without_password
from reverie.memory.embedding import embed
from reverie.memory.fitting import TRAINING_STEPS, learn_memory
from reverie.memory.params import HistoryParams
from reverie.memory.simple import simple_memory
from reverie.nets.device import CPU, DeviceName, prepare_device
from reverie.nets.guest import import_scikit_learn, training_as_guest
from reverie.nets.network import Placement
from reverie.ope.evaluator import Evaluator
from reverie.ope.held_out import HeldOut
from reverie.ope.verdict import Verdict, check_limits
from reverie.policy import Policy
from reverie.policy.actor import Actor
from reverie.policy.adapted import Adapted
from reverie.policy.agent import Agent
from reverie.policy.provenance import UNKNOWN, Provenance
from reverie.policy.rule import Rule
from reverie.policy.rule_frame import logged_frame
from reverie.runtime.deadline import share_of_time, within
from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.params import read_params
from reverie.runtime.progress import one_bar
from reverie.runtime.seeding import generator
from reverie.runtime.settings import Index, Positive, parse
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.params import ModelParams
from reverie.simulator.storage import JUDGES, SIMULATOR
from reverie.timeline.importing import import_source
from reverie.training.experience import Embedded
from reverie.training.params import TrainParams
from reverie.workspace.defaults import with_defaults
from reverie.workspace.links import SOURCE

if TYPE_CHECKING:
    import pandas as pd

    from reverie.reporting.page import Report

log = logging.getLogger("reverie")
import_scikit_learn()

AUTO = with_defaults(read_params(SOURCE / "presets/auto.yaml"))
MODELS_SHARE = 0.35
"""Of `minutes`, the most that the memory and the learned simulator take."""


class Current:
    """The version of the logging policy that is in use now."""


@dataclass(frozen=True, eq=False, repr=False)
class Logs:
    """Logged episodes. Printing them shows how they were read."""

    episodes: Episodes
    account: tuple[str, ...]
    """What each column was taken for."""
    warnings: tuple[str, ...]
    _ensembles: dict[tuple[Any, ...], Ensembles] = field(default_factory=dict, init=False)
    """By the seed and the episodes that are judged, so that a second verdict is quick."""
    _latest: dict[tuple[Any, ...], Evaluator] = field(default_factory=dict, init=False)

    @property
    def current(self) -> "Current":
        """For `evaluate(..., against=logs.current)`."""
        if "current" not in self.episodes.reading:
            raise ReverieError("Say which policy is in use now: read_logs(..., current=ITS_ID).")
        return Current()

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each rewarded decision: its id, time, features, action and reward."""
        return logged_frame(self.episodes)

    def __len__(self) -> int:
        return len(self.episodes)

    def __repr__(self) -> str:
        size = f"{len(self):,} episodes, {self.episodes.transitions:,} steps"
        return "\n".join([size, *self.account, *(f"Warning: {each}" for each in self.warnings)])

    def _repr_html_(self) -> str:
        size, *lines = repr(self).splitlines()
        cell = '<td style="text-align:left" colspan="{}">{}</td>'
        rows = (re.split(r"  +", line, maxsplit=1) for line in lines)
        cells = ("".join(cell.format(3 - len(row), escape(x)) for x in row) for row in rows)
        return f"<b>{size}</b><table>{''.join(f'<tr>{each}</tr>' for each in cells)}</table>"


@showing_keywords
def read_logs(source: Any, **settings: Unpack[Keywords]) -> Logs:
    """Read logged decisions. Print the result to see how each column was understood.

    The keywords are the settings under `logs` in params.yaml. Most are recognised if left out.

    Args:
        source: A DataFrame, file or folder with a row for each decision. Or a warehouse: a SQLite
            or DuckDB file, a folder of tables, a dict of DataFrames, a URL or a SparkSession.
        settings: Any of those that follow.
    """
    if unknown := settings.keys() - FIELDS.keys():
        raise ReverieError(f"read_logs takes no {min(unknown)}. {suggestion(min(unknown), FIELDS)}")
    columns = ColumnsParams.model_fields
    is_path = isinstance(source, str | os.PathLike)
    given = {
        "path": without_password(os.fspath(source)) if is_path else "The table",
        "columns": {key: value for key, value in settings.items() if key in columns},
        **{key: value for key, value in settings.items() if key not in columns},
    }
    try:
        imported = import_source(source, parse(LogsParams, given, "logs"))
    except ReverieError as error:
        keywords = "|".join(FIELDS)
        if named := re.search(rf"\blogs\.(?:columns\.)?({keywords})\b", str(error)):
            raise ReverieError(f"{error} In Python, {named[0]} is `{named[1]}=`.") from None
        raise
    for warning in imported.warnings:
        log.warning("Warning: %s", warning)
    episodes = replace(
        imported.episodes, part=imported.parts(SplitParams(**AUTO["collect"]["split"]))
    )
    return Logs(episodes, tuple(imported.lines()), tuple(imported.warnings))


@training_as_guest()
def fit(
    logs: Logs,
    seed: int = 0,
    minutes: float | None = None,
    *,
    gamma: float | None = None,
    per: str = "step",
    horizon: float | None = None,
    limits: Mapping[str, float] | None = None,
    guardrails: Mapping[Any, Mapping[str, Any]] | None = None,
    capacity: Mapping[Any, int] | None = None,
    device: DeviceName = "cpu",
) -> Policy:
    """Train several policies, and return the best by a cautious estimate.

    Three tenths of the episodes are held out for `evaluate`. The recipe is the preset `auto`.

    Args:
        logs: What `read_logs` returned.
        seed: The same seed and logs give the same policy, unless `minutes` is set.
        minutes: About how long to take. The result then depends on the machine's speed.
        gamma: The discount. By default the aim is each episode's plain total reward.
        per: What `gamma` and `horizon` count: "step", or a unit of time such as "day".
        horizon: Only the decisions before so many steps, or days, count.
        limits: The most that each outcome may add up to in an average episode: `{"waste": 25}`.
        guardrails: Rules that it always keeps: `{"call": {"at_most": 2, "per": "7d"}}`.
        capacity: How often an action can be taken in a day, over all episodes: `{"call": 40}`.
        device: "cpu", "cuda", or "auto" for a GPU if there is one. The policy acts on the CPU.
    """
    episodes, seed = _episodes(logs), parse(Index, seed, "seed")
    asked = _asked(episodes, gamma, per, horizon)
    limits = check_limits(limits, episodes)
    check_constraints(guardrails, capacity, episodes)
    seconds = math.inf if minutes is None else 60 * parse(Positive, minutes, "minutes")
    placement, algo = Placement(_device(device)), AUTO["algo"]
    models, train = ModelParams(**AUTO["world_model"]), TrainParams(**AUTO["train"])
    history, imitator = HistoryParams(**AUTO["history"]), ImitatorParams(**AUTO["imitator"])
    ensembles = Ensembles(episodes, models.simulator, seed, device=placement.device)
    wanted = [SIMULATOR]
    is_spare = minutes is None and placement.device == CPU and torch.get_num_threads() > 1
    if is_spare and (judged := _judging(episodes, 0, CPU)) not in logs._ensembles:
        wanted.insert(0, JUDGES)  # on a spare core, so that `evaluate` need not fit them
        logs._ensembles[judged] = ensembles
    with one_bar() as bar, within(seconds):
        bar.begin("Learning a memory and a simulator", 0.35, pieces=len(wanted) + 1)
        with share_of_time(MODELS_SHARE):
            work = partial(learn_memory, episodes, models, history, seed, placement.device)
            memory = ensembles.fit_beside(work, *wanted).memory
        data = Embedded(concatenate(embed(memory, episodes)), memory, None, None)
        if can_imitate(episodes.spec):
            forest, imitated, _ = fit_imitator(data.episodes, imitator, seed)
            data = replace(data, imitator=forest, probabilities=imitated)
        bar.begin("Training and choosing a policy", 0.65, pieces=7)
        trained, _ = fit_learners(
            data,
            ensembles,
            algo,
            train,
            asked=asked,
            placement=placement,
            limits=limits,
            guardrails=guardrails,
            capacity=capacity,
        )
    agent = replace(trained.agent, learner=trained.agent.learner.on_the_cpu())
    return Policy(agent, provenance=Provenance.of(episodes, limits))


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
    episodes, seed = _episodes(logs), parse(Index, seed, "seed")
    aim = _asked(episodes, gamma, per, horizon).aim(episodes)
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
    episodes, seed = _episodes(logs), parse(Index, seed, "seed")
    aim, agent = _asked(episodes, gamma, per, horizon).aim(episodes), policy.agent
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
    share, where = min((agent.sample_share for agent in agents), default=1), _device(device)
    judged = _judging(episodes, seed, where)
    key = *judged, aim, share, memory, episodes.doubts
    if key not in logs._latest:
        if memory is None:
            sample = episodes.sample(Part.TEST, TRAINING_STEPS, generator(seed, "memory"))
            memory = simple_memory(sample, True, HistoryParams(**AUTO["history"]))
        simulator = ModelParams(**AUTO["world_model"]).simulator
        ensembles = logs._ensembles.setdefault(
            judged, Ensembles(episodes, simulator, seed, None, seed, where)
        )
        models, effort = (memory, ensembles.judges), (share, ensembles.diligence)
        held_out = HeldOut(episodes, Part.TEST, *models, aim, seed, *effort, where)
        logs._latest.clear()
        logs._latest[key] = Evaluator(held_out)
    return logs._latest[key]


def _judging(episodes: Episodes, seed: int, device: torch.device) -> tuple[Any, ...]:
    """All that the judges of some logs depend on."""
    return seed, device, np.packbits(np.asarray(episodes.part == Part.TEST)).tobytes()


def _asked(episodes: Episodes, gamma: float | None, per: str, horizon: float | None) -> AimParams:
    """A mistake shows now, before any long work."""
    fields = AimParams.model_fields
    given = {"gamma": gamma, "per": per, "horizon": horizon}
    asked = AimParams(
        **{key: parse(fields[key].rebuild_annotation(), x, key) for key, x in given.items()}
    )
    asked.aim(episodes)
    return asked


def _device(name: DeviceName) -> torch.device:
    return prepare_device(parse(DeviceName, name, "device"))


def _episodes(logs: Logs) -> Episodes:
    if not isinstance(logs, Logs):
        raise ReverieError(f"Pass what reverie.read_logs returns, not a {type(logs).__name__}.")
    return logs.episodes


def _set_apart(episodes: Episodes, known: Sequence[np.ndarray | None], unseen: bool) -> Episodes:
    """The test part is what no actor has seen. Where that is unknown, there is no answer."""
    if not unseen and any(each is None for each in known):
        doubt = f"the policy {UNKNOWN}. If they are all new to it, pass unseen=True"
        episodes = replace(episodes, doubts=(*episodes.doubts, doubt))
    seen = np.any([np.zeros(len(episodes), bool), *(x for x in known if x is not None)], 0)
    if seen.all():
        raise ReverieError("The policy has learnt from every one of these episodes. Bring others.")
    return replace(episodes, part=np.where(seen, Part.TRAINING, Part.TEST).astype(np.int8))
