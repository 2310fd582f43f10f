"""Where the logs have data. Measured on the logs, since worlds that agree can all be wrong."""

from typing import Self

import numpy as np
import torch
from torch import Tensor

from reverie.simulator.statistics import Statistics

ANCHORS, PROBES, BLOCK = 2048, 4096, 512
FIRST_TRIED = 256
"""Most points lie within the edge of one of so many anchors, and need no further search. A GPU
searches them all, since to pick out the others would make it wait for the CPU."""
LEEWAY = 0.05
GRID = 0.25
USUAL = 0.99
"""This share of the logged steps counts as supported by the other episodes."""


class Support(Statistics):
    """A point is a step's standardised features, with its action if that is continuous, and else
    with a running mean of the actions before it."""

    anchors: Tensor  # [anchors, width]: logged points
    low: Tensor
    high: Tensor
    edge: Tensor  # how far a logged point may lie from the anchors of other episodes

    @classmethod
    def fit(cls, points: Tensor, episode: np.ndarray, rng: np.random.Generator) -> Self:
        shuffled = rng.permutation(len(points))
        _, firsts = np.unique(
            points[shuffled].numpy() @ rng.random(points.shape[1]), return_index=True
        )
        anchors, probes = shuffled[np.sort(firsts)[:ANCHORS]], shuffled[-PROBES:]
        distance = torch.cdist(points[probes], points[anchors])
        if len(np.unique(episode)) > 1 and len(firsts) > ANCHORS:
            distance[torch.from_numpy(episode[probes, None] == episode[anchors])] = torch.inf
        else:  # every point is an anchor, so its neighbour is the next nearest
            distance[distance < 1e-2] = torch.inf if len(firsts) > len(points) / 2 else 0
        nearest = distance.amin(1).nan_to_num(posinf=0)
        statistics = {
            "anchors": points[anchors],
            "low": points.amin(0),
            "high": points.amax(0),
            "edge": nearest.quantile(USUAL).clamp(min=LEEWAY),
        }
        return cls({name: values.numpy() for name, values in statistics.items()})

    def coarsened(self) -> Self:
        """On a grid of quarter deviations, with an edge that still holds all that it held."""
        rounded = (self.anchors / GRID).round() * GRID
        statistics = {
            "anchors": rounded.unique(dim=0),
            "low": (self.low / GRID).floor() * GRID,
            "high": (self.high / GRID).ceil() * GRID,
            "edge": self.edge + (rounded - self.anchors).norm(dim=1).max(),
        }
        return type(self)({name: values.numpy() for name, values in statistics.items()})

    def excess(self, points: Tensor) -> Tensor:
        """[...]: how many deviations past the edge of the logs each point lies; 0 within it.

        One feature beyond its logged range counts in full, however many others hide it.
        """
        flat = points.flatten(0, -2)
        distance = _nearest(flat, self.anchors[:FIRST_TRIED] if flat.is_cpu else self.anchors)
        if flat.is_cpu:
            far = (distance > self.edge).nonzero()[:, 0]
            distance[far] = _nearest(flat[far], self.anchors)
        beyond = torch.maximum(self.low - flat, flat - self.high).amax(1) - LEEWAY
        return torch.maximum(distance - self.edge, beyond).clamp(min=0).view(points.shape[:-1])


def _nearest(points: Tensor, anchors: Tensor) -> Tensor:
    """[points]: the distance to the nearest anchor."""
    sizes = anchors.square().sum(1)
    squares = [sizes.addmm(block, anchors.T, alpha=-2).amin(1) for block in points.split(BLOCK)]
    return (torch.cat(squares) + points.square().sum(1)).clamp(min=0).sqrt()
