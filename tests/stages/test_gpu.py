"""`device: cuda` through the stages. These run only where there is a GPU."""

import pytest
import torch

from reverie.runtime.params import read_params
from tests.stages.test_online_stages import BEHAVIOUR, brief
from tests.stages.workspace import STAGES, Workspace

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SERVE = (
    "import gymnasium as gym, torch; from reverie import Policy;"
    "assert not torch.cuda.is_available();"
    "seen, info = gym.make('{}').reset();"
    "Policy.load('data/policy').act(seen, candidates=info.get('action_features'))"
)


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("default", {}),
        ("default", {"history.window": 3, "algo.name": "c51", "train.precision": "bfloat16"}),
        ("pendulum", {"algo.name": "sac", "algo.n_step": 3, "algo.bootstrap": 0.8}),
        ("join-order", {}),
        ("catch", {}),
        ("auto", {"algo.name": "auto"}),
    ],
)
def test_a_policy_trained_on_a_gpu_loads_without_one(preset, changes, tmp_path):
    workspace = Workspace.create(tmp_path, preset, {"device": "cuda"} | changes)
    workspace.run_here()
    env = read_params(tmp_path / "params.yaml")["env"]["id"]
    workspace.shell(f'CUDA_VISIBLE_DEVICES= python -c "{SERVE.format(env)}"')


@pytest.mark.parametrize(
    "changes",
    [
        {"behaviour.loop.replay.prioritised": 0.6},
        {"behaviour.algo.name": "ppo", "behaviour.algo.rollout_steps": 64},
        {"behaviour.algo.name": "sac", "env.id": "Pendulum-v1", "algo.name": "td3_bc"},
    ],
)
def test_the_online_stages_learn_on_a_gpu(changes, tmp_path):
    changes = {"device": "cuda"} | BEHAVIOUR | brief("finetune") | changes
    changes |= {"behaviour.loop.budget.steps": 900}
    workspace = Workspace.create(tmp_path, changes=changes)
    workspace.run_here(["behaviour", *STAGES, "finetune"])
    assert workspace.metrics("behaviour")["updates"] > 0 < workspace.metrics("finetune")["updates"]
