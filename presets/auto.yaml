# Recipe: for logs that nobody has looked at. Tries several settings and ships the best.
history:
  previous_reward: true
algo:
  name: auto
train:
  updates_per_epoch: auto
  epochs: 4
  scouts: 1
  validation_episodes:
