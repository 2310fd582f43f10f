"""What each action is worth in the reward's units, and the price of those that are scarce."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from reverie.nets.network import Network, Placement
from reverie.runtime.artifacts import Artifact

ADVANTAGES = Artifact("advantages")
HIDDEN = (64, 64)


class Scarcity(NamedTuple):
    capacity: int
    """The most uses in a day."""
    price: float = 0.0
    """What a use must gain, so that demand is what the days can deliver."""
    one_more: float = 0.0
    """What one more unit of capacity would earn in a day."""
    curve: Sequence[Sequence[float]] = ()
    """Capacities, each with an episode's gain in the simulator."""


@dataclass(frozen=True, eq=False)
class Advantages:
    """A few small networks, whose outputs are averaged. For a state they give

        [log stake, return, what each action adds to it, and to the later uses of each scarce one]

    under the policy. Returns are in multiples of `scale` times the stake, so that a large
    customer's noise does not drown what is learnt of a small one.
    """

    weights: Tensor  # [networks, parameters]
    inputs: int
    actions: int
    scale: tuple[float, float]
    """Of the return, and of what an action adds."""
    scarce: dict[int, Scarcity] = field(default_factory=dict)
    """By each action's place."""

    @staticmethod
    def sizes(inputs: int, actions: int, scarce: int) -> list[int]:
        return [inputs, *HIDDEN, 2 + actions * (1 + scarce)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_network"}

    @cached_property
    def prices(self) -> Tensor:
        """[actions]."""
        return torch.tensor([self.scarce.get(x, Scarcity(0)).price for x in range(self.actions)])

    def with_scarcity(self, place: int, **changes: Any) -> Self:
        return replace(self, scarce=self.scarce | {place: self.scarce[place]._replace(**changes)})

    def worth(self, state: Tensor) -> Tensor:
        """[rows, actions], up to a constant in each row. Later uses are charged their price, and
        today's is not."""
        outputs = self._outputs(state)
        added = outputs[:, 2:].unflatten(1, (-1, self.actions))
        worth = added[:, 0] * self.scale[1] * outputs[:, :1].exp()
        for place, each in enumerate(self.scarce.values(), 1):
            worth = worth - each.price * added[:, place]
        return worth

    def expected(self, state: Tensor) -> Tensor:
        """[rows]: the return from here."""
        outputs = self._outputs(state)
        return outputs[:, 1] * self.scale[0] * outputs[:, 0].exp()

    def save(self, folder: Path) -> None:
        scarce = [{"action": place, **each._asdict()} for place, each in self.scarce.items()]
        sizes = {"inputs": self.inputs, "actions": self.actions, "scale": self.scale}
        ADVANTAGES.save(folder, sizes | {"scarce": scarce}, {"weights": self.weights.numpy()})

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not ADVANTAGES.is_in(folder):
            return None
        described, arrays = ADVANTAGES.load(folder)
        scarce = {each.pop("action"): Scarcity(**each) for each in described["scarce"]}
        weights, scale = torch.tensor(arrays["weights"]), tuple(described["scale"])
        return cls(weights, described["inputs"], described["actions"], scale, scarce)

    def _outputs(self, state: Tensor) -> Tensor:
        outputs = self._network(state.cpu().expand(self.weights.shape[0], -1, -1)).mean(0)
        return torch.cat([outputs[:, :1].clamp(-10, 10), outputs[:, 1:]], 1)

    @cached_property
    @torch.inference_mode(False)
    def _network(self) -> Network:
        sizes = self.sizes(self.inputs, self.actions, len(self.scarce))
        network = Network(sizes, np.arange(len(self.weights)).tolist(), Placement()).frozen_copy()
        network.weights.copy_(self.weights)
        return network
