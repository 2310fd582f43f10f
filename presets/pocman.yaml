# Task: Pac-Man with local senses only, from random play.
env:
  id: reverie/PocMan-v0
history:
  previous_reward: true
world_model:
  hidden: 64
  updates: 2000
algo:
  gamma: 0.95
  tau: 0.01
  support_penalty: 0
train:
  epochs: 4
  validation_episodes: 50
evaluate:
  episodes: 200
