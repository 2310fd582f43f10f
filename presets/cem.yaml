# Recipe: planning in the learned simulator. Each decision takes milliseconds, so few are judged.
world_model:
  simulator:
    updates: 1000
algo:
  name: cem
train:
  epochs: 1
  updates_per_epoch: 2000
  seeds: 1
  validation_episodes: 2
evaluate:
  episodes: 10
