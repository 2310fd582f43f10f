# Task: AWAC on random Hopper logs, then fine-tuned online. Needs the mujoco extra.
env:
  id: Hopper-v5
memory: none
collect:
  transitions: 20000
algo:
  name: awac
  advantage_temperature: 1
train:
  epochs: 2
  seeds: 2
  validation_episodes: 5
evaluate:
  episodes: 10
finetune:
  run:
  - 'on'
  loop:
    test_episodes: 10
    evaluation:
      episodes: 5
