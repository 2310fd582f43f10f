"""What was chosen at each step, from which options, and how likely it was."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from reverie.dataset.columns import in_chunks
from reverie.dataset.spec import ActionPart, Actions, DiscreteActions, Label, ParametricActions
from reverie.logs.checks.report import listed
from reverie.logs.names import LOGARITHMIC, squeezed
from reverie.logs.reading import parts, spaces
from reverie.logs.reading.candidates import Candidates
from reverie.logs.reading.layout import Layout
from reverie.logs.reading.legal import UNKNOWN
from reverie.logs.reading.spaces import Steps
from reverie.logs.reading.table import Table
from reverie.runtime.errors import ReverieError


@dataclass(frozen=True)
class Choices:
    """The columns of `Episodes` that have to do with the action."""

    space: Actions
    action: np.ndarray
    legal: np.ndarray | None = None
    candidates: np.ndarray | None = None


def read_choices(table: Table, layout: Layout, simulated: Actions | None) -> Choices:
    steps = Steps(table.actions, layout.steps, table.origins)
    if table.candidates:
        return _parametric(table, table.candidates, layout, steps, simulated)
    declared = bool(table.params.actions or table.params.action_low or simulated)
    chosen = parts.find_choices(steps, declared, table.params.actions == "discrete")
    if len(chosen) == steps.size:
        return _discrete(table, layout, *parts.combine(steps, chosen), None)
    if chosen:
        _without_legal(table, "the actions are not discrete")
        space, vectors = parts.mix(table, steps, chosen)
        return Choices(space, layout.place(vectors.clip(space.low, space.high).astype(np.float32)))
    continuous = spaces.is_continuous(steps, table.params, simulated)
    listing = table.columns.keys() & {"legal", "next_legal", "propensity"}
    if not continuous and (
        declared or listing or not spaces.are_amounts(steps, table.columns["reward"])
    ):
        return _discrete(table, layout, steps, {}, simulated)
    _without_legal(table, "the actions are not discrete")
    space = spaces.continuous_space(steps, table.params, simulated, table.report)
    if not continuous:
        table.report.notes.append(
            "The many actions are read as amounts. For labels, set logs.actions: discrete."
        )
        space = space.model_copy(
            update={"parts": (ActionPart(name=steps.logged.column, whole=True),)}
        )

    def block(part: slice) -> np.ndarray:
        action = table.actions.numbers[layout.rows[part]].clip(space.low, space.high)
        return np.where(layout.is_step[part, None], action, 0).astype(np.float32)

    return Choices(space, in_chunks(block, len(layout.rows)))


def read_propensity(table: Table, layout: Layout, choices: Choices) -> np.ndarray | None:
    if (logged := table.columns.get("propensity")) is None:
        return None
    name, discrete = table.roles.single["propensity"], choices.action.ndim == 1
    if logged.shape[1] > 1 and (not discrete or logged.shape[1] != choices.space.size):
        problem = f"there are {logged.shape[1]} probabilities, but not as many discrete actions."
        raise table.fault(layout.steps[0], "propensity", problem)
    values = logged[layout.steps, choices.action[layout.is_step] if logged.shape[1] > 1 else 0]
    if squeezed(name) in LOGARITHMIC:
        values = np.exp(values.clip(max=80))
    if (wrong := (values < 0) | (discrete & (values > 1.001))).any():
        problem = f"{values[wrong.argmax()]:g} is not a probability. It must be between 0 and 1."
        raise table.fault(layout.steps[wrong.argmax()], "propensity", problem)
    if (zero := values == 0).any():
        table.report.warnings.append(
            f"{name} is 0 for {zero.sum():,} actions that were taken, which is read as unknown."
        )
        values[zero] = np.nan
    if np.isnan(values).all():
        del table.report.columns["propensity"]
        table.report.left_out[name] = "no values"
        return None
    return layout.place(values.clip(max=1 if discrete else None))


def _without_legal(table: Table, reason: str) -> None:
    for role in ("legal", "next_legal"):
        if name := table.report.columns.pop(role, None):
            table.report.left_out[str(name)] = reason
        if getattr(table.params.columns, role):
            raise ReverieError(
                f"logs.columns.{role} cannot be kept to, since {reason}. Leave it out or, if the "
                "actions are a few choices, set logs.actions: discrete."
            )


def _discrete(
    table: Table,
    layout: Layout,
    steps: Steps,
    meanings: Mapping[Label, dict[str, Label]],
    simulated: Actions | None,
) -> Choices:
    logged, index, grid = spaces.logged_labels(steps, simulated, table.stated.get("grid"))
    mask_width = table.legal.mask_width(numbered=any(label in (0, 1) for label in logged))
    _find_fallback(table, layout, logged, index)
    offered = {
        *table.stated.get("labels", ()),
        *(() if mask_width or meanings else table.legal.labels()),
    }
    probabilities = table.columns["propensity"].shape[1] if "propensity" in table.columns else 1
    width = math.prod(grid) if grid else mask_width or probabilities
    labels = spaces.complete_labels(steps, logged, index, offered, width, simulated)
    if isinstance(simulated, DiscreteActions):
        grid = simulated.grid
    position = {label: i for i, label in enumerate(labels)}
    action = layout.place(np.array([position[label] for label in logged], np.int64)[index])
    space = spaces.discrete_space(
        labels, grid, bool(table.params.actions or simulated), table.report
    )
    if grid and isinstance(simulated, DiscreteActions):
        space = space.model_copy(update={"dtype": simulated.dtype})
    if meanings:
        space = space.model_copy(update={"combinations": tuple(meanings[x] for x in labels)})
    if (mask_width or probabilities > 1) and not simulated and isinstance(labels[-1], str):
        table.report.notes.append(f"Lists over the actions are read as {listed(labels)}.")
    if not {"legal", "next_legal"} & table.columns.keys():
        return Choices(space, action, _by_stage(table, layout, action, len(labels)))

    role = "legal" if "legal" in table.columns else "next_legal"
    if mask_width not in (None, len(labels)):
        raise table.fault(
            layout.steps[0],
            role,
            f"the mask has {mask_width} values, but the actions are {listed(labels)}. "
            "Log the labels of the legal actions instead.",
        )
    codes = _legal_codes(table, layout)
    masks = table.legal.masks(labels, are_masks=mask_width is not None)
    illegal = ~masks[codes, action]
    steps.refuse(illegal[layout.is_step], f"is not legal by the column {table.roles.get(role)}.")
    return Choices(space, action, in_chunks(lambda part: masks[codes[part]], len(codes)))


def _find_fallback(table: Table, layout: Layout, logged: list[Label], index: np.ndarray) -> None:
    """Where the column is a flag, the commonest action on the rows where it is false."""
    legal, given = table.legal, table.params.fallback_action
    flagged = "legal" in table.columns and legal.is_flag
    if given is not None and not (flagged and legal.fallback in logged):
        raise ReverieError(
            f"logs.fallback_action must be one of the actions ({listed(logged)}), and "
            "logs.columns.legal a column of true and false."
        )
    if flagged and given is None and legal.labels():
        withheld = legal.withheld()[table.columns["legal"][layout.steps]]
        if not withheld.any():
            raise ReverieError(
                f"{table.roles.get('legal')} is never false, so the logs do not show which action "
                "is legal then. Set logs.fallback_action."
            )
        legal.fallback = logged[np.bincount(index[withheld]).argmax()]
        table.report.found["legal flag"] = f"where it is false, only {legal.fallback} is legal"


def _by_stage(table: Table, layout: Layout, action: np.ndarray, size: int) -> np.ndarray | None:
    """Where the stages choose among different actions, each may take only its own."""
    if not table.params.stages:
        return None
    stage = table.columns["step"][layout.rows].astype(int)
    offered = np.zeros((stage.max() + 1, size), bool)
    offered[stage[layout.is_step], action[layout.is_step]] = True
    return None if offered.all() else offered[stage] | ~layout.is_step[:, None]


def _legal_codes(table: Table, layout: Layout) -> np.ndarray:
    """Each position's own list, or else the one that the step before it gave as next."""
    codes = np.full(len(layout.rows), UNKNOWN, np.int32)
    if "legal" in table.columns:
        codes = table.columns["legal"][layout.rows]
        codes[layout.ends[~layout.closed]] = UNKNOWN
    if "next_legal" in table.columns:
        foretold = np.roll(layout.place(table.columns["next_legal"][layout.steps]), 1)
        codes = np.where(codes == UNKNOWN, foretold, codes)
    return codes


def _parametric(
    table: Table, candidates: Candidates, layout: Layout, steps: Steps, simulated: Actions | None
) -> Choices:
    counts = candidates.counts[layout.rows]
    counts[layout.ends[~layout.closed]] = 0
    index = table.actions.numbers[layout.steps, 0]
    inside = (index >= 0) & (index < counts[layout.is_step]) & (index % 1 == 0) & (steps.size == 1)
    steps.refuse(~inside, "is not an index, from 0, into the row's candidates.")
    space = ParametricActions(features=candidates.features, size=int(counts.max()))
    if isinstance(simulated, ParametricActions) and len(simulated.features) == len(space.features):
        space = simulated.model_copy(update={"size": max(space.size, simulated.size)})
    legal = in_chunks(lambda part: np.arange(space.size) < counts[part, None], len(counts))
    padded = candidates.padded(layout.rows, legal)
    legal[counts == 0, 0] = True  # A maximum over nothing would be infinite.
    _without_legal(table, "the candidates are the legal actions")
    table.report.found["actions"] = f"up to {space.size} candidates, with {listed(space.features)}"
    return Choices(space, layout.place(index.astype(np.int64)), legal, padded)
