"""Studies as they are run: clusters, weights, rare events, rivals, and rules that give chances."""

import numpy as np
import pandas as pd
import pytest

import reverie
from reverie.dataset.parquet import read_episodes, write_episodes
from reverie.ope import held_out
from tests.recipes import change_auto, small


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    change_auto(monkeypatch, small(100, 60) | {"world_model.simulator.judges": 6})


def sites(seed=0, steps=1, each=50):
    """Twenty sites differ, and each gets one action, to no effect."""
    rng, site = np.random.default_rng(seed), np.arange(20).repeat(each * steps)
    rows = {"episode": np.arange(len(site)) // steps, "site": site, "action": site % 2}
    noise = rng.normal(size=(2, len(site)))
    return pd.DataFrame(rows | {"x": noise[0], "reward": rng.normal(size=20)[site] + noise[1]})


@pytest.mark.parametrize("steps", [1, 2])
def test_the_evidence_of_a_cluster_trial_is_its_clusters(steps):
    def verdict(cluster):
        settings = {"observation": ["x"], "ends": "terminal", "cluster": cluster}
        return reverie.evaluate(1, reverie.read_logs(sites(steps=steps), **settings))

    clustered = verdict("site")
    assert clustered.low < 0 < clustered.high and not clustered.doubts
    assert clustered.detectable > 2 * verdict("").detectable


def test_a_site_that_never_varies_its_action_withholds_the_verdict():
    logs = reverie.read_logs(sites(), observation=["x"], ends="terminal")
    assert "set logs.columns.cluster to site" in reverie.evaluate(1, logs).doubts[0]
    mixed = sites().assign(action=np.arange(1000) % 2)
    assert not reverie.read_logs(mixed, observation=["x"], ends="terminal").warnings


def test_clusters_and_weights_are_stored_and_no_cluster_is_split(tmp_path):
    rows = sites().assign(sample_weight=lambda rows: 1 + rows.action)
    episodes = reverie.read_logs(rows, cluster="site", ends="terminal").episodes
    write_episodes(tmp_path, [episodes])
    stored = read_episodes(tmp_path)
    assert [each.name for each in stored.spec.features] == ["x"]
    assert stored.weight.tolist() == rows.sample_weight.tolist()
    assert stored.units.tolist() == rows.site.tolist()
    assert (pd.Series(stored.part).groupby(rows.site).nunique() == 1).all()


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("sample_weight", [1, 2], "the weight changes within an episode"),
        ("sample_weight", [0, 0], "must be above zero"),
        ("site", [1, 2], "the cluster changes within an episode"),
        ("site", [np.nan, np.nan], "the cluster is empty"),
    ],
)
def test_a_bad_cluster_or_weight_is_refused_by_name(column, values, message):
    rows = sites(steps=2).assign(sample_weight=1).astype({"site": float})
    rows.loc[:1, column] = values
    with pytest.raises(reverie.ReverieError, match=f"{column}.*{message}"):
        reverie.read_logs(rows, cluster="site", ends="terminal")


def sampled_sales(steps):
    """An offer raises the chance of a sale from 0.1 to 0.3. A fifth of the rest are kept."""
    rng = np.random.default_rng(0)
    offered = rng.integers(2, size=(8000, steps))
    sold = rng.random(offered.shape) < (0.1 + 0.2 * offered) * (np.arange(steps) == 0)
    rows = pd.DataFrame({"action": offered.ravel(), "reward": 1.0 * sold.ravel()})
    rows = rows.assign(episode=rows.index // steps, age=rows.index % steps)
    kept = (sold.any(1) | (rng.random(len(sold)) < 0.2)).repeat(steps)
    return rows.assign(sample_weight=np.where(sold.any(1), 1, 5).repeat(steps))[kept]


@pytest.mark.parametrize("steps", [1, 2])
def test_a_weighted_sample_gives_the_gain_of_the_whole(steps):
    logs = reverie.read_logs(sampled_sales(steps), ends="terminal", observation=["age"])
    verdict = reverie.evaluate(1, logs)
    assert (verdict.gain, verdict.logged.value) == pytest.approx((0.1, 0.2), abs=0.025)
    assert verdict.answer == "yes"


def test_an_arm_with_no_events_gets_a_bound_and_no_answer():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=2400), "action": np.arange(2400) % 20})
    rows = rows.assign(propensity=0.05, reward=1.0 * (rows.index % 199 == 0) * (rows.action != 7))
    verdict = reverie.evaluate(7, reverie.read_logs(rows, max_steps=1, actions="discrete"))
    assert verdict.answer == "cannot tell" and 0.02 < verdict.high < 0.04


