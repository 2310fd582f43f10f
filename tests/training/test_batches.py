import numpy as np
import pytest
from torch.testing import assert_close

from reverie.algos.learner import Member, Setup
from reverie.algos.settings import QSettings
from reverie.nets.device import CPU
from reverie.simulator.fitting import thrift
from reverie.training import batches
from reverie.training.experience import Experience
from reverie.training.params import TrainParams
from tests.pipeline import Lab, make_episodes


@pytest.mark.parametrize("task", ["CartPole-v1", "reverie/JoinOrder-v0"])
def test_a_table_held_on_the_device_gives_the_same_batches(task, monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_ROWS", 100)
    shared = {"n_step": 3, "sarsa": True, "critics": 3, "bootstrap": 0.5}
    members = [
        Member(0, QSettings(bcq_threshold=share, support_penalty=share, **shared))
        for share in (0.2, 0.98)
    ]
    experience = Experience(Lab.of(task, 600).data, members[0].settings, CPU)
    setup, transitions = Setup(experience.problem(1), members), experience.transitions
    at = np.random.default_rng(0).choice(experience.rows, (4, 2, 50))
    resident = batches.Resident(transitions, setup).batches(at)
    assert_close(list(resident), list(transitions.batches(at, setup)), rtol=0, atol=0)


def test_thousands_of_actions_get_fewer_updates_unless_that_is_switched_off():
    thrifty, lavish = TrainParams(), TrainParams(thrifty=False)
    assert thrifty.updates(80_000, 512, 300) == lavish.updates(80_000, 512, 5000) == 800
    assert thrifty.updates(80_000, 512, 5000) == 118
    assert thrifty.updates(400_000, 512, 5000) == 469


@pytest.mark.parametrize(
    ("episodes", "steps", "updates"),
    [(10, 5, 333), (300, 25, 500), (600, 25, 1000), (5, 400, 1000)],
)
def test_only_small_logs_of_short_episodes_get_fewer_updates(episodes, steps, updates):
    share = thrift(make_episodes(np.zeros((episodes, steps))))
    assert TrainParams(updates_per_epoch="auto").updates(3000, 256, thrift=share) == updates
    assert TrainParams(updates_per_epoch=800).updates(3000, 256, thrift=share) == 800
