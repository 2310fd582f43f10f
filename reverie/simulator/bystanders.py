"""Finding logs in which the actions work through the books alone.

Orders move the stocks, exactly, and demand comes regardless. Yet the logging policy ties its orders
to the season, so a world that may read the stocks tells demand by them. Under another policy it is
then wrong, and a learner orders whatever seems to summon demand.
"""

import numpy as np
import torch
from torch import Tensor

from reverie.simulator.columns import Targets
from reverie.simulator.relations import select
from reverie.simulator.scales import FEW_VALUES

SCREENED_STEPS, MOST_TARGETS = 30_000, 64
LEAST_SHARE, CHI_SQUARED = 0.003, 15
"""An input matters if it explains this share of a column's variance, and chance does so much for
one input in ten thousand."""


def find_bystanders(
    inputs: Tensor, targets: Targets, age: np.ndarray, acted: np.ndarray, moved: np.ndarray
) -> np.ndarray | None:
    """[inputs]: those that the policy sets, and that tell nothing of what is left to chance.

    It sets those that show its actions, which are `acted`, and those that the books `moved` for
    it. If an action does tell something, there are none. The test is linear, so it only proposes.
    """
    if targets.level.numel() and targets.level.max() >= FEW_VALUES:
        return None
    levels = (
        torch.nn.functional.one_hot(targets.level + 1).flatten(1)
        if targets.level.numel()
        else targets.level
    )
    wanted = torch.cat([targets.residual, targets.missing, levels], 1).nan_to_num(0)
    if wanted.shape[1] > MOST_TARGETS:
        return None
    every = len(age) // SCREENED_STEPS + 1
    x, ys = (
        _within_ages(each[::every].numpy(force=True), age[::every]) for each in (inputs, wanted)
    )
    x[:, 0], least = 1, max(LEAST_SHARE, CHI_SQUARED / len(x))
    gram, matters = x.T @ x, np.zeros(x.shape[1], bool)
    for y in ys.T:
        matters[select(gram, x.T @ y, y @ y, lambda gain, left: gain <= least * left + 1e-9)] = True
    return None if (matters & acted).any() else (acted | moved) & ~matters


def _within_ages(values: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Less the mean of the steps that have the same number."""
    totals = np.zeros((age.max() + 1, values.shape[1]))
    np.add.at(totals, age, values)
    return values - (totals / np.bincount(age).clip(1)[:, None])[age]
