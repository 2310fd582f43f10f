from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import distributions
from torch.testing import assert_close

from reverie import ReverieError
from reverie.dataset.spec import Feature
from reverie.dataset.split import Part
from reverie.memory import insight
from reverie.memory.fitting import fit_world_model, held_out_losses, predict_steps, trivial_losses
from reverie.memory.params import HistoryParams, WorldModelParams
from reverie.memory.world_model import LOG_SIGMA_RANGE, mixture_loss
from tests.pipeline import fit_model, random_logs, simulate


def held_out(logs, part=Part.TEST):
    return logs.take(logs.members(part))


def test_the_mixture_loss_is_torchs_and_skips_missing_targets():
    torch.manual_seed(0)
    logits, means, log_sigmas, target = (torch.randn(4, *s) for s in [(3,), (3, 2), (3, 2), (2,)])

    def plain(kept):
        parts = distributions.Normal(means[..., kept], log_sigmas[..., kept].exp())
        choice = distributions.Categorical(logits=logits)
        return -distributions.MixtureSameFamily(
            choice, distributions.Independent(parts, 1)
        ).log_prob(target[:, kept])

    assert_close(mixture_loss(logits.log_softmax(1), means, log_sigmas, target), plain([0, 1]))
    target[:, 0] = torch.nan
    assert_close(mixture_loss(logits.log_softmax(1), means, log_sigmas, target), plain([1]))


def test_a_perfectly_predictable_task_cannot_run_the_loss_away():
    logs = random_logs(simulate("reverie/StringGame-v0"), 1000)
    loss = held_out_losses(fit_model(logs, updates=120), held_out(logs))["observation"]
    assert LOG_SIGMA_RANGE[0] < loss < -1


def test_the_memory_keeps_what_the_reward_depends_on_without_loss_weights():
    logs = random_logs(simulate("test/Recall-v0"), 5000)
    model = fit_model(logs, updates=300, hidden=16)
    learned, trivial = (
        held_out_losses(model, held_out(logs)),
        trivial_losses(model, logs, held_out(logs)),
    )
    assert learned["reward"] < 0.1 * trivial["reward"]
    assert learned["observation"] < trivial["observation"] - 1
    assert learned["termination"] < 0.2 * trivial["termination"]


def test_categories_are_predicted_by_cross_entropy():
    logs = random_logs(simulate("reverie/Shop-v0"), 1500)
    test = held_out(logs)
    chances = predict_steps(fit_model(logs, updates=60), test).level_log_probabilities.exp()
    assert_close(chances.sum(1), torch.ones(len(chances)))
    assert (
        chances[np.arange(len(chances)), test.observation[test.steps(), 1].astype(int)].mean() > 0.9
    )


def test_the_weights_that_did_best_on_validation_are_kept():
    logs = random_logs(simulate("reverie/Shop-v0"), 170)
    model, curve = fit_world_model(
        logs, WorldModelParams(updates=100, batch_size=64), HistoryParams(), 0
    )
    totals = [sum(row.values()) - row["update"] for row in curve]
    assert min(totals) < totals[-1]
    kept = held_out_losses(model, held_out(logs, Part.VALIDATION))
    assert sum(kept.values()) == pytest.approx(min(totals), abs=1e-3)


def test_a_diverging_model_is_an_error():
    with pytest.raises(ReverieError, match="diverged"):
        fit_model(random_logs(simulate("test/Echo-v0"), 200), learning_rate=1e30)


def test_on_cartpole_a_velocity_matters_most_and_noise_least():
    logs = random_logs(simulate("CartPole-v1"), 20_000)
    noise = np.random.default_rng(0).normal(size=len(logs.reward))
    features = (*logs.spec.features, Feature(name="noise", path=(4,)))
    logs = replace(
        logs,
        spec=logs.spec.model_copy(update={"features": features}),
        observation=np.float32(np.c_[logs.observation, noise]),
    )
    model = fit_model(logs, updates=500, hidden=16, batch_size=512)
    ranked = [
        name for name in insight.importance(model, held_out(logs)).values if name != insight.ACTION
    ]
    moved = insight.sensitivity(model, held_out(logs), np.random.default_rng(0))
    assert {ranked[0], next(iter(moved))} <= {"observation[1]", "observation[3]"}
    assert ranked[-1] == "noise"
    few = insight.importance(model, held_out(logs), most=2).values
    assert few.items() <= insight.importance(model, held_out(logs)).values.items()
    assert ranked[0] in few and "noise" not in few


def test_a_forecast_sees_only_the_first_observations_of_its_own_episode():
    logs = random_logs(simulate("reverie/BlindCartPole-v1"), 300)
    model, short = fit_model(logs, updates=2), logs.lengths.argmin()
    real, predicted = insight.forecast(model, logs, 40)
    alone, known = logs.take(np.array([short])), logs.lengths[short] + 1
    np.testing.assert_array_equal(real[:known, short], alone.observation)
    assert np.isnan(real[known:, short]).all()
    alone.observation[insight.WARM_UP :] = 0
    assert_close(insight.forecast(model, alone, 40)[1][:, 0], predicted[:known, short])
