# Recipe: a decision transformer, which keeps its own history.
memory: none
algo:
  name: decision_transformer
  batch_size: 64
train:
  seeds: 1
