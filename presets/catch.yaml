# Task: catch a slanting ball from pixels, from random play.
env:
  id: reverie/Catch-v0
memory: stack
history:
  window: 2
collect:
  transitions: 30000
algo:
  gamma: 0.9
  batch_size: 128
  cql_weight: 0
train:
  epochs: 3
  updates_per_epoch: 600
  validation_episodes: 50
