"""The verdict, against gains that are known exactly."""

from dataclasses import replace

import numpy as np
import pytest

from reverie.choosing.validation import _score
from reverie.dataset.aim import Aim
from reverie.dataset.spec import ContinuousActions
from reverie.dataset.split import Part
from reverie.memory.params import HistoryParams
from reverie.memory.simple import simple_memory
from reverie.ope.evaluator import Evaluator
from reverie.ope.held_out import HeldOut
from reverie.ope.rollouts import RolloutGains
from reverie.policy.rule import Rule
from reverie.policy.stand_in import StandIn
from reverie.simulator.fitting import fit_worlds
from tests.ope.tabular import ACTIONS, GAMMA, STATES, Tabular
from tests.pipeline import Lab, make_episodes


def held_out(logs, imagined=True, gamma=GAMMA, updates=80, part=Part.TEST):
    logs = replace(logs, part=np.full(len(logs), part))
    worlds = fit_worlds(logs, 6, updates, seed=0, bootstrap=True) if imagined else None
    memory = simple_memory(logs, False, HistoryParams())
    return HeldOut(logs, part, memory, worlds, Aim(gamma), seed=0)


def judge(actor, known):
    evaluator = Evaluator(known)
    return evaluator.verdict(evaluator.evidence(actor))


def by_state(spec, actions):
    return Rule(spec, lambda rows: actions[rows.x0.astype(int)])


@pytest.mark.slow
def test_the_interval_covers_true_gains_and_is_narrow_enough_to_find_them():
    covered, found = [], []
    for seed in range(6):
        problem = Tabular(seed)
        logs = problem.episodes(600, np.random.default_rng(seed))
        known = held_out(logs)
        for actions in (problem.reward.argmax(1), problem.reward.argmin(1)):
            truth = problem.value_of(np.eye(ACTIONS)[actions]) - problem.value_of(problem.logging)
            verdict = judge(by_state(logs.spec, actions), known)
            covered.append(verdict.low <= truth <= verdict.high)
            found.append(verdict.answer == ("yes" if truth > 0 else "no"))
            assert found[-1] or verdict.answer == "cannot tell"
    assert np.mean(covered) >= 0.9
    assert np.mean(found) >= 0.8


def moods(count, rng, rule=None, steps=8):
    """A mood is hidden, and shows faintly at each step. The logs mostly call those who have seemed
    glad so far, and the glad pay more anyway. A call costs 0.3, and cheers the glum for good."""
    glad, seen, called, paid = rng.random(count) < 0.5, [], [], []
    for _ in range(steps):
        seen.append(2.0 * glad - 1 + rng.normal(0, 1.5, count))
        habit = rng.random(count) < np.where(np.mean(seen, 0) > 0, 0.8, 0.2)
        called.append(habit if rule is None else np.broadcast_to(rule(seen[-1]), count))
        paid.append(glad - 0.3 * called[-1] + rng.normal(0, 0.5, count))
        glad = glad | called[-1] & (rng.random(count) < 0.3)
    observation, action = (np.transpose([*x, x[-1]]).ravel() for x in (seen, called))
    return make_episodes(np.transpose(paid), observation=observation[:, None], action=1 * action)


def test_the_interval_covers_true_gains_where_the_logs_follow_a_hidden_state():
    rules = [lambda x: x < 0, lambda x: x > 1, lambda x: x < -1, lambda x: x < 1]
    logged, *values = (
        moods(100_000, np.random.default_rng(9), rule).returns().mean() for rule in (None, *rules)
    )
    covered, answered = [], []
    for seed in range(3):
        logs = moods(1500, np.random.default_rng(seed))
        evaluator = Evaluator(held_out(logs, gamma=1, updates=120))
        for rule, true in zip(rules, np.subtract(values, logged), strict=True):
            actor = Rule(logs.spec, lambda rows, rule=rule: 1 * rule(rows.x0))
            verdict = evaluator.verdict(evaluator.evidence(actor))
            covered.append(verdict.low <= true <= verdict.high)
            answered.append(verdict.answer == ("yes" if true > 0 else "no"))
    assert np.mean(covered) >= 0.9 and np.mean(answered) >= 0.7


