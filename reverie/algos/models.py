"""Networks that learn: each owns its optimiser and, when it needs one, a slow target copy."""

from collections.abc import Callable

import torch
from torch import Tensor

from reverie.algos.learner import Setup
from reverie.algos.optimiser import Optimiser
from reverie.algos.settings import QSettings, ValueSettings
from reverie.nets.network import Network
from reverie.nets.recording import from_host


class Model:
    """Its `name` seeds it. Any but the "actor" is a critic."""

    def __init__(
        self, setup: Setup, name: str, inputs: int, outputs: int, copies: int | None = None
    ) -> None:
        sizes = [inputs, *setup.settings.hidden, outputs]
        normalised = name != "actor" and getattr(setup.settings, "layer_norm", False)
        self.network = self.architecture(setup)(
            sizes, setup.seeds(name), setup.placement, copies, setup.problem.image, normalised
        )
        self.optimiser = Optimiser(self.network.weights, setup.settings)

    def architecture(self, setup: Setup) -> Callable[..., Network]:
        return Network

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    def minimise(self, loss: Tensor, weight: Tensor | None = None) -> bool:
        """Step down each member's mean of a loss [..., members, batch]; say if weights moved."""
        total = (loss if weight is None else loss * weight).sum() / loss.shape[-1]
        return self.optimiser.step(self.network.gradient(total))

    def anneal(self, share: float) -> None:
        self.optimiser.anneal(share)

    def tensors(self) -> dict[str, Tensor]:
        return self.optimiser.tensors()


class TargetedModel(Model):
    """A model whose target copy follows it after each step: softly, or whole at intervals."""

    def __init__(
        self,
        setup: Setup[ValueSettings],
        name: str,
        inputs: int,
        outputs: int,
        copies: int | None = None,
    ) -> None:
        super().__init__(setup, name, inputs, outputs, copies)
        self.target = self.network.frozen_copy()
        self._tau, self._period = setup.column("tau"), setup.settings.target_period

    def minimise(self, loss: Tensor, weight: Tensor | None = None) -> bool:
        moved = super().minimise(loss, weight)
        if moved:
            self.target.weights.lerp_(self.network.weights, self._share_to_follow())
        return moved

    def _share_to_follow(self) -> Tensor:
        if (period := self._period) is None:
            return self._tau
        optimiser, device = self.optimiser, self._tau.device
        return from_host(lambda: torch.tensor(float(optimiser.steps % period == 0)), device)

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | {"target": self.target.weights}


class Ensemble(TargetedModel):
    """Each member's critics: separate networks, or heads on one encoder."""

    def __init__(self, setup: Setup[ValueSettings], inputs: int, outputs: int) -> None:
        self._settings = settings = setup.settings
        if settings.shared_encoder:
            super().__init__(setup, "critic", inputs, settings.critics * outputs)
        else:
            super().__init__(setup, "critic", inputs, outputs, settings.critics)

    def outputs(self, inputs: Tensor, target: bool) -> Tensor:
        """[critics, members, batch, outputs]."""
        outputs = (self.target if target else self.network)(inputs)
        if self._settings.shared_encoder:
            return outputs.unflatten(-1, (self._settings.critics, -1)).movedim(-2, 0)
        return outputs

    def combine(self, values: Tensor) -> Tensor:
        """One value from the critics' several."""
        if len(values) == 1:
            return values.squeeze(0)
        return values.amin(0) if self._settings.combine == "min" else values.mean(0)

    def combine_distributions(self, distributions: Tensor, means: Tensor) -> Tensor:
        """[critics, ..., atoms] to [..., atoms]: the average, or the one with the lowest mean."""
        if len(means) == 1 or self._settings.combine == "mean":
            return distributions.mean(0)
        return distributions.take_along_dim(means.argmin(0)[None, ..., None], 0)[0]


class Critics(Ensemble):
    """Q(state, action) for continuous actions."""

    def __init__(self, setup: Setup[ValueSettings]) -> None:
        super().__init__(setup, setup.problem.state_width + setup.problem.actions, 1)
        self._reward_scale = setup.problem.reward_scale

    def each(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        """[critics, members, batch]."""
        return self.outputs(torch.cat([state, action], -1), target).squeeze(-1)

    def joint(self, state: Tensor, action: Tensor, target: bool = False) -> Tensor:
        """[members, batch]."""
        return self.combine(self.each(state, action, target))

    def unscaled(self, state: Tensor, action: Tensor) -> Tensor:
        return self.joint(state, action) / self._reward_scale


class ActionValues(Ensemble):
    """Q(state, ·) for discrete actions, or Q(state, features) for each parametric candidate."""

    def __init__(self, setup: Setup[QSettings], atoms: int = 1) -> None:
        problem, self._atoms, self._dueling = setup.problem, atoms, setup.settings.dueling
        heads = 1 if problem.action_features else problem.actions + self._dueling
        super().__init__(setup, problem.state_width + problem.action_features, heads * atoms)

    def each(self, state: Tensor, candidates: Tensor | None, target: bool = False) -> Tensor:
        """[critics, members, batch, actions, atoms]."""
        if candidates is not None:
            outputs = self.outputs(pair_up(state, candidates), target)
            return outputs.unflatten(2, candidates.shape[1:3])
        values = self.outputs(state, target).unflatten(-1, (-1, self._atoms))
        if self._dueling:  # Wang et al. 2016
            value, advantages = values.tensor_split([1], -2)
            return value + advantages - advantages.mean(-2, keepdim=True)
        return values


def pair_up(state: Tensor, candidates: Tensor) -> Tensor:
    """[members, batch × candidates, state and action features]."""
    states = state[:, :, None].expand(-1, -1, candidates.shape[2], -1)
    return torch.cat([states, candidates], -1).flatten(1, 2)
