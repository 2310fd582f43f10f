# Task: on CartPole, online QR-DQN, then offline CQL from its replay.
env:
  id: CartPole-v1
memory: none
behaviour:
  run:
  - 'on'
  algo:
    name: qr_dqn
  loop:
    stop_when_solved: false
    budget:
      steps: 30000
    evaluation:
      every: 10000
      episodes: 10
collect:
  source: logs
logs:
  path: data/behaviour/logs
algo:
  name: cql
