"""Pure losses. Each ignores leading axes, and returns one value per sample."""

import math

import torch
from torch import Tensor, nn

from reverie.simulator.mixture import SHORT_AXIS

MAX_ADVANTAGE_WEIGHT = 100.0


def take(values: Tensor, action: Tensor) -> Tensor:
    """values [..., actions] at action [...], which may lack some leading axes."""
    return values.gather(-1, action.expand(values.shape[:-1])[..., None]).squeeze(-1)


def take_distribution(atoms: Tensor, action: Tensor) -> Tensor:
    """atoms [..., actions, atoms] at action [...]. Returns [..., atoms]."""
    index = action[..., None, None].expand(*atoms.shape[:-2], 1, atoms.shape[-1])
    return atoms.gather(-2, index).squeeze(-2)


def masked(values: Tensor, allowed: Tensor | None) -> Tensor:
    return values if allowed is None else values.where(allowed, -math.inf)


def backup_action(values: Tensor, allowed: Tensor | None, logged: Tensor | None = None) -> Tensor:
    """The best allowed action, as in Q-learning and BCQ; for SARSA, the logged one if it is known.

    values, allowed [..., actions]; logged [...], negative where unknown.
    """
    best = masked(values, allowed).max(-1).indices
    return best if logged is None else logged.where(logged >= 0, best)


def td_loss(value: Tensor, *, reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """Huber loss of the temporal-difference error (Mnih et al. 2015)."""
    target = torch.addcmul(reward, discount, next_value.detach())
    return nn.functional.huber_loss(value, target.expand_as(value), reduction="none")


def log_loss(scores: Tensor, action: Tensor, legal: Tensor | None) -> Tensor:
    """log Σ exp(legal scores) − the logged action's score; scores, legal [..., actions].

    On logits this is the cross-entropy. On Q values it is the CQL(H) term of Kumar et al. 2020.
    """
    if scores.shape[-1] > SHORT_AXIS:
        return -take(masked(scores, legal).log_softmax(-1), action)
    # Along a leading axis, since torch's CPU softmax is slow over a short last one.
    log_probabilities = masked(scores, legal).movedim(-1, 0).log_softmax(0)
    return -log_probabilities.gather(0, action.expand(scores.shape[:-1])[None]).squeeze(0)


def project(atoms: Tensor, probabilities: Tensor, support: Tensor) -> Tensor:
    """Share each atom's mass between its neighbours on an even support (Bellemare et al. 2017).

    atoms, probabilities [..., atoms]; support [atoms]. Mass that lands on a point stays there.
    """
    last = len(support) - 1
    position = ((atoms - support[0]) / (support[1] - support[0])).clamp_(0, last)
    below = position.long().clamp_(max=last - 1)
    upper_mass = probabilities * (position - below)
    projected = torch.zeros_like(probabilities).scatter_add_(-1, below, probabilities - upper_mass)
    return projected.scatter_add_(-1, below + 1, upper_mass)


def midpoints(count: int, device: torch.device) -> Tensor:
    """Of so many equal parts of [0, 1]."""
    return (torch.arange(count, device=device) + 0.5) / count


def quantile_loss(quantiles: Tensor, targets: Tensor, levels: Tensor | None = None) -> Tensor:
    """Quantile Huber loss of width 1, at these levels or else the midpoints (Dabney et al. 2018).

    quantiles, levels [..., n]; targets [..., m]. Averaged over both, so it does not grow with n.
    """
    levels = midpoints(quantiles.shape[-1], quantiles.device) if levels is None else levels
    estimate, target = torch.broadcast_tensors(quantiles[..., None, :], targets.detach()[..., None])
    weight = (levels[..., None, :] - (target < estimate).float()).abs_()
    return (nn.functional.huber_loss(estimate, target, reduction="none") * weight).mean((-2, -1))


def expectile_loss(value: Tensor, target: Tensor, expectile: Tensor) -> Tensor:
    """Squared error that weighs underestimates by `expectile` (Kostrikov et al. 2022)."""
    error = target.detach() - value
    return torch.where(error > 0, expectile, 1 - expectile) * error.square()


def advantage_weights(advantage: Tensor, temperature: Tensor) -> Tensor:
    """exp(A / temperature) (Peng et al. 2019); advantage [..., batch].

    A is measured in its own deviations over the batch, so one temperature suits any reward scale.
    """
    deviation = advantage.std(-1, correction=0, keepdim=True) + 1e-8
    exponent = advantage / (deviation * temperature)
    return exponent.clamp(max=math.log(MAX_ADVANTAGE_WEIGHT)).exp().detach()


def clipped_surrogate(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's loss: nothing is gained by moving a probability further than `clip`."""
    ratio = log_ratio.exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def gaussian_log_density(deviations: Tensor, log_sigma: Tensor) -> Tensor:
    """Of a diagonal Gaussian, at this many deviations from its mean; both [..., size]."""
    return (-0.5 * deviations.square() - log_sigma - 0.5 * math.log(2 * math.pi)).sum(-1)


def gaussian_divergence(
    mean: Tensor, log_sigma: Tensor, other_mean: Tensor, other_log_sigma: Tensor
) -> Tensor:
    """KL(this ‖ the other) between diagonal Gaussians; each [..., size]."""
    log_ratio, apart = log_sigma - other_log_sigma, (mean - other_mean) * (-other_log_sigma).exp()
    return (((2 * log_ratio).exp() + apart.square() - 1) / 2 - log_ratio).sum(-1)
