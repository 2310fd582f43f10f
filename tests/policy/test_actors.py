"""Every actor does the same in live episodes as it says it would do in logged ones."""

from dataclasses import replace

import numpy as np
import pytest

from reverie import ReverieError
from reverie.dataset.spec import ContinuousActions, DiscreteActions
from reverie.envs.collection import collect
from reverie.policy.adapted import Adapted
from reverie.policy.rule import Rule
from reverie.policy.stand_in import StandIn
from tests.pipeline import Lab, make_episodes


@pytest.fixture(scope="module")
def shop():
    return Lab.of("reverie/Shop-v0", 600, "stack")


def restock(rows):
    low = (rows.stock < 4) & (rows.previous_reward.fillna(1) > 0) & (rows.previous_action != 2)
    return np.where(low, 2, rows.step % 2 * (rows.store == 1))


@pytest.mark.parametrize("kind", ["agent", "adapted", "rule", "stand-in"])
def test_live_chances_are_those_of_the_logged_history(shop, kind):
    agent = shop.agent({"bcq_threshold": 0.5, "acting": "epsilon"}, 30)
    actor = {
        "agent": lambda: agent,
        "adapted": lambda: Adapted(agent, shop.logs.spec),
        "rule": lambda: Rule(shop.logs.spec, restock),
        "stand-in": lambda: StandIn(shop.ensembles.simulator),
    }[kind]()
    played = collect(shop.view, 200, 1, actor.follow)
    steps = played.steps()
    chances = actor.decisions(played)[steps, played.action[steps]]
    assert chances == pytest.approx(played.propensity[steps], abs=1e-5)
    assert len(set(played.action[steps])) > 1


def test_a_baseline_may_order_its_levels_and_actions_differently(shop):
    agent, logs = shop.agent({"bcq_threshold": 0}, 30), shop.logs
    stock, store, temperature = logs.spec.features
    features = (temperature, store.model_copy(update={"levels": (2, 1, 0)}), stock)
    spec = logs.spec.model_copy(
        update={"features": features, "actions": DiscreteActions(labels=(1, 2, 0))}
    )
    observation = logs.observation[:, ::-1] * np.float32([1, -1, 1]) + np.float32([0, 2, 0])
    reordered = replace(logs, spec=spec, observation=observation, action=(logs.action + 2) % 3)
    assert (Adapted(agent, spec).decisions(reordered) == agent.decisions(logs)[:, [1, 2, 0]]).all()
    with pytest.raises(ReverieError, match="needs the feature stock"):
        Adapted(agent, spec.observing([0, 1]))


def test_a_rule_names_a_cell_of_a_grid_as_a_policy_does():
    logs = make_episodes([[0]])
    spec = logs.spec.model_copy(update={"actions": DiscreteActions(labels=range(6), grid=(2, 3))})
    assert Rule(spec, [1, 0]).decisions(logs).argmax(1).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("rule", "continuous", "message"),
    [
        ("sms", False, "The rule's action 'sms' is not one of the actions"),
        (lambda rows: [0], False, "gave 1 actions for 3 rows"),
        (lambda rows: rows, False, "one action for each row"),
        (lambda rows: rows.previous_reward, True, "gave the action nan"),
        (3, True, "outside the logged bounds"),
        ("much", True, "must give 1 number"),
    ],
)
def test_a_rules_mistake_is_named(rule, continuous, message):
    logs = make_episodes([[0, 0]])
    if continuous:
        spec = logs.spec.model_copy(update={"actions": ContinuousActions(low=(0,), high=(1,))})
        logs = replace(logs, spec=spec, action=np.zeros((3, 1), np.float32))
    with pytest.raises(ReverieError, match=message):
        Rule(logs.spec, rule).decisions(logs)
