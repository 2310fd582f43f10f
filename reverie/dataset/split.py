"""The one split, by episode: training, validation for every choice, test for reported figures."""

import logging
from enum import IntEnum
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from reverie.dataset.columns import in_chunks
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive
from reverie.runtime.settings import Real, Settings

log = logging.getLogger(__name__)


class Part(IntEnum):
    TRAINING = 0
    VALIDATION = 1
    TEST = 2


class SplitParams(Settings):
    by: Literal["hash", "time"] = "hash"
    """hash of the episode id, or time (the newest are the test)"""
    validation: Annotated[Real, Field(gt=0, lt=1)] = 0.1
    """share of episodes that choices are made on"""
    test: Annotated[Real, Field(gt=0, lt=1)] = 0.1
    """share of episodes kept for reported figures"""

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test must add up to less than 1")
        return self


def split(ids: np.ndarray, params: SplitParams) -> np.ndarray:
    """The `Part` of each episode, given their ids from oldest to newest.

    The hash ignores the seed and the other episodes, so appending logs moves none. Where it would
    leave a part empty, the episodes are ranked by hash and dealt out by count instead.
    """
    count = len(ids)
    if count < len(Part):
        raise ReverieError(
            f"Too little data to split: there are {count} episodes, and training, validation and "
            "test need one each. Raise collect.transitions, or log more episodes."
        )
    order = np.arange(count)
    if params.by == "hash":
        draw = in_chunks(lambda rows: _hashed(ids[rows]), count)
        parts = np.digitize(draw, [1 - params.test - params.validation, 1 - params.test])
        if len(np.unique(parts)) == len(Part):
            return parts.astype(np.int8)
        log.warning(
            "With only %d episodes the split is by count: adding more may move some.", count
        )
        order = np.argsort(draw)
    test = int(np.clip(round(count * params.test), 1, count - 2))
    validation = int(np.clip(round(count * params.validation), 1, count - test - 1))
    dealt = np.empty(count, np.int8)
    dealt[order] = np.repeat(list(Part), [count - validation - test, validation, test])
    return dealt


def _hashed(ids: np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each id."""
    return np.array([derive("split", name) / 2**63 for name in ids.tolist()])
