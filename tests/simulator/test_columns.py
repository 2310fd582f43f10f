import numpy as np
import torch

from reverie.simulator.describing import Description
from reverie.simulator.noise import Noise
from reverie.simulator.rows import Rows
from tests.pipeline import make_episodes


def test_a_world_that_runs_away_stays_near_the_logs_though_they_span_many_magnitudes():
    rng = np.random.default_rng(0)
    seen = rng.choice([-1, 1], (1010, 1)) * 10 ** (1 - 9 * rng.random((1010, 1)) ** 0.5)
    logs = make_episodes([[1] * 100] * 10, observation=seen)
    encoding, _, columns = Description.of(logs, np.zeros((1010, 2), np.float32))
    assert columns.warped[0]
    wild = 1000 * torch.randn(1, 1010, columns.outputs, generator=torch.Generator().manual_seed(0))
    drawn = columns.draw(wild, encoding.of_logs(Rows.of(logs))[None], Noise(0))[0][..., 0]
    assert abs(seen).max() < drawn.abs().max() < 11 * abs(seen).max()
