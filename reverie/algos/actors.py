"""Stochastic policies over continuous actions in [-1, 1]."""

import math

from torch import Tensor, nn

from reverie.algos.learner import Setup
from reverie.algos.losses import gaussian_log_density
from reverie.algos.models import Model

LOG_SIGMA_RANGE = (-4.0, 1.0)


class GaussianActor(Model):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, "actor", setup.problem.state_width, 2 * setup.problem.actions)

    def distribution(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """The mean before squashing, and log σ."""
        mean, log_sigma = self(state).chunk(2, -1)
        floor, ceiling = LOG_SIGMA_RANGE
        return mean, floor + (ceiling - floor) * (log_sigma + 1).sigmoid()

    def mode(self, state: Tensor) -> Tensor:
        return self(state).chunk(2, -1)[0].tanh()

    def sample_squashed(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """tanh of a Gaussian draw, and its log density (Haarnoja et al. 2018, appendix C)."""
        mean, log_sigma = self.distribution(state)
        draw = mean + log_sigma.exp() * noise
        log_slope = 2 * (math.log(2) - draw - nn.functional.softplus(-2 * draw))
        return draw.tanh(), gaussian_log_density(noise, log_sigma + log_slope)

    def log_density(self, state: Tensor, action: Tensor) -> Tensor:
        """Under a Gaussian around the squashed mean, which stays finite for actions on a bound."""
        mean, log_sigma = self.distribution(state)
        return gaussian_log_density((action - mean.tanh()) * (-log_sigma).exp(), log_sigma)
