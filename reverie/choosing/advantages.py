"""Learning what each action adds, by taking every one of them from the same logged positions.

The lanes that share a position meet the same luck and then follow the policy, so their returns
differ by their first action alone (the vine of Schulman et al. 2015).
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from reverie.nets.adam import Adam, cosine_decay
from reverie.nets.network import Network, Placement
from reverie.nets.recording import Recorded
from reverie.policy import acting
from reverie.policy.advantages import Advantages, Scarcity
from reverie.policy.agent import Agent
from reverie.runtime.seeding import derive
from reverie.simulator.noise import Noise
from reverie.training.branching import Branching

MOST_STEPS = 50
"""Past so many steps, a lane's luck is no longer that of the others."""
LANES, FADED = 4096, 0.05
NETWORKS, BATCH, UPDATES, CHECKS, SPARE = 4, 256, 600, 12, 0.15
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.3


class Trials(NamedTuple):
    """A row for each position."""

    state: Tensor
    stake: Tensor
    legal: Tensor  # [positions, actions]
    chances: Tensor  # the policy's
    totals: Tensor  # [positions, 1 + scarce, actions]: the return, and the later uses of each


@torch.no_grad()
def learn_advantages(
    agent: Agent, branching: Branching, scarce: Mapping[int, Scarcity], steps: int, seed: int
) -> Advantages:
    """From about so many imagined steps."""
    found: list[Trials] = []
    while steps > 0:
        lanes = min(LANES, max(steps // 4, 1))
        trials, spent = _try_each(agent, branching, [*scarce], lanes, derive(seed, len(found)))
        found, steps = [*found, trials], steps - spent
    return _fitted(Trials._make(map(torch.cat, zip(*found, strict=True))), dict(scarce), seed)


def _try_each(
    agent: Agent, branching: Branching, scarce: list[int], width: int, seed: int
) -> tuple[Trials, int]:
    """With the number of steps that it took."""
    worlds, aim, actions = branching.worlds, branching.aim, agent.spec.actions.size
    device = worlds.device
    noise, groups = Noise(seed, actions, device), max(2, width // len(worlds) // actions)
    lanes = branching.draw((len(worlds), groups * actions), noise)
    start, legal, began = lanes, branching.allowed(lanes), lanes.elapsed[..., 0]
    lane = torch.arange(groups * actions, device=device).expand(len(worlds), -1)
    totals, lasting = began.new_zeros(*lane.shape, 1 + len(scarce)), torch.ones_like(began)
    spent, cost = 0, float(worlds.facts.novelty_cost[0])
    for step in range(MOST_STEPS):
        allowed = branching.allowed(lanes)
        state, options = (each.flatten(0, 1).cpu() for each in (lanes.state, allowed))
        wanted = agent.probabilities(state, options.numpy())
        chances = torch.from_numpy(wanted).float().view(allowed.shape).to(device)
        action = acting.pick(chances, noise.uniform(*lane.shape))
        if not step:
            first, tried = chances, lane % actions
            action = tried.where(allowed.gather(2, tried[..., None])[..., 0], action)
        forecast, elapsed = worlds.forecast(lanes.belief, action, noise), lanes.elapsed[..., 0]
        charge = cost * worlds.stake(lanes.belief) * worlds.novelty(lanes.belief, action)
        worth = aim.gamma ** (elapsed - began.gather(1, lane)) * aim.counts(elapsed)
        added = [
            worth * (forecast.signals[..., 0] - charge),
            *((action == x) * bool(step) for x in scarce),
        ]
        earned = lasting[..., None] * torch.stack(added, -1)
        totals.scatter_add_(1, lane[..., None].expand_as(earned), earned)
        within = (lanes.belief.age + 1 < worlds.facts.limit) | branching.logs.continuing
        lasting, spent = lasting * (1 - forecast.end) * within, spent + lane.numel()
        going = (lasting * worth).unflatten(1, (-1, actions)).amax(2) > FADED
        if not going.any():
            break
        kept = (~going).byte().argsort(stable=True)[:, : int(going.sum(1).max())]
        kept = (kept[..., None] * actions + torch.arange(actions, device=device)).flatten(1)
        lanes = branching.advance(lanes, action, forecast.row, noise).at(kept)
        lane, lasting = lane.gather(1, kept), lasting.gather(1, kept)
    shared = start.state, worlds.stake(start.belief), legal, first
    state, stake, legal, first = (each[:, ::actions].flatten(0, 1).cpu() for each in shared)
    totals = totals.view(-1, actions, 1 + len(scarce)).transpose(1, 2).cpu()
    return Trials(state, stake, legal, first, totals), spent


def _fitted(trials: Trials, scarce: dict[int, Scarcity], seed: int) -> Advantages:
    state, stake, legal, chances, totals = trials
    weight, actions = legal / legal.sum(1, keepdim=True), legal.shape[1]
    totals = torch.cat([totals[:, :1] / stake[:, None, None], totals[:, 1:]], 1)
    value = (totals[:, 0] * chances).sum(1)
    added = (totals - (totals * weight[:, None]).sum(2, keepdim=True)) * legal[:, None]
    scale = tuple(float(each.square().mean().sqrt()) or 1.0 for each in (value, added[:, 0]))
    added[:, 0] /= scale[1]
    wanted = torch.cat([stake.log()[:, None], value[:, None] / scale[0], added.flatten(1)], 1)

    sizes = Advantages.sizes(state.shape[1], actions, len(scarce))
    network = Network(sizes, [derive(seed, each) for each in range(NETWORKS)], Placement())

    def loss(at: Tensor) -> Tensor:
        """[networks]. Only the differences between a position's legal actions count."""
        plain, errors = (network(state[at]) - wanted[at]).tensor_split([2], -1)
        errors, share = errors.unflatten(-1, (-1, actions)), weight[at][..., None, :]
        errors = errors - (errors * share).sum(-1, keepdim=True)
        return (plain.square().sum(-1) + (errors.square() * share).sum((-2, -1))).mean(1)

    @Recorded
    @torch.enable_grad()
    def slope(at: Tensor) -> list[Tensor]:
        return [network.gradient(loss(at).sum())]

    rng, optimiser = torch.Generator().manual_seed(seed), Adam([network.weights], WEIGHT_DECAY)
    order = torch.stack([torch.randperm(len(state), generator=rng) for _ in range(NETWORKS)])
    spare, rest = order.tensor_split([max(1, int(SPARE * len(state)))], 1)
    updates = min(UPDATES, len(state) // 8 + CHECKS)
    best, least = network.weights.clone(), torch.full((NETWORKS,), torch.inf)
    for done in range(updates):
        at = rest.gather(1, torch.randint(rest.shape[1], (NETWORKS, BATCH), generator=rng))
        optimiser.step(slope(at), LEARNING_RATE * cosine_decay(done / updates), done + 1)
        if (updates - 1 - done) % (updates // CHECKS) == 0:
            better = (checked := loss(spare)) < least
            best, least = network.weights.where(better[:, None], best), checked.minimum(least)
    return Advantages(best, state.shape[1], actions, (scale[0], scale[1]), scarce)
