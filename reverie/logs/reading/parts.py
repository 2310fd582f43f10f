"""An action of several named columns, some of which are choices: a channel and a tone, or a mode
and an amount. Choices alone are their logged combinations. Beside an amount, each is one-hot."""

from dataclasses import replace

import numpy as np

from reverie.dataset.spec import ActionPart, ContinuousActions, Label
from reverie.logs import limits
from reverie.logs.checks.report import listed
from reverie.logs.reading import spaces
from reverie.logs.reading.actions import NOT_A_NAME, LoggedActions, counts_from_zero
from reverie.logs.reading.ids import combined
from reverie.logs.reading.labels import label_order
from reverie.logs.reading.spaces import Steps
from reverie.logs.reading.table import Table

Chosen = dict[int, tuple[list[Label], np.ndarray]]
"""For the columns that are choices: the labels, and each step's index among them."""


def find_choices(steps: Steps, declared: bool, discrete: bool) -> Chosen:
    """Where a setting or a simulator has `declared` the kind of action, only names are choices.
    But columns that are said to be `discrete`, and are no cells of a grid, are choices too."""
    chosen = {}
    gridless = discrete and not (steps.named.any() or steps.all(counts_from_zero).all())
    for index in range(len(steps.logged.parts)):
        part = replace(steps, logged=steps.logged.only([index]))
        part.refuse(~part.logged.taken()[part.rows], f"is empty. {spaces.BLANK}")
        numbers = np.unique(part.logged.numbers[part.rows][~part.named])
        few = len(numbers) <= limits.FEW_NUMBERS and not (numbers % 1).any()
        part.refuse(part.named & (not few), "is not a number like the others.")
        if gridless or (few and (steps.named.any() or not declared)):
            labels, each, _ = spaces.logged_labels(part, None)
            ordered = sorted(labels, key=label_order)
            chosen[index] = ordered, np.array([*map(ordered.index, labels)])[each]
    return chosen


def combine(steps: Steps, chosen: Chosen) -> tuple[Steps, dict[Label, dict[str, Label]]]:
    """The same steps with one label each, and what each label stands for."""
    logged, index = steps.logged, combined([each for _, each in chosen.values()])
    steps.refuse(index >= limits.ACTIONS, f"is past the limit of {limits.ACTIONS:,} combinations.")
    meanings: dict[Label, dict[str, Label]] = {}
    for first in np.unique(index, return_index=True)[1]:
        named = {logged.parts[i]: labels[each[first]] for i, (labels, each) in chosen.items()}
        meanings["+".join(str(x).replace("+", "++") for x in named.values())] = named
    codes = np.full((len(logged.codes), 1), NOT_A_NAME, np.int32)
    codes[steps.rows, 0] = index
    one = LoggedActions(logged.column, np.full(codes.shape, np.nan), codes, [*meanings])
    return replace(steps, logged=one), meanings


def mix(table: Table, steps: Steps, chosen: Chosen) -> tuple[ContinuousActions, np.ndarray]:
    """The space, and each step's vector in it."""
    amounts = [index for index in range(steps.size) if index not in chosen]
    only = replace(steps, logged=steps.logged.only(amounts))
    space = spaces.continuous_space(only, table.params, None, table.report)
    parts, bounds, columns = [], [], []
    for index, name in enumerate(steps.logged.parts):
        if index in chosen:
            labels, each = chosen[index]
            parts.append(ActionPart(name=name, labels=tuple(labels)))
            bounds += [(0.0, 1.0)] * len(labels)
            columns.append(each[:, None] == np.arange(len(labels)))
        else:
            values, place = steps.logged.numbers[steps.rows, index], amounts.index(index)
            parts.append(ActionPart(name=name, whole=not (values % 1).any()))
            bounds.append((space.low[place], space.high[place]))
            columns.append(values)
    told = (
        f"{part.name} ({listed(part.labels) if part.labels else 'an amount'})" for part in parts
    )
    table.report.found["actions"] = "; ".join(told)
    low, high = zip(*bounds, strict=True)
    return ContinuousActions(low=low, high=high, parts=tuple(parts)), np.column_stack(columns)
