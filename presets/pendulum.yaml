# Task: swing up a pendulum with continuous torque, from random play.
env:
  id: Pendulum-v1
memory: none
algo:
  name: sac
  gamma: 0.98
train:
  epochs: 3
  updates_per_epoch: 1500
  validation_episodes: 10