def test_an_outcome_that_never_happened_meets_only_a_limit_that_the_logs_can_show():
    rows = sites().assign(action=np.arange(1000) % 2, harm=0.0, propensity=0.5)
    logs = reverie.read_logs(rows, observation=["x"], ends="terminal", outcomes=["harm"])
    assert reverie.evaluate(1, logs).outcomes["harm"].value.high == pytest.approx(3.7 / 500, 0.01)


def test_an_action_that_few_clusters_took_gets_no_answer():
    rows = sites().assign(action=lambda rows: 1 * (rows.site < 2), propensity=0.1)
    rows.loc[rows.action == 0, "propensity"] = 0.9
    logs = reverie.read_logs(rows, observation=["x"], ends="terminal", cluster="site")
    assert "only about 2 clusters" in reverie.evaluate(1, logs).doubts[0]
    assert not reverie.evaluate(0, logs).doubts


def test_an_amount_between_two_usual_ones_gets_no_figure():
    rng = np.random.default_rng(0)
    price = rng.choice([10, 20], 3000) + rng.normal(0, 0.5, 3000)
    rows = pd.DataFrame({"x": rng.normal(size=3000), "action": price, "reward": price / 10})
    logs = reverie.read_logs(rows, max_steps=1)
    assert "leaves the logs' support" in reverie.evaluate(15.0, logs).doubts[0]
    assert reverie.evaluate(20.0, logs).answer == "yes"


def calls(steps, count=1500):
    """A call earns x. The old version called one in five, and the new one mostly where x > 0."""
    rng = np.random.default_rng(0)
    episode, x = np.arange(count).repeat(steps), rng.choice([-1, 1], count * steps)
    new = episode % 2 == 1
    called = rng.random(len(x)) < np.where(new, 0.5 + 0.3 * x, 0.2)
    rows = {"episode": episode, "x": x, "policy_id": np.where(new, "new", "old")}
    rows |= {"action": np.where(called, "call", "none")}
    return pd.DataFrame(rows | {"reward": called * x + rng.normal(0, 0.3, len(x))})


def best(rows):
    return np.where(rows.x > 0, "call", "none")


@pytest.mark.parametrize("steps", [1, 3])
def test_a_gain_is_over_the_logs_or_the_version_in_use_or_a_rival(steps):
    logs = reverie.read_logs(calls(steps), ends="terminal", current="new")
    verdict = reverie.evaluate(best, logs)
    assert verdict.gain == pytest.approx(0.35 * steps, rel=0.15)
    assert verdict.over_current.gain == pytest.approx(0.2 * steps, rel=0.25)
    assert "Better than new, which is in use now? Yes." in str(verdict)
    assert reverie.evaluate(best, logs, against=logs.current).gain == verdict.over_current.gain
    paired = reverie.evaluate(best, logs, against="none")
    assert paired.gain == pytest.approx(0.5 * steps, rel=0.15) and paired.value == verdict.value
    itself = reverie.evaluate(best, logs, against=best)
    assert (itself.gain, itself.answer, itself.chance) == (0, "cannot tell", 0.5)


def test_a_version_that_has_hardly_been_used_is_not_cloned_and_beaten():
    rows = calls(3, 600)
    rows["policy_id"] = np.where(rows.episode < 5, "new", "old")
    verdict = reverie.evaluate(best, reverie.read_logs(rows, ends="terminal", current="new"))
    assert (verdict.answer, verdict.over_current.answer) == ("yes", "cannot tell")
    assert "too few episodes" in verdict.over_current.doubts[0]


