# Task: the same catch, with the motion left for the MDN-RNN to remember.
env:
  id: reverie/Catch-v0
collect:
  transitions: 30000
algo:
  gamma: 0.9
  batch_size: 128
  cql_weight: 0
  support_penalty: 0
train:
  validation_episodes: 50