def test_the_logging_policys_stand_in_gains_nothing():
    known = held_out(Tabular(0).episodes(600, np.random.default_rng(0)))
    verdict = judge(StandIn(known.worlds), known)
    assert -0.5 < verdict.low < 0 < verdict.high < 0.5


def test_without_worlds_the_regression_answers():
    problem = Tabular(0)
    logs, best = problem.episodes(3000, np.random.default_rng(0)), problem.reward.argmax(1)
    verdict = judge(by_state(logs.spec, best), held_out(logs, imagined=False))
    truth = problem.value_of(np.eye(ACTIONS)[best]) - problem.value_of(problem.logging)
    assert (verdict.method, verdict.answer) == ("regression", "yes")
    assert verdict.low < truth < verdict.high


def one_step(seed, effect, rows=3000, steepness=1.5):
    """The logs treat those who would do well anyway. Treatment helps where x is below 0."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    treated = rng.random(rows) < 1 / (1 + np.exp(-steepness * x))
    reward = 2 * x - effect * treated * np.sign(x) + rng.normal(size=rows)
    logs = make_episodes(
        reward[:, None], observation=x.repeat(2)[:, None], action=1 * treated.repeat(2)
    )
    return logs, effect * np.mean((x < 0) + treated * np.sign(x))


@pytest.mark.parametrize(("effect", "answer"), [(0, "cannot tell"), (1, "yes"), (-1, "no")])
def test_one_step_logs_get_a_cross_fitted_estimate_that_undoes_their_selection(effect, answer):
    logs, truth = one_step(0, effect)
    verdict = judge(Rule(logs.spec, lambda rows: 1 * (rows.x0 < 0)), held_out(logs, False))
    assert (verdict.method, verdict.answer) == ("cross_fitted_doubly_robust", answer)
    assert verdict.low < truth < verdict.high < verdict.low + 1


def test_one_step_logs_of_an_amount_are_judged_too():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    dose = 0.5 * x + rng.normal(size=3000)
    reward = x - (dose - 1) ** 2 + rng.normal(size=3000)
    logs = make_episodes(
        reward[:, None],
        observation=x.repeat(2)[:, None],
        action=np.float32(dose.repeat(2)[:, None]),
    )
    spec = logs.spec.model_copy(update={"actions": ContinuousActions(low=(-9,), high=(9,))})
    known = held_out(replace(logs, spec=spec), False)
    good, untried = (judge(Rule(spec, amount), known) for amount in (1, 8))
    assert good.answer == "yes"
    assert good.gain == pytest.approx(np.mean((dose - 1) ** 2), abs=0.3)
    assert "leaves the logs' support" in untried.doubts[0]


@pytest.mark.parametrize("rows", [190, 260, 600])
def test_an_amount_that_only_follows_the_state_is_not_taken_for_a_cause(rows):
    answers = []
    for seed in range(3):
        x, dose, reward = np.random.default_rng(seed).normal(size=(3, rows)) * [[1], [0.5], [0.5]]
        columns = {
            "observation": x.repeat(2)[:, None],
            "action": np.float32(x + dose).repeat(2)[:, None],
        }
        logs = make_episodes((x + reward)[:, None], **columns)
        spec = logs.spec.model_copy(update={"actions": ContinuousActions(low=(-9,), high=(9,))})
        answers.append(judge(Rule(spec, 0.8), held_out(replace(logs, spec=spec), False)).answer)
    assert set(answers) == {"cannot tell"}


def test_a_policy_that_acts_past_the_logs_bounds_is_not_judged_as_if_it_kept_to_them():
    rng = np.random.default_rng(0)
    amounts = np.float32(rng.uniform(0, 1, (300 * 4, 2)) * [1, 0])
    logs = make_episodes(
        amounts[:, 0].reshape(300, 4)[:, :3], observation=np.zeros((1200, 0)), action=amounts
    )
    narrow, wide = (
        logs.spec.model_copy(update={"actions": ContinuousActions(low=(0, 0), high=(high, 0))})
        for high in (1, 9)
    )
    known = held_out(replace(logs, spec=narrow))
    assert judge(Rule(wide, [0.9, 0]), known).answer == "yes"
    assert "leaves the logs' support" in judge(Rule(wide, [8, 0]), known).doubts[0]


def test_one_step_logs_that_never_try_a_rules_action_cannot_judge_it():
    logs, _ = one_step(0, effect=1, steepness=50)
    verdict = judge(Rule(logs.spec, lambda rows: 1 * (rows.x0 < 0)), held_out(logs, False))
    assert verdict.answer == "cannot tell"
    assert "leaves the logs' support" in verdict.doubts[0]


@pytest.mark.parametrize("imagined", [False, True])
def test_a_rule_that_takes_an_action_that_the_logs_never_took_is_not_trusted(imagined):
    logs = Tabular(0).episodes(300, np.random.default_rng(0))
    logs = replace(logs, action=0 * logs.action, propensity=np.ones(len(logs.action)))
    known = held_out(logs, imagined)
    verdict = judge(Rule(logs.spec, 1), known)
    assert "leaves the logs' support" in verdict.doubts[0]
    assert np.isnan([verdict.gain, verdict.low, verdict.high, verdict.chance, *verdict.value]).all()
    assert "no figure" in str(verdict) and "nan" not in str(verdict)
    assert not judge(Rule(logs.spec, 0), known).doubts


def test_the_support_check_can_fail_under_bcq():
    """The imitator allows what the training episodes did, and the test episodes never do it."""
    place = Lab.of("test/Echo-v0", 4000)
    agent = place.agent({"gamma": 0, "bcq_threshold": 0.3})
    tested, logs = place.logs.steps(Part.TEST), place.logs
    assert not judge(agent, place.held_out()).doubts
    logs.action[tested] = logs.observation[tested, 0] < 0
    assert "leaves the logs' support" in judge(agent, place.held_out()).doubts[0]


def test_worlds_that_do_not_reproduce_the_logs_decide_nothing():
    logs = Tabular(0).episodes(600, np.random.default_rng(0))
    known = held_out(logs)
    shifted = replace(known, logs=replace(known.logs, reward=logs.reward + 5))
    verdict = judge(by_state(logs.spec, np.zeros(STATES, int)), shifted)
    assert "does not reproduce the logs" in verdict.doubts[0]


def test_a_few_episodes_prove_nothing():
    logs = Tabular(0).episodes(8, np.random.default_rng(0))
    verdict = judge(Rule(logs.spec, 0), held_out(logs, updates=5))
    assert "the sample is too small" in verdict.doubts[0]


def test_long_episodes_are_too_much_for_the_regression_alone():
    rng = np.random.default_rng(0)
    logs = make_episodes(rng.normal(size=(30, 60)), action=rng.integers(2, size=30 * 61))
    verdict = judge(Rule(logs.spec, 0), held_out(logs, imagined=False, gamma=0.99))
    assert "the episodes are long" in " ".join(verdict.doubts)


def test_amounts_that_never_vary_in_a_state_give_no_bound():
    rng = np.random.default_rng(0)
    x = np.float32(rng.uniform(-1, 1, (300 * 6, 1)))
    logs = make_episodes(rng.normal(size=(300, 5)), observation=x, action=x)
    spec = logs.spec.model_copy(update={"actions": ContinuousActions(low=(-1,), high=(1,))})
    verdict = judge(
        Rule(spec, lambda rows: rows.x0), held_out(replace(logs, spec=spec), updates=200)
    )
    assert "always take nearly the same action" in " ".join(verdict.doubts)
    assert np.isnan(verdict.gain)


def test_a_candidate_is_charged_for_what_only_its_own_worlds_see():
    """The same rule scores less if the worlds that it learnt in flatter it."""
    logs = Tabular(0).episodes(100, np.random.default_rng(0))
    choosers, rule = held_out(logs, updates=10, part=Part.VALIDATION), Rule(logs.spec, 0)
    gain = choosers.rollouts(rule).gains[0].mean()

    def score(own_gain):
        def own(_):
            return RolloutGains(np.full((1, 3), own_gain), 0, 0, None, 1, None)

        return _score(rule, Evaluator(choosers), own).estimate.value

    assert score(gain - 5) == score(gain) == pytest.approx(score(gain + 5) + 5, abs=0.5)