def test_a_current_version_must_be_one_of_the_logs():
    with pytest.raises(reverie.ReverieError, match="one of: old, new"):
        reverie.read_logs(calls(1), ends="terminal", current="newer")
    with pytest.raises(reverie.ReverieError, match=r"Set logs\.columns\.policy_id"):
        reverie.read_logs(calls(1).drop(columns="policy_id"), ends="terminal", current="new")


def test_a_rule_may_give_chances_in_any_usual_form():
    logs = reverie.read_logs(calls(1, 4000), ends="terminal")

    def chances(rows):
        return {"none": 0.5 - 0.3 * rows.x, "call": 0.5 + 0.3 * rows.x}

    forms = [
        chances,
        lambda rows: pd.DataFrame(chances(rows)).sort_values("call"),
        lambda rows: pd.DataFrame(chances(rows))[["call", "none"]].to_numpy(),
    ]
    (gain,) = {reverie.evaluate(form, logs).gain for form in forms}
    assert gain == pytest.approx(0.15, abs=0.03)
    assert reverie.evaluate({"call": 0.5, "none": 0.5}, logs).gain == pytest.approx(-0.15, abs=0.03)
    with pytest.raises(reverie.ReverieError, match="add up to 1"):
        reverie.evaluate({"call": 0.5, "none": 0.6}, logs)


def test_decisions_past_the_models_sample_still_narrow_the_interval(monkeypatch):
    def verdict():
        return reverie.evaluate(best, reverie.read_logs(calls(1, 6000), ends="terminal"))

    whole = verdict()
    monkeypatch.setattr(held_out, "LOGGED_STEPS", 1000)
    streamed = verdict()
    assert (streamed.gain, streamed.detectable) == pytest.approx(
        (whole.gain, whole.detectable), rel=0.15
    )


@pytest.mark.parametrize("steps", [1, 3])
def test_a_constant_reward_raises_no_doubt_and_proves_nothing(steps):
    logs = reverie.read_logs(calls(steps, 400).assign(reward=3.94), ends="terminal")
    verdict = reverie.evaluate(best, logs)
    assert (verdict.answer, verdict.doubts) == ("cannot tell", ())
    assert verdict.value.value == pytest.approx(3.94 * steps, rel=1e-3)


def test_a_price_that_was_tested_on_small_customers_says_nothing_of_large_ones():
    rng, large = np.random.default_rng(0), np.arange(4000) % 2
    price = 100 + (1 - large) * rng.uniform(-10, 10, len(large))
    rows = {"large": large, "action": price, "reward": price + rng.normal(size=len(large))}
    logs = reverie.read_logs(pd.DataFrame(rows), max_steps=1)
    assert reverie.evaluate(lambda x: 104 - 4.0 * x.large, logs).answer == "yes"
    assert "leaves the logs' support" in reverie.evaluate(104.0, logs).doubts[0]


def test_a_small_hold_out_of_a_large_log_is_enough():
    rng = np.random.default_rng(0)
    sent = rng.random(20_000) > 0.02
    rows = {"x": rng.normal(size=len(sent)), "action": np.where(sent, "send", "none")}
    rows["reward"] = rng.normal(size=len(sent)) - sent
    verdict = reverie.evaluate("none", reverie.read_logs(pd.DataFrame(rows), max_steps=1))
    assert verdict.answer == "yes" and verdict.low < 0.98 < verdict.high


def test_episodes_with_no_reward_at_all_prove_no_loss():
    rows = calls(1, 2000)
    rows["reward"] = 1.0 * (rows.reward > 0.5) * (rows.policy_id == "old")
    verdict = reverie.evaluate(best, reverie.read_logs(rows, ends="terminal", current="new"))
    assert verdict.over_current.answer == "cannot tell"
