import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reverie import Policy
from reverie.memory.fitting import learn_memory
from reverie.memory.params import HistoryParams, WorldModelParams
from tests.pipeline import Lab, prepare, random_logs, simulate


@pytest.fixture(scope="module")
def place():
    view = simulate("reverie/Catch-v0")
    logs = random_logs(view, 8000)
    fit = learn_memory(logs, WorldModelParams(updates=500, batch_size=256), HistoryParams(), 0)
    return Lab(view, logs, prepare(logs, fit.memory))


def test_live_frames_give_the_states_of_logged_ones(place):
    logs, memory = place.logs.take(np.arange(9)), place.data.memory
    with torch.no_grad():
        assert_close(memory.embed_by_steps(logs), memory.embed(logs), atol=1e-3, rtol=1e-3)


def test_it_catches_what_one_frame_cannot_aim_at_and_is_saved_whole(place, tmp_path):
    algo = {"gamma": 0.9, "support_penalty": 0, "cql_weight": 0, "hidden": [64, 64]}
    agent = place.agent(algo | {"learning_rate": 0.003, "batch_size": 128}, 2000)
    assert place.score(agent) > 0.65  # One frame earns about 0.3, and seeds differ by 0.1.
    Policy(agent).save(tmp_path)
    frames = place.logs.observation[place.logs.starts[:20]].reshape(20, 1, 7, 7)
    before, after = (each.decide(frames) for each in (Policy(agent), Policy.load(tmp_path)))
    assert (before.actions, before.memories) == (after.actions, after.memories)
