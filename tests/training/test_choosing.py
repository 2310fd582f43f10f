from dataclasses import replace

import numpy as np
import pytest
from torch.testing import assert_close

from reverie import ReverieError
from reverie.choosing import records
from reverie.choosing.candidates import list_candidates
from reverie.choosing.population import Trainee
from reverie.choosing.ranking import choose, standings
from reverie.choosing.validation import EstimatedValidator, Score
from reverie.dataset.spec import ContinuousActions, DiscreteActions, ParametricActions
from reverie.dataset.split import Part
from reverie.envs.collection import collect
from reverie.envs.rollout import Choice
from reverie.ope.scores import Scores
from reverie.policy.agent import Agent
from tests.pipeline import Lab, make_memory, prepare, simulate, with_split

DISCRETE, CONTINUOUS = DiscreteActions(labels=(0, 1)), ContinuousActions(low=(0,), high=(1,))


@pytest.fixture(scope="module")
def delayed():
    return Lab.of("test/Delayed-v0")


class Scripted:
    method, every_epoch, simulator_steps = "a script", True, 0

    def __init__(self, *epochs):
        self.epochs = iter(epochs)

    def preparations(self):
        return []

    def __call__(self, *agents):
        return [Score(Scores(np.full(3, value))) for value in next(self.epochs)]


def test_lists_make_a_grid_but_hidden_does_not():
    found = list_candidates(
        {"tau": [0.1, 0.2], "gamma": [0.9, 1], "hidden": [8, 4], "n_step": None}, DISCRETE
    )
    assert [each.label for each in found[:2]] == ["dqn tau=0.1 gamma=0.9", "dqn tau=0.1 gamma=1"]
    assert {each.settings.hidden for each in found} == {(8, 4)}
    assert (len(found), len({each.population_key for each in found})) == (4, 2)


@pytest.mark.parametrize(
    ("algo", "actions", "message"),
    [
        ({"name": "sac"}, DISCRETE, "does not apply to discrete actions. These do: dqn, c51"),
        ({"name": "dqm"}, DISCRETE, "Did you mean dqn"),
        ({"gama": 0.9}, DISCRETE, "algo.gama is not a setting. Did you mean gamma"),
        ({"gamma": 1.5}, DISCRETE, "algo.gamma cannot be 1.5"),
        ({"atoms": 11}, DISCRETE, "algo.atoms does not apply to dqn.*These apply: .*dueling"),
        (
            {"name": "cql", "bcq_threshold": 0.3},
            CONTINUOUS,
            "does not apply to cql with continuous",
        ),
        ({"dueling": True}, ParametricActions(features=("x",), size=2), "with parametric actions"),
        ({"combine": ["min", "mean"]}, DISCRETE, "numbers only"),
        ({"name": "auto", "expectile": 0.7}, DISCRETE, "does not apply"),
    ],
)
def test_a_setting_that_cannot_apply_is_an_error_that_says_what_can(algo, actions, message):
    with pytest.raises(ReverieError, match=message):
        list_candidates(algo, actions)


@pytest.mark.parametrize("actions", [DISCRETE, CONTINUOUS])
def test_auto_starts_from_imitation_and_respects_the_users_settings(actions):
    given = {"name": "auto", "gamma": 0.9, "support_penalty": 2, "tau": 0.5}
    found = list_candidates(given, actions, imagines=True)
    assert (found[0].fallback, found[0].algorithm.name) == (True, "bc")
    others = [each.settings for each in found if each.algorithm.name != "bc"]
    assert {(each.gamma, each.support_penalty) for each in others} == {(0.9, 2)}
    assert found[-1].algorithm.name == "imagine"
    assert "imagine" not in {each.algorithm.name for each in list_candidates(given, actions)}


@pytest.mark.parametrize(
    ("trusted", "gains", "winner"),
    [(True, True, "dqn"), (False, True, "bc"), (True, False, "bc")],
    ids=["ahead, if unproved", "outside the logs", "ahead only of a misjudged imitation"],
)
def test_what_ships_is_the_best_that_is_supported_and_ahead_of_the_logs(trusted, gains, winner):
    imitation, *_, bold = list_candidates({"name": "auto"}, DISCRETE)
    entries = [
        Trainee(imitation, 0, score=Score(Scores(np.array([-9.0, 9])), False, False)),
        Trainee(bold, 0, score=Score(Scores(np.array([11.0, -9])), trusted, gains)),
    ]
    assert choose(standings(entries)).winner.algorithm.name == winner


