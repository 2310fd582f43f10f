# Task: the same pendulum, without its velocity.
env:
  id: Pendulum-v1
observe:
- 0
- 1
algo:
  name: td3_bc
  gamma: 0.98
  bc_weight: 0
train:
  epochs: 3
  updates_per_epoch: 1500
  validation_episodes: 10
