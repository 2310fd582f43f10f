"""The last step of training: what each action of the winner's is worth, and what it may afford."""

from collections.abc import Mapping
from dataclasses import replace

from reverie.choosing.advantages import learn_advantages
from reverie.choosing.capacity import Days, set_prices
from reverie.choosing.race import Trained
from reverie.dataset.episodes import Episodes
from reverie.nets.device import one_thread
from reverie.ope.held_out import HeldOut
from reverie.policy.advantages import Scarcity
from reverie.runtime.seeding import derive
from reverie.simulator.fitting import can_simulate, thrift
from reverie.training.branching import Branching

MOST_ACTIONS = 32
STEPS, RANKING_STEPS = 60_000, 250_000
"""Imagined, for advantages that are only shown, and for those that decide who gets an action."""
PRICING_EFFORT = 0.5


def can_advise(logs: Episodes) -> bool:
    actions = logs.spec.actions
    return can_simulate(logs) and actions.kind == "discrete" and 1 < actions.size <= MOST_ACTIONS


def advised(trained: Trained, held_out: HeldOut, scarce: Mapping[int, Scarcity]) -> Trained:
    """In the worlds of `held_out`. Those are the choosers, which the winner did not train in,
    unless an environment chose it."""
    agent, logs, rollouts = trained.agent, held_out.logs, held_out.rollouts
    assert rollouts is not None
    branching = Branching(rollouts.worlds, agent.memory, logs, held_out.aim, agent.guard)
    usual = RANKING_STEPS if scarce else STEPS * thrift(logs)
    steps = round(usual * held_out.diligence**2) + 1
    seed = derive(held_out.seed, "advantages")
    with one_thread():
        agent = replace(agent, advantages=learn_advantages(agent, branching, scarce, steps, seed))
        if scarce:
            rollouts = replace(rollouts, effort=PRICING_EFFORT * rollouts.effort)
            agent = set_prices(agent, rollouts, Days.of(logs))
    return replace(trained, advantages=agent.advantages)