def test_from_logs_that_never_vary_their_action_the_imitation_ships_and_earns_as_much():
    def expert(now):
        return Choice(20 + 8 * now.observation, np.ones(len(now.first)))

    view = simulate("test/Echo-v0", continuous=True)
    logs = with_split(collect(view, 2000, 0, lambda *_: expert))
    place = Lab(view, logs, prepare(logs, make_memory(logs, "stack")))
    trained = place.train({"name": "auto"}, 200, validator=estimates(place, imagined=True))
    assert trained.choice.winner.label == "imitation (bc) of the observation alone"
    assert place.score(Agent(place.data.memory, None, trained.kept)) == pytest.approx(3.2, abs=0.1)


@pytest.mark.parametrize(("keep", "epochs", "shipped"), [("best", [1, 3], 0), ("last", [3, 3], 1)])
def test_each_seed_keeps_its_best_epoch(delayed, keep, epochs, shipped):
    trained = delayed.train(
        {}, 2, validator=Scripted([9, 1], [2, 5], [3, 5]), epochs=3, seeds=2, keep=keep
    )
    assert [entry.kept_epoch for entry in trained.entries] == epochs
    assert trained.kept.state()["critic.optimiser.calls"].flatten().tolist() == [
        2 * e for e in epochs
    ]
    assert trained.shipped == shipped


def test_the_score_bar_stops_early(delayed):
    trained = delayed.train({}, 2, validator=Scripted([1], [7], [9]), epochs=3, score_bar=5)
    assert len(trained.entries[0].curve) == 2


def test_poor_candidates_are_dropped_and_the_winner_trains_as_it_would_alone(delayed):
    validator = Scripted([1, 4, 3, 2], [5, 6], [0], [0])
    trained = delayed.train(
        {"cql_weight": [0, 0.1, 0.2, 0.3]}, 5, validator=validator, epochs=2, seeds=2, scouts=1
    )
    assert [each.settings.cql_weight for each in trained.dropped] == [0.3, 0]
    alone = delayed.train({"cql_weight": 0.2}, 5, epochs=2, seeds=2)
    assert_close(trained.last.state(), alone.last.state(), atol=1e-4, rtol=1e-3)


def estimates(place, imagined=False):
    return EstimatedValidator(lambda: place.held_out(part=Part.VALIDATION, imagined=imagined))


@pytest.mark.parametrize("by", ["simulator", "worlds", "model-free estimates"])
def test_the_candidate_that_sees_the_delayed_reward_wins(delayed, by):
    validator = None if by == "simulator" else estimates(delayed, by == "worlds")
    trained = delayed.train(
        {"gamma": [0, 0.9], "tau": 0.1, "support_penalty": 0}, validator=validator
    )
    assert trained.choice.winner.label == "dqn gamma=0.9"


def test_auto_ships_the_imitation_when_actions_change_nothing():
    place = Lab.of("test/Forever-v0")
    assert "no candidate was credibly better" in place.train({"name": "auto"}, 10).choice.reason


def test_a_score_bar_without_a_simulator_is_explained(delayed):
    with pytest.raises(ReverieError, match="needs a simulator"):
        delayed.train({}, validator=estimates(delayed), score_bar=1)


def test_a_diverging_run_fails(delayed):
    logs = replace(delayed.logs, reward=delayed.logs.reward * 1e6)
    with pytest.raises(ReverieError, match="diverged in epoch 1"):
        Lab(delayed.view, logs, prepare(logs)).train(
            {"optimiser": "sgd", "learning_rate": 1e20}, 20
        )


def test_values_that_are_finite_but_impossible_never_ship(delayed):
    with pytest.raises(ReverieError, match="far beyond what the rewards allow"):
        delayed.train({"learning_rate": 30, "gamma": 0.5}, 20)


@pytest.mark.parametrize("sweep", [{"learning_rate": [1e20, 0.01]}, {"cql_weight": [1e38, 0.02]}])
def test_a_candidate_that_diverges_is_left_out_of_a_sweep(delayed, sweep):
    """The second pair are members of one population."""
    trained = delayed.train({"optimiser": "sgd"} | sweep, 20, epochs=2)
    ((name, (wild, tame)),) = sweep.items()
    assert [getattr(each.settings, name) for each in trained.diverged] == [wild]
    alone = delayed.train({"optimiser": "sgd", name: tame}, 20, epochs=2)
    assert_close(trained.kept.state(), alone.kept.state(), atol=1e-5, rtol=1e-4)
    assert [row["fate"] for row in records.standings(trained)] == ["chosen", "diverged"]
