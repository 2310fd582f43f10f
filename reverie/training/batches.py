"""From columns of transitions to minibatches, for the logs and the replay buffer alike."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import Batch, Setup
from reverie.algos.settings import AlgoSettings, ValueSettings
from reverie.dataset.columns import CHUNK_ROWS
from reverie.dataset.spec import ContinuousActions
from reverie.imitator.groups import Imitated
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
    imitated: Imitated | None
    shares: np.ndarray | None  # [positions, critics]
    following: np.ndarray | None = None
    """The next position of the episode, where that is not simply the next row."""
    guarded: np.ndarray | None = None
    """What the guardrails allow. Logged actions may have broken them, and are still learnt from."""
    _resident: list[tuple[Setup, "Resident"]] = field(default_factory=list, init=False)

    def batches(
        self, at: np.ndarray, setup: Setup, weight: np.ndarray | None = None
    ) -> Iterator[Batch]:
        """A batch for each of `at` [updates, members, batch]. A block spreads Python's overhead."""
        columns = self.columns(at, setup, weight)
        device = setup.placement.device
        return self.deal({name: torch.from_numpy(c).to(device) for name, c in columns.items()})

    def source(self, setup: Setup) -> Callable[[np.ndarray], Iterator[Batch]]:
        """`batches` for transitions that never change, which a GPU can therefore hold."""
        if setup.placement.device.type == "cpu":
            return partial(self.batches, setup=setup)
        if not any(known is setup for known, _ in self._resident):
            self._resident[:] = [(setup, Resident(self, setup))]
        return self._resident[0][1].batches

    def deal(self, block: dict[str, Tensor]) -> Iterator[Batch]:
        for row in zip(*(tensor.unbind() for tensor in block.values()), strict=True):
            fields = dict(zip(block, row, strict=True))
            # States are gathered late, so that the update finds them still in the cache.
            for name in ("state", "next_state"):
                fields[name] = self.states(fields[name])
            yield Batch(**fields)

    def columns(
        self, at: np.ndarray, setup: Setup, weight: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """The fields of a block of batches, with positions standing in for the states."""
        settings, actions = setup.settings, self.encoder.spec.actions
        steps = getattr(settings, "n_step", 1)
        backup = n_step(
            at.ravel(), self.signals, self.discounts, self.usable, steps, self.following
        )
        reward, penalty = (signal.reshape(at.shape) for signal in backup.reward.T)
        arrival, action = backup.arrival.reshape(at.shape), self.action[at]
        columns = {
            "state": at,
            "action": actions.to_unit(action) if isinstance(actions, ContinuousActions) else action,
            "reward": reward - setup.column("support_penalty").numpy(force=True) * penalty,
            "discount": backup.discount.reshape(at.shape),
            "next_state": arrival,
        }
        if self.legal is not None:
            columns["legal"], legal = self.legal[at], self.legal[arrival]
            columns["next_allowed"] = legal | ~legal.any(-1, keepdims=True)
        if self.guarded is not None:
            guarded = self.guarded[arrival] & columns.get("next_allowed", True)
            columns["next_allowed"] = guarded | ~guarded.any(-1, keepdims=True)
        threshold = setup.column("bcq_threshold").numpy(force=True)[..., None]
        if self.imitated is not None and threshold.any():
            imitated = self.imitated[arrival]
            columns["next_allowed"] = allowed(imitated, columns.get("next_allowed"), threshold)
        if getattr(settings, "sarsa", False):
            columns["next_action"] = np.where(self.closing[arrival], -1, self.action[arrival])
        if isinstance(actions, ContinuousActions) and hasattr(settings, "critic_bc_weight"):
            logged = actions.to_unit(self.action[arrival])
            columns["next_action"] = np.where(self.closing[arrival, None], np.nan, logged)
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


class Resident:
    """Fixed transitions, worked out once for a population and kept whole on its device."""

    def __init__(self, transitions: Transitions, setup: Setup) -> None:
        self._transitions, self._device = transitions, setup.placement.device
        positions, pieces = np.arange(len(transitions.usable) - 1), defaultdict(list)
        for at in np.split(positions, positions[CHUNK_ROWS::CHUNK_ROWS]):
            for name, column in transitions.columns(at[None, None], setup).items():
                piece = torch.from_numpy(column[0]).to(self._device)
                pieces[name].append(piece.movedim(0, -1) if name == "weight" else piece)
        # [members, positions, ...]. What the members share is held once.
        joined = {name: torch.cat(parts, 1) for name, parts in pieces.items()}
        members = len(setup.members)
        self._table = {name: c.expand(members, *c.shape[1:]) for name, c in joined.items()}
        self._members = torch.arange(members, device=self._device)[:, None]

    def batches(self, at: np.ndarray) -> Iterator[Batch]:
        """Those of `Transitions.batches`. Only the positions cross to the device."""
        rows = torch.from_numpy(at).to(self._device, non_blocking=True)
        block = {name: column[self._members, rows] for name, column in self._table.items()}
        if "weight" in block:
            block["weight"] = block["weight"].movedim(-1, 1)
        return self._transitions.deal(block)


def bootstrap_shares(settings: AlgoSettings, positions: int) -> np.ndarray | None:
    """Which critics learn from each transition (Osband et al. 2016), unless all do."""
    if not isinstance(settings, ValueSettings) or settings.bootstrap == 1:
        return None
    return (
        generator("bootstrap").random((positions, settings.critics), np.float32)
        < settings.bootstrap
    )
