"""d3rlpy as its users would run it on logs alone, under its own Python.

It stacks four frames and their actions, trains each of its usual offline algorithms on its default
networks, and keeps the one whose fitted Q evaluation is highest on held-out episodes. Each policy
is saved beside the data as TorchScript. The last line is JSON: estimates, and the processor time.
"""

import json
import sys
import time
from pathlib import Path

import d3rlpy
import numpy as np
import torch
from d3rlpy import algos, ope, preprocessing
from frames import stacked

FRAMES, UPDATES, EVALUATION_UPDATES, HELD_OUT = 4, 5000, 3000, 0.2
# Its discrete defaults are for Atari: the target network would not move once in so few updates.
QUICK = {"batch_size": 256, "learning_rate": 1e-3, "target_update_interval": 100}
DISCRETE = [algos.DoubleDQNConfig, algos.DiscreteCQLConfig, algos.DiscreteBCQConfig]
CONTINUOUS = [algos.TD3PlusBCConfig, algos.IQLConfig]


def main(file: Path) -> dict:
    d3rlpy.seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    data, started = dict(np.load(file)), time.process_time()
    data["observations"] = stacked(data, FRAMES)
    continuous, whole = data["actions"].ndim > 1, d3rlpy.dataset.MDPDataset(**data)
    held = max(1, int(HELD_OUT * len(whole.episodes)))
    training = d3rlpy.dataset.ReplayBuffer(
        d3rlpy.dataset.InfiniteBuffer(),
        episodes=whole.episodes[held:],
        action_space=whole.dataset_info.action_space,
        action_size=whole.dataset_info.action_size,
    )
    scalers = {"observation_scaler": preprocessing.StandardObservationScaler()}
    if continuous:
        scalers["action_scaler"] = preprocessing.MinMaxActionScaler()
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    starts = np.stack([episode.observations[0] for episode in whole.episodes[:held]])
    estimates = {}
    for config in CONTINUOUS if continuous else DISCRETE:
        learner = config(**scalers, **{} if continuous else QUICK).create()
        learner.fit(training, UPDATES, UPDATES, **quiet)
        settings = ope.FQEConfig(**scalers, learning_rate=1e-3, target_update_interval=30)
        evaluation = (ope.FQE if continuous else ope.DiscreteFQE)(learner, settings)
        evaluation.fit(whole, EVALUATION_UPDATES, EVALUATION_UPDATES, **quiet)
        name = config.__name__.removesuffix("Config")
        estimates[name] = float(evaluation.predict_value(starts, learner.predict(starts)).mean())
        learner.save_policy(str(file.with_name(f"{name}.pt")))
    return {"estimates": estimates, "seconds": time.process_time() - started}


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]))))
