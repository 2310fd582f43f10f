# Task: on CartPole, online QR-DQN, then offline CQL from its replay.
env:
  id: CartPole-v1
memory: none
behaviour:
  run:
  - 'on'
  algo:
    name: qr_dqn
  logging:
    extra_episodes: 20
collect:
  source: logs
logs:
  path: data/behaviour/logs
algo:
  name: cql
  support_penalty: 0
