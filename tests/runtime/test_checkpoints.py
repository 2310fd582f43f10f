import errno
from itertools import count

import numpy as np
import pytest
from torch.testing import assert_close

from reverie import ReverieError
from reverie.memory.fitting import fit_world_model
from reverie.memory.params import HistoryParams, WorldModelParams
from reverie.runtime import checkpoints as module
from reverie.runtime.checkpoints import Checkpoints
from tests.pipeline import Lab


class Killed(Exception):
    pass


class Doomed(Checkpoints):
    """Saves at every chance, and dies after each save but the last of a run."""

    def due(self):
        return True

    def save(self, name, state):
        super().save(name, state)
        raise Killed


def after_many_kills(work, folder):
    for kills in count():
        try:
            return work(Doomed(folder)), kills
        except Killed:
            assert kills < 50, "it makes no progress"
    return None


def test_the_world_model_resumes_to_the_same_bytes(tmp_path):
    logs = Lab.of("test/Recall-v0", 600).logs

    def fit(checkpoints):
        params = WorldModelParams(updates=20, hidden=8, batch_size=64)
        return fit_world_model(logs, params, HistoryParams(), 0, checkpoints=checkpoints)

    (resumed, kills), whole = after_many_kills(fit, tmp_path), fit(None)
    assert (kills, resumed.curve) == (10, whole.curve)
    assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


def test_a_race_of_noisy_learners_resumes_to_the_same_bytes_from_within_an_epoch(tmp_path):
    place = Lab.of("test/Echo-v0", 600, continuous=True)

    def train(checkpoints):
        algo = {"name": "td3_bc", "bc_weight": [0, 1, 9]}
        return place.train(algo, 40, checkpoints=checkpoints, epochs=2, seeds=2, scouts=1)

    (resumed, kills), whole = after_many_kills(train, tmp_path), train(None)
    assert kills == 16
    assert [entry.curve for entry in resumed.entries] == [entry.curve for entry in whole.entries]
    assert_close(resumed.kept.state(), whole.kept.state(), atol=0, rtol=0)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-1] + b"?", lambda b: b""])
def test_a_damaged_checkpoint_is_reported_and_not_used(damage, tmp_path, caplog):
    checkpoints, path = Checkpoints(tmp_path), tmp_path / "a.safetensors"
    checkpoints.save("a", {"weights": [np.arange(9)]})
    path.write_bytes(damage(path.read_bytes()))
    assert checkpoints.load("a") is None
    assert "is damaged" in caplog.text


def test_a_full_disk_is_explained_and_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save("a", {"step": 1})

    def fill(arrays, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(module, "save_file", fill)
    with pytest.raises(ReverieError, match=r"No space left.*free some space"):
        checkpoints.save("a", {"step": 2})
    assert checkpoints.load("a") == {"step": 1}
    assert len(list(tmp_path.iterdir())) == 1
