"""From columns of transitions to minibatches, for the logs and the replay buffer alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import Batch, Setup
from reverie.algos.settings import AlgoSettings, ValueSettings
from reverie.dataset.spec import ContinuousActions
from reverie.imitator.mask import allowed
from reverie.memory.encoder import Encoder
from reverie.runtime.seeding import generator
from reverie.training.rewards import n_step


@dataclass(frozen=True, eq=False)
class Transitions:
    """Each column has a row for each position."""

    encoder: Encoder
    states: Callable[[Tensor], Tensor]
    """Gathers the states at some positions."""
    action: np.ndarray
    signals: np.ndarray  # [positions, 2]: the scaled reward, and the support penalty at λ = 1
    discounts: np.ndarray
    usable: np.ndarray  # whether a value can be backed up through the step
    closing: np.ndarray
    legal: np.ndarray | None
    candidates: np.ndarray | None
    imitated: np.ndarray | None
    shares: np.ndarray | None  # [positions, critics]
    following: np.ndarray | None = None
    """The next position of the episode, where that is not simply the next row."""

    def batches(
        self, at: np.ndarray, setup: Setup, weight: np.ndarray | None = None
    ) -> Iterator[Batch]:
        """A batch for each of `at` [updates, members, batch]. A block spreads Python's overhead."""
        columns = self._columns(at, setup, weight)
        tensors = [torch.from_numpy(each).to(setup.placement.device) for each in columns.values()]
        for row in zip(*(tensor.unbind() for tensor in tensors), strict=True):
            fields = dict(zip(columns, row, strict=True))
            # States are gathered late, so that the update finds them still in the cache.
            for name in ("state", "next_state"):
                fields[name] = self.states(fields[name])
            yield Batch(**fields)

    def _columns(
        self, at: np.ndarray, setup: Setup, weight: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        settings, actions = setup.settings, self.encoder.spec.actions
        steps = getattr(settings, "n_step", 1)
        backup = n_step(
            at.ravel(), self.signals, self.discounts, self.usable, steps, self.following
        )
        reward, straying = (signal.reshape(at.shape) for signal in backup.reward.T)
        arrival, action = backup.arrival.reshape(at.shape), self.action[at]
        columns = {
            "state": at,
            "action": actions.to_unit(action) if isinstance(actions, ContinuousActions) else action,
            "reward": reward - setup.column("support_penalty").numpy(force=True) * straying,
            "discount": backup.discount.reshape(at.shape),
            "next_state": arrival,
        }
        if self.legal is not None:
            columns["legal"], legal = self.legal[at], self.legal[arrival]
            columns["next_allowed"] = legal | ~legal.any(-1, keepdims=True)
        threshold = setup.column("bcq_threshold").numpy(force=True)[..., None]
        if self.imitated is not None and threshold.any():
            imitated = self.imitated.take(arrival, 0)
            columns["next_allowed"] = allowed(imitated, columns.get("next_allowed"), threshold)
        if getattr(settings, "sarsa", False):
            columns["next_action"] = np.where(self.closing[arrival], -1, self.action[arrival])
        if self.candidates is not None:
            for name, where in (("candidates", at), ("next_candidates", arrival)):
                raw = torch.from_numpy(self.candidates.take(where, 0))
                columns[name] = self.encoder.action_features(raw).numpy()
        if weight is not None:
            columns["weight"] = weight[:, None]
        if self.shares is not None:
            shares = np.moveaxis(self.shares[at], -1, 1) / np.float32(settings.bootstrap)
            columns["weight"] = shares * columns.get("weight", 1)
        return columns


def bootstrap_shares(settings: AlgoSettings, positions: int) -> np.ndarray | None:
    """Which critics learn from each transition (Osband et al. 2016), unless all do."""
    if not isinstance(settings, ValueSettings) or settings.bootstrap == 1:
        return None
    return (
        generator("bootstrap").random((positions, settings.critics), np.float32)
        < settings.bootstrap
    )
