# Task: Breakout from random play, at a budget too small to learn it. Needs the atari extra.
env:
  id: reverie/Atari-v0
  kwargs:
    game: Breakout
    clip_rewards: true
    life_loss_ends: false
  max_steps: 1000
memory: stack
algo:
  name: qr_dqn
  batch_size: 32
  hidden:
  - 512
  learning_rate: 0.0001
  tau: 0.005
train:
  epochs: 2
  updates_per_epoch: 100
  seeds: 1
  validation_episodes: 2
evaluate:
  episodes: 4
