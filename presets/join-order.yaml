# Task: order the joins of random queries, choosing among candidates that change at each step.
env:
  id: reverie/JoinOrder-v0
memory: none
collect:
  transitions: 50000
algo:
  gamma: 1
  batch_size: 128
  bcq_threshold: 0
  support_penalty: 0
  cql_weight: 0
train:
  epochs: 3
  validation_episodes: 50
