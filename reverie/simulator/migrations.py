"""Stored worlds of earlier versions, as special cases of today's."""

import numpy as np
import torch

from reverie.runtime.artifacts import Stored
from reverie.simulator.books import Books
from reverie.simulator.deadline import Deadline
from reverie.simulator.facts import clock
from reverie.simulator.legality import Legality
from reverie.simulator.recurrent import Sizes
from reverie.simulator.stakes import Stakes

SCALES = ("warped", "centre", "unit", "mean", "scale", "optional")
INPUTS = ("numeric", "moving", "change_scale", "flag_column", "flag_value", "observed")


def _rename_novelty_cost(stored: Stored) -> Stored:
    stored.arrays["facts.novelty_cost"] = stored.arrays.pop("facts.stake")
    return stored


def _add_books(stored: Stored) -> Stored:
    """Version 2 drew whole values, kept no relation but a steady step, and had even stakes."""
    description, arrays = stored
    step = arrays.pop("columns.step")
    drawn = np.r_[arrays["columns.mixed"], arrays["columns.tabled"]]
    stepped = ~np.isin(np.arange(len(step)), drawn)
    encoding = {name: arrays[f"columns.{name}"] for name in SCALES}
    parts = {
        "encoding": encoding
        | {name: arrays.pop(f"columns.{name}") for name in INPUTS}
        | {"bent": drawn[:0]},
        "books": Books.blank(len(step))
        | {"carried": stepped, "step": step, "circles": arrays.pop("columns.circles")},
        "deadline": Deadline.none().state_dict(),
        "stakes": Stakes.even(3 + 2 * len(description["outcomes"])).state_dict(),
        "legality": Legality.unknown().state_dict(),
        "facts": dict.fromkeys(("rates", "plateau"), np.zeros((0, 1)))
        | {"rare": 0.05, "variation": arrays.pop("variation")},
    }
    length = int(arrays.pop("facts.clock"))
    arrays["facts.calendar"] = clock(length, length)
    arrays |= {f"{part}.{k}": np.asarray(x) for part in parts for k, x in parts[part].items()}
    kinds, actions = int(arrays.pop("facts.kinds")), len(arrays["code.mean"])
    for name, listed in description["sizes"].items():
        description["sizes"][name] = sizes = Sizes(*listed)._replace(memory=16)
        if name != "behaviour":
            weights = torch.tensor(arrays[f"weights.{name}"])
            _read_chances(sizes, weights, actions, kinds)
            arrays[f"weights.{name}"] = weights.numpy()
    return stored


def _read_chances(sizes: Sizes, weights: torch.Tensor, actions: int, kinds: int) -> None:
    """Worlds read an action a and its chances e as [a, 0], or every second one as [a − e, e].
    These weights give the same sums for [a, e]."""
    parts, centred = sizes.split(weights), (torch.arange(len(weights)) % kinds)[:, None, None]
    recalled = sizes.token - 2 * actions
    places = (
        ("gate", recalled),
        ("candidate", recalled),
        ("first", recalled),
        ("first", sizes.token),
    )
    for name, start in places:
        of_action, of_chances = parts[name][:, start : start + 2 * actions].chunk(2, 1)
        of_chances.copy_((of_chances - of_action) * centred)


MIGRATIONS = (_rename_novelty_cost, _add_books)
