"""One Stable-Baselines3 run, under its own Python. Prints its time as JSON."""

import json
import sys
import time

import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env

job = json.loads(sys.argv[1])
model = getattr(stable_baselines3, job["algorithm"])(
    "MlpPolicy",
    make_vec_env(job["env"], job["lanes"], seed=0),
    learning_rate=1e-3,
    learning_starts=job["warm_up"],
    batch_size=128,
    train_freq=job["update_interval"] // job["lanes"],
    gradient_steps=round(job["update_interval"] * job["updates_per_step"]),
    policy_kwargs={"net_arch": [64, 64]},
    seed=0,
)
started = time.perf_counter()
model.learn(job["steps"])
print(json.dumps({"seconds": time.perf_counter() - started}))
