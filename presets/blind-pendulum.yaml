# Task: the same pendulum, without its velocity.
env:
  id: Pendulum-v1
observe:
- 0
- 1
algo:
  name: sac
  gamma: 0.98
train:
  epochs: 4
  updates_per_epoch: 1500
  validation_episodes: 10
