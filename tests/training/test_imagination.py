from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from reverie import Policy, ReverieError
from reverie.algos.losses import gaussian_divergence
from reverie.choosing.fitting import fit_learners
from reverie.dataset.aim import Aim, AimParams
from reverie.envs.collection import collect
from reverie.envs.rollout import Choice
from reverie.nets.network import Placement
from reverie.online.params import FinetuneParams
from reverie.online.starts import from_offline
from reverie.policy.agent import Agent
from reverie.simulator.fitting import fit_worlds
from reverie.simulator.noise import Noise
from reverie.training.branching import Branching
from reverie.training.params import TrainParams
from tests.pipeline import Lab, make_episodes, make_memory, prepare, simulate, with_split

IMAGINE = {"name": "imagine", "batch_size": 512}


@pytest.mark.parametrize("continuous", [False, True])
def test_it_learns_a_delayed_reward_and_serves_like_any_other(continuous, tmp_path):
    place = replace(Lab.of("test/Delayed-v0", continuous=continuous), world_updates=400)
    agent = place.agent(IMAGINE, 300)
    assert place.score(agent) > 0.9
    Policy(agent).save(tmp_path)
    assert Policy.load(tmp_path).act([1.0, 0, 0])[0] == Policy(agent).act([1.0, 0, 0])[0]
    tuned = from_offline(agent, place.data.episodes, FinetuneParams(), Placement()).agent
    assert (tuned.learner.name, place.score(tuned)) == ("ppo", place.score(agent))


def test_first_steps_get_as_much_practice_as_last_ones():
    noise, logs = Noise(0), with_split(make_episodes(np.zeros((200, 10))))
    branching = Branching(fit_worlds(logs, 1, 1, seed=0), make_memory(logs), logs, Aim())

    def visits(span):
        """To each age, by lanes that go on to the end."""
        ages = branching.draw((1, 20_000), noise, span).belief.age[0]
        return ages.bincount().cumsum(0)

    assert visits(0)[0] < 0.15 * visits(0)[-1] and visits(25)[0] > 0.7 * visits(25)[-1]


def test_it_takes_the_best_legal_action():
    place = Lab.of("test/Masked-v0")
    assert place.score(place.agent(IMAGINE, 100)) > 4


@pytest.mark.parametrize(("caution", "lowest", "highest"), [(1, 15, 21.5), (0, 25, 30)])
def test_it_stays_near_the_logs_though_the_worlds_promise_more_beyond(caution, lowest, highest):
    """The logs hold amounts from 14 to 16 alone, and more always paid more."""

    rng = np.random.default_rng(0)

    def timid(now):
        return Choice(np.float32(rng.uniform(14, 16, (len(now.first), 1))), np.ones(len(now.first)))

    view = simulate("test/Echo-v0", continuous=True)
    logs = with_split(collect(view, 2000, 0, lambda *_: timid))
    logs = replace(logs, reward=np.float64(logs.action[:, 0]))
    settings = IMAGINE | {"support_penalty": caution, "kl_weight": 0.03 * caution}
    action, _ = Policy(Lab(view, logs, prepare(logs)).agent(settings, 300)).act([1.0])
    assert lowest < action[0] <= highest


@pytest.mark.parametrize(("continuing", "pays"), [(False, 0), (True, 1)])
def test_it_invests_only_if_episodes_go_on_long_enough_to_repay_it(continuing, pays):
    """Investing costs 6, and adds 1 to every later reward. The logs stop after four steps."""
    action = np.random.default_rng(0).integers(2, size=(600, 5))
    level = action.cumsum(1) - action
    logs = make_episodes(
        (10 + level - 6 * action)[:, :4],
        terminated=False,
        observation=level.reshape(-1, 1),
        action=action.ravel(),
    )
    logs = with_split(replace(logs, continuing=continuing))
    place = Lab(None, logs, prepare(logs, make_memory(logs, "stack")), world_updates=200)
    params = TrainParams(seeds=1, epochs=1, updates_per_epoch=400)
    trained, _ = fit_learners(
        place.data,
        place.ensembles,
        IMAGINE,
        params,
        asked=AimParams(gamma=0.99),
        placement=Placement(),
    )
    assert Policy(Agent(place.data.memory, None, trained.kept)).act([0.0])[0] == pays


def test_the_seed_fixes_it():
    place = Lab.of("test/Echo-v0", 1000)
    first, again, other = (place.train(IMAGINE, 10, seed).kept.state() for seed in (0, 0, 1))
    assert_close(first, again, atol=0, rtol=0)
    assert not first["actor.weights"].equal(other["actor.weights"])


def test_candidate_lists_cannot_be_imagined():
    with pytest.raises(ReverieError, match="there is none for images, lists of candidates"):
        Lab.of("test/Menu-v0", 600).train({"name": "imagine"})


def test_the_divergence_is_torchs():
    mean, log_sigma, other_mean, other_log_sigma = torch.randn(4, 5, 3)
    known = kl_divergence(Normal(mean, log_sigma.exp()), Normal(other_mean, other_log_sigma.exp()))
    assert_close(gaussian_divergence(mean, log_sigma, other_mean, other_log_sigma), known.sum(1))
