"""Which column is which: as the settings say, or else by its usual name."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reverie.dataset.arithmetic import operands
from reverie.dataset.durations import EARLIEST_DATE
from reverie.dataset.values import name_key
from reverie.logs import names as usual
from reverie.logs.checks.report import Report, listed
from reverie.logs.names import in_numbered_order, matching, squeezed
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Cells
from reverie.logs.reading.ids import combined
from reverie.runtime.errors import ReverieError

FLAGS = ("terminated", "truncated", "done", "start", "closing")
AFTER = "known only after the action"
OTHER_REWARDS = " It may also be arithmetic, such as -cost, or '' to imitate logs that have none."


@dataclass(frozen=True)
class Roles:
    single: dict[str, str]
    """The column of each role that takes just one, such as reward."""
    episode: list[str]
    action: list[str]
    terms: dict[str, str]
    """The column behind each name in the reward, which may be arithmetic over several."""
    observation: list[str]
    following: dict[str, str]
    """For each observation column, the one that holds its next value. Empty if any lacks one."""
    outcomes: list[str]
    weight: str | None
    """A column that may say how many rows each stands for, and that nobody has named."""
    spare: list[str]
    """The columns that could still turn out to be an id or a clock."""

    @property
    def clock(self) -> str | None:
        return self.get("step") or self.get("time")

    def get(self, role: str) -> str | None:
        return self.single.get(role)


def recognise(sample: Mapping[str, Cells], file: str, params: LogsParams, report: Report) -> Roles:
    """`sample` holds every column, with the values of the first rows."""
    given = params.columns

    def named(setting: str, patterns: Iterable[str]) -> list[str]:
        return usual.named(setting, patterns, sample, file)

    formula = given.reward or ""
    whole = (
        formula in sample
        or operands(formula) == (formula,)
        or (
            matching([formula], sample)
            and not all(matching([x], sample) for x in operands(formula))
        )
    )
    terms = {} if whole else {x: named("columns.reward", [x])[0] for x in operands(formula)}
    chosen = {
        role: named(f"columns.{role}", [value] if isinstance(value, str) else value)
        for role, value in given
        if value is not None and not (role == "reward" and terms)
    }
    if terms:
        chosen["reward"] = [*terms.values()]
    outcomes = named("outcomes", params.outcomes)
    ignored = matching(params.ignore, sample)
    # A wide pattern such as * yields to the usual names. A column named outright does not.
    outright = matching([p for p in given.observation or () if "*" not in p], sample)
    outright = [name for name in outright if name not in (*outcomes, *ignored)]
    spoken = {n for role, names in chosen.items() if role != "observation" for n in names}
    spoken |= {*outcomes, *ignored, *outright}
    free = {name: cells for name, cells in sample.items() if name not in spoken}
    _recognise_usual(free, chosen, sample)
    weights = (name for name in (*free, *outright) if usual.WEIGHT.fullmatch(name_key(name)))
    if weight := None if "weight" in chosen else next(weights, None):
        free.pop(weight, None)
        report.left_out[weight] = "a row's weight"
    for role in ("action", "reward"):
        if not chosen.get(role) and (role, given.reward) != ("reward", ""):
            known = [part.name for cells in sample.values() for part in _named_parts(cells)]
            raise ReverieError(
                f"{file} has no column that Reverie knows as the {role}. Set logs.columns.{role} "
                f"to one of: {listed(known, 50)}.{OTHER_REWARDS * (role == 'reward')}"
            )

    rivals = _other_actions(free, [sample[name] for name in chosen["action"]])
    if rivals and given.action is None:
        raise ReverieError(
            f"{file} has both {chosen['action'][0]} and {rivals[0]}, and they differ. Set "
            "logs.columns.action to the one that was carried out, or to both. If one was decided "
            "after the other, set logs.stages."
        )
    before = _known_terms([*terms.values()], sample, params)
    before = [name for name in before if name not in (*outcomes, *ignored, *chosen["action"])]
    possible = {name: cells for name, cells in sample.items() if name in free or name in before}
    observation = [n for n in chosen.pop("observation", ()) if n in possible or n in outright]
    if given.observation is None:
        filled = [role for role in usual.USUAL if chosen.get(role)]
        observation = _features(possible, filled, rivals, report)
    observation += [n for n in matching(params.known_before, before) if n not in observation]
    if between := _between_actions(list(sample), chosen["action"], observation, params):
        report.doubts.append(
            f"{listed(between, 3)} stands between the actions {listed(chosen['action'])}, as if "
            "they were taken one after another. If so, set logs.stages; if they were taken "
            "together, list it in logs.known_before"
        )
    following = _pair(observation, chosen.pop("next_observation", None), free, file)
    action, episode = chosen.pop("action"), chosen.pop("episode", [])
    single = {role: chosen[role][0] for role in usual.USUAL if chosen.get(role)}
    single |= {"reward": formula} if terms else {}

    report.columns |= {"episode": episode[0] if len(episode) == 1 else episode} if episode else {}
    report.columns |= {**single, "action": action, "observation": observation}
    for title, names in (("next_observation", [*following.values()]), ("outcomes", outcomes)):
        if names:
            report.found[title] = listed(names)
    taken: set[str | None] = {
        *single.values(),
        *episode,
        *action,
        *terms.values(),
        *following.values(),
        *outcomes,
    }
    used = {*taken, *observation}
    reasons = report.left_out | dict.fromkeys(ignored, "in logs.ignore")
    other = "not part of the observation"
    report.left_out = {name: reasons.get(name, other) for name in sample if name not in used}
    taken |= {*outright, *(name for name, why in reasons.items() if why == AFTER), weight}
    spare = [name for name in sample if name not in taken]
    return Roles(single, episode, action, terms, observation, following, outcomes, weight, spare)


def _known_terms(terms: list[str], sample: Mapping[str, Cells], params: LogsParams) -> list[str]:
    """The reward's columns that came before the decision, as `before` in after - before does.

    A pattern that covers them all tells none apart.
    """
    known = []
    for pattern in (*(params.columns.observation or ()), *params.known_before):
        covered = matching([pattern], terms)
        known += covered if "*" not in pattern or len(covered) < len(terms) else []
    return known + [n for n in terms if usual.is_baseline(n, terms) or _is_observation(sample[n])]


def _other_actions(free: Mapping[str, Cells], action: list[Cells]) -> list[str]:
    """The columns that are also called the action, yet are more than another spelling of it."""
    others = [cells for name, cells in free.items() if squeezed(name) in usual.USUAL["action"]]
    if len(action) > 1 or any(pa.types.is_nested(x.array.type) for x in (*action, *others)):
        return []

    def differs(other: Cells) -> bool:
        ours, theirs = (cells.distinct(repr)[1] for cells in (action[0], other))
        return len(ours) == len(theirs) and combined([ours, theirs]).max() > ours.max()

    return [other.name for other in others if differs(other)]


def _between_actions(
    header: list[str], action: list[str], observation: list[str], params: LogsParams
) -> list[str]:
    """Features that nobody named, between actions such as A1 and A2, or a first and a second."""
    places = [header.index(name) for name in action]
    unranked = (usual.ORDINAL.sub("", name_key(name)).strip("_") for name in action)
    if params.columns.observation is not None or not usual.are_numbered(unranked):
        return []
    between = header[min(places) : max(places)]
    return [n for n in between if n in observation and not usual.fits(params.known_before, n)]


def _named_parts(cells: Cells) -> list[Cells]:
    nested = pa.types.is_struct(cells.array.type)
    return [part for field in cells.fields() for part in _named_parts(field)] if nested else [cells]


def _recognise_usual(
    free: dict[str, Cells], chosen: dict[str, list[str]], sample: Mapping[str, Cells]
) -> None:
    """Move columns from `free` to the roles that `chosen` leaves open."""

    def take(role: str, spellings: list[str], fits: Callable[[str, Cells], bool]) -> None:
        found = (name for spelling in spellings for name in free if squeezed(name) == spelling)
        if role not in chosen and (name := next((n for n in found if fits(role, free[n])), None)):
            chosen[role] = [free.pop(name).name]

    def values_agree(role: str, cells: Cells) -> bool:
        if role == "episode":  # In a table of single decisions, a user's id is only a feature.
            return any(chosen.get(mark) for mark in ("step", *FLAGS))
        if role in ("step", "time"):
            episode = None if chosen.get("step") else chosen.get("episode")
            return bool(episode and _orders(cells, sample[episode[0]], whole=role == "step"))
        return True

    for role, spellings in usual.USUAL.items():
        take(role, spellings, _could_be)
    parts = [name for name in free if usual.ACTION_PART.fullmatch(name_key(name))]
    if parts and "action" not in chosen:
        chosen["action"] = in_numbered_order([free.pop(name).name for name in parts])
    for role, spellings in usual.DOUBTFUL.items():
        take(role, spellings, values_agree)


def _could_be(role: str, cells: Cells) -> bool:
    """A `time` of "morning" or of 14, and a `timeout` of 30, are features."""
    if role not in ("time", "truncated"):
        return True
    numbers = cells.plain_numbers()
    if role == "truncated":
        return numbers is None or not (numbers > 1).any()
    if numbers is not None and squeezed(cells.name) == "time":
        return bool((numbers > EARLIEST_DATE).any())
    return not cells.is_text or cells.any_match(r"\d")


def _orders(cells: Cells, episode: Cells, whole: bool) -> bool:
    """Whether a column holds numbers that never repeat within an episode."""
    try:
        numbers, codes = cells.numbers(), episode.distinct(repr)[1]
    except ReverieError:
        return False
    if len(numbers) != len(codes) or cells.is_empty or (whole and (numbers % 1 > 0).any()):
        return False
    return len(np.unique(codes + 1j * numbers, equal_nan=False)) == len(numbers)


def _features(
    free: Mapping[str, Cells], filled: list[str], rivals: list[str], report: Report
) -> list[str]:
    """The columns that call themselves the observation, or else all that could be features."""
    keys = {name: name_key(name) for name in free}
    present = set(keys.values())
    for name, key in keys.items():
        following = usual.NEXT.fullmatch(key)
        if following and (following[1] or following[2]) in present:
            report.left_out[name] = AFTER
        elif name not in rivals and any(
            squeezed(name) in usual.USUAL[r] and _could_be(r, free[name]) for r in filled
        ):
            report.left_out[name] = "another column has its role"
        for reason, pattern in usual.NEVER_FEATURES.items():
            if pattern.fullmatch(key):
                report.left_out[name] = reason
    possible = [name for name in free if name not in report.left_out]
    labelled = [name for name in possible if _is_observation(free[name])]
    report.observation_guessed = not labelled
    return in_numbered_order(labelled or possible)


def _is_observation(cells: Cells) -> bool:
    """A list or map called `state` is the whole observation. A single `state` may be Texas."""
    key = name_key(cells.name)
    if usual.OBSERVATION_IF_NESTED.fullmatch(key):
        return pa.types.is_nested(cells.unpacked().array.type)
    return bool(usual.OBSERVATION.fullmatch(key)) and not usual.ABOUT_THE_OBSERVATION.fullmatch(key)


def _pair(
    observation: list[str], given: list[str] | None, free: Mapping[str, Cells], file: str
) -> dict[str, str]:
    if given and len(given) != len(observation):
        raise ReverieError(
            f"logs.columns.next_observation names {len(given)} columns of {file}, but the "
            f"observation has {len(observation)}. List them in the same order."
        )
    if given is not None:
        return dict(zip(observation, given, strict=False))
    matches = {name: usual.NEXT.fullmatch(name_key(name)) for name in free}
    nexts = {m[1] or m[2]: name for name, m in matches.items() if m and name not in observation}
    if all(name_key(name) in nexts for name in observation):
        return {name: nexts[name_key(name)] for name in observation}
    others = [nexts[key] for key in ("obs", "observation", "observations", "state") if key in nexts]
    return {observation[0]: others[0]} if others and len(observation) == 1 else {}
