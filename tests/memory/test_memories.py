from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reverie import WithMemory
from reverie.dataset.spec import Spec
from reverie.memory.params import WorldModelParams
from reverie.memory.sequences import summaries
from reverie.memory.storage import load_memory, save_memory
from tests.pipeline import make_episodes, make_memory, random_logs, simulate

MEMORIES = {
    "none": {"kind": "none"},
    "stack": {"kind": "stack", "previous_reward": True},
    "stack of one": {"kind": "stack", "window": 1},
    "unlimited": {"kind": "mdn_rnn", "previous_reward": True, "layers": 2},
    "window": {"kind": "mdn_rnn", "window": 3},
}
every_memory = pytest.mark.parametrize("settings", MEMORIES.values(), ids=MEMORIES)


@pytest.fixture(scope="module")
def shop():
    """Categories, missing values, and episodes longer than one segment of the bulk path."""
    return random_logs(simulate("reverie/Shop-v0", max_steps=40), 610)


def step_by_step(memory, episode):
    carry, actions = torch.zeros(1, memory.carry_width), memory.encoder.logged_actions(episode)
    for t, observation in enumerate(torch.from_numpy(episode.observation)):
        reward = torch.tensor([episode.reward[t - 1]]).float()
        state, carry = memory.step(carry, observation[None], actions[[t - 1]], reward)
        yield state


@every_memory
@pytest.mark.parametrize("env_id", ["reverie/Shop-v0", "Pendulum-v1", "test/Menu-v0"])
def test_bulk_and_step_by_step_embedding_agree_after_saving(settings, env_id, tmp_path):
    logs = random_logs(simulate(env_id, max_steps=40), 210)
    memory = make_memory(logs, **settings)
    save_memory(tmp_path, memory)
    loaded, bulk = load_memory(tmp_path), memory.embed(logs)
    for index in (0, 1, len(logs) - 1):
        live = torch.cat(list(step_by_step(loaded, logs.take(np.array([index])))))
        assert_close(live, bulk[logs.positions(np.array([index]))], atol=1e-4, rtol=1e-4)


@every_memory
def test_a_state_never_holds_its_own_action_or_reward(settings, shop):
    memory, action, reward = make_memory(shop, **settings), shop.action.copy(), shop.reward.copy()
    action[5], reward[5] = (action[5] + 1) % 3, reward[5] + 9
    before, after = memory.embed(shop), memory.embed(replace(shop, action=action, reward=reward))
    assert torch.equal(before[:6], after[:6])
    assert torch.equal(before[6], after[6]) == (settings["kind"] == "none")


@pytest.mark.parametrize("kind", ["stack", "mdn_rnn"])
def test_a_window_forgets_what_lies_before_it(kind, shop):
    memory, observation = make_memory(shop, kind, window=3), shop.observation.copy()
    observation[5, 0] += 4
    changed = (memory.embed(shop) != memory.embed(replace(shop, observation=observation))).any(1)
    assert changed.nonzero().flatten().tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize("window", [None, 3])
def test_training_sees_the_history_that_serving_does_and_no_padding(window, shop):
    memory = make_memory(shop, "mdn_rnn", window)
    tokens, params = memory.encoder.tokens(shop), WorldModelParams(hidden=8, sequence_length=7)
    served = memory.summarise(tokens, shop)
    batches = summaries(memory, tokens, shop, params, np.random.default_rng(0))
    for _, (at, summary) in zip(range(8), batches, strict=False):
        assert np.isin(at, shop.steps()).all()
        assert_close(summary, served[at])


def test_an_unseen_level_and_a_missing_value_are_finite(shop):
    memory = make_memory(shop)
    state = memory.embed(replace(shop, observation=np.float32([[np.nan, 3, np.nan]])))
    assert state.tolist() == [[0, 0, 0, 0, 0, 1]]


def test_with_no_features_the_history_of_actions_and_rewards_is_the_state():
    logs = make_episodes([[1, 2], [3, 4]], observation=np.zeros((6, 0)))
    assert logs.spec == Spec(features=(), actions=logs.spec.actions)
    states = make_memory(logs, "stack").embed(logs)
    assert not torch.equal(states[1], states[4])


def test_the_wrapper_gives_the_embedded_states_live(shop, tmp_path):
    memory = make_memory(shop, "mdn_rnn", previous_reward=True)
    save_memory(tmp_path / "_memory", memory)
    plain, wrapped = gym.make("reverie/Shop-v0"), WithMemory(gym.make("reverie/Shop-v0"), tmp_path)
    wrapped.reset(seed=9)
    wrapped.step(2)
    seen, states, rewards = [plain.reset(seed=1)[0]], [wrapped.reset(seed=1)[0]], []
    for action in [1, 2, 0]:
        observation, reward, *_ = plain.step(action)
        seen, rewards = [*seen, observation], [*rewards, reward]
        states.append(wrapped.step(action)[0])
    observation = np.array(
        [[each[key] for key in ("stock", "store", "temperature")] for each in seen]
    )
    episode = make_episodes([rewards], observation=observation, action=np.array([1, 2, 0, 0]))
    assert_close(torch.tensor(np.array(states)), memory.embed(episode), atol=1e-4, rtol=1e-4)
    assert wrapped.observation_space.contains(states[-1])


def test_a_steady_drift_is_not_blown_up():
    clock = np.tile(np.arange(31) / 30, 4)[:, None]
    logs = make_episodes([np.zeros(30)] * 4, observation=clock)
    assert make_memory(logs, "stack").embed(logs).abs().max() < 2
