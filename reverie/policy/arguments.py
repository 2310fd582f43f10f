"""What callers pass to a policy beside the observation, checked and put in arrays."""

import re
from collections.abc import Mapping, Sequence, Set
from contextlib import ContextDecorator
from typing import Any

import numpy as np

from reverie.dataset.spec import Actions, ContinuousActions, ParametricActions
from reverie.runtime.errors import ReverieError

ALL = "all"
"""In place of a mask: the caller's word that every action is legal."""
MISTAKES = (ValueError, TypeError, OverflowError, LookupError, RecursionError)


class WrongArgument(ReverieError):
    """It says which argument is at fault, for a service to answer with."""

    argument = ""


class checking(ContextDecorator):
    """Callers may pass anything at all, so what Python or NumPy raises here is their mistake."""

    def __init__(self, argument: str) -> None:
        self._argument = argument

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, MISTAKES):
            said = f"{self._argument} cannot be used: {error}."
            wrong = WrongArgument(str(error) if isinstance(error, ReverieError) else said)
            wrong.argument = self._argument
            raise wrong from None


def options(
    actions: Actions,
    count: int,
    legal: Sequence[Any] | None,
    candidates: Sequence[Any] | None,
    needs_legal: bool,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The padded candidates, if actions are parametric, and the mask, if there is one."""
    features = mask = None
    if candidates is not None or isinstance(actions, ParametricActions):
        with checking("candidates"):
            features, mask = _pad(candidates, actions)
    if legal is None and not needs_legal:
        return features, mask
    with checking("legal"):
        if legal is None or (needs_legal and any(given is None for given in legal)):
            raise ReverieError(
                "This policy learnt with legal actions, and may choose a forbidden one without "
                f'them. Give legal the labels or a mask, or "{ALL}" where every action is legal.'
            )
        stated = {row: given for row, given in enumerate(legal) if _restricts(given, actions)}
        if not stated:
            return features, mask
        if isinstance(actions, ContinuousActions):
            raise ReverieError("legal does not apply: this policy's actions are continuous.")
        mask = np.ones((count, actions.size), bool) if mask is None else mask
        for row, given in stated.items():
            labels: Sequence[Any] = range(mask[row].sum())
            if actions.kind == "discrete":
                labels = actions.combinations or actions.labels
            mask[row, : len(labels)] = _mask(given, labels)
        if not mask.any(1).all():
            raise ReverieError("None of the policy's actions is legal, so it cannot act.")
    return features, mask


def says_all(legal: Any) -> bool:
    return isinstance(legal, str) and legal == ALL


def _restricts(legal: Any, actions: Actions) -> bool:
    if says_all(legal) and actions.kind == "discrete" and ALL in actions.labels:
        raise ReverieError(f'"{ALL}" is also one of the actions. Pass a list of labels, or a mask.')
    return legal is not None and not says_all(legal)


def _pad(candidates: Sequence[Any] | None, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(actions, ParametricActions):
        raise ReverieError(f"candidates do not apply: this policy's actions are {actions.kind}.")
    width = len(actions.features)
    lists = [np.asarray(each, np.float32) for each in (() if candidates is None else candidates)]
    if not lists or any(
        x.ndim != 2 or x.shape[1] != width or not np.isfinite(x).all() for x in lists
    ):
        raise ReverieError(f"Pass candidates=, a list of vectors of {', '.join(actions.features)}.")
    sizes = np.array([len(each) for each in lists])
    present = np.arange(sizes.max()) < sizes[:, None]
    features = np.zeros((*present.shape, width), np.float32)
    features[present] = np.concatenate(lists)
    return features, present


def _mask(legal: Any, labels: Sequence[Any]) -> list[bool]:
    """Zeros and ones are a mask if there is one for each action, or for each id up to the last."""
    if hasattr(legal, "iloc") and {*map(str, legal.index)} == {*map(str, labels)}:
        legal = legal.to_dict() if legal.isin([0, 1]).all() else legal  # flags by label
    if isinstance(legal, Mapping):
        if not all(is_legal in (0, 1) for is_legal in legal.values()):
            raise ReverieError("legal must map each label to true or false.")
        legal = {label for label, is_legal in legal.items() if is_legal}
    if isinstance(legal, str) and legal not in map(str, labels) and re.search(r"[|,; ]", legal):
        raise ReverieError(f"legal is the one text {legal!r}. Pass a list of labels, or a mask.")
    values = [legal] if isinstance(legal, str) else list(legal)
    if not isinstance(legal, Set) and all(value in (0, 1) for value in values):
        if len(values) == len(labels):
            return [bool(value) for value in values]
        if all(isinstance(label, int) and 0 <= label < len(values) for label in labels):
            return [bool(values[label]) for label in labels]
        if len(set(values)) < len(values) or any(isinstance(v, bool | np.bool_) for v in values):
            raise ReverieError(
                f"The legal mask has {len(values)} entries for {len(labels)} actions."
            )
    names = set(map(str, values))
    return [label in values or str(label) in names for label in labels]
