# Recipe: for logs that nobody has looked at. Tries several learners and ships the best.
history:
  previous_reward: true
collect:
  split:
    test: 0.3
world_model:
  simulator:
    worlds: 4
    judges: 8
    updates: 1000
imitator:
  trees: 20
  depth: 6
  learning_rate: 0.3
  max_rows: 30000
algo:
  name: auto
  gamma:
train:
  updates_per_epoch: auto
  seeds: 1
  scouts: 1
  validation_episodes:
