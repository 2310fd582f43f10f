# Task: spell ABBABB while seeing only the last letter.
env:
  id: reverie/StringGame-v0
collect:
  transitions: 10000
world_model:
  updates: 300
train:
  epochs: 3
  updates_per_epoch: 500
