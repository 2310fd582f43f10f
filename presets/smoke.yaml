# Recipe: every stage in seconds, to see that it runs. The policy will be poor.
world_model:
  updates: 20
  simulator:
    worlds: 2
    judges: 4
    updates: 8
imitator:
  trees: 3
  max_rows: 5000
algo:
  batch_size: 32
train:
  epochs: 2
  updates_per_epoch: 25
  seeds: 2
  validation_episodes: 2
evaluate:
  episodes: 4
