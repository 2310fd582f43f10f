# The settings that people change most come first. A blank is null.
# `reverie params KEY` explains any setting, and `dvc exp run -S KEY=VALUE` tries a change.
seed: 0  # root of all randomness
limits: {}  # the most of each outcome in an episode, on average, as {cost: 4}
guardrails: {}  # what it may never do, as {call: {at_most: 2, per: 7d}}
capacity: {}  # the most of an action in a day, over all episodes, as {call: 40}
memory: mdn_rnn  # mdn_rnn, stack or none

# The simulator, if there is one.
env:
  id: reverie/BlindCartPole-v1  # a Gymnasium id, or module:Id; null when there is no simulator
  kwargs: {}
  max_steps:

# Where the transitions come from.
collect:
  source: random  # random play in the simulator, or logs
  transitions: 100000  # how many to collect at random
  split:
    by: hash
    validation: 0.1
    test: 0.1  # share of episodes kept for reported figures

# What is judged and reported.
evaluate:
  gamma:  # the discount of the gain; null is none, or 0.99 for a task that never ends
  per: step
  horizon:
  episodes:
  baseline: data/baseline
  rules: {}  # your own, by name: {always: ACTION}, or {function: "rules:NAME"} from rules.py
  tree:
  ship: network
  gif: false

# The learner.
algo:
  name: dqn  # dqn, c51, qr_dqn, iqn, cql, bc, sac, awac, td3_bc, rebrac, iql, imagine, cem, decision_transformer or auto
  gamma: 0.99  # the discount, for training only; null aims at what evaluate.gamma judges
  batch_size: 256  # rows in a minibatch

  # Seldom changed. Blank is the learner's default. A list of numbers tries each.
  hidden:
  bcq_threshold:
  support_penalty:
  cql_weight:
  acting:
  epsilon:
  temperature:
  learning_rate:
  optimiser:
  weight_decay:
  accumulate:
  clip_gradient:
  layer_norm:
  n_step:
  discount_by_gap:
  reward_scale:
  reward_clip:
  critics:
  combine:
  shared_encoder:
  bootstrap:
  tau:
  target_period:
  double:
  dueling:
  sarsa:
  reward_boost:
  atoms:
  value_min:
  value_max:
  quantiles:
  worst_share:
  remember:
  entropy_weight:
  advantage_temperature:
  bc_weight:
  critic_bc_weight:
  expectile:
  cql_samples:
  kl_weight:
  plans:
  plan_steps:
  plan_rounds:
  context:
  target_return:

# Your own logs, as `reverie inspect FILE` reads them.
logs:
  path: data/logs
  url:
  columns:
    episode:
    step:
    time:
    observation:
    action:
    reward:
    terminated:
    truncated:
    done:
    start:
    closing:
    next_observation:
    propensity:
    legal:
    next_legal:
    candidates:
    policy_id:
    cluster:
    weight:
  tables: {}
  query:
  features: {}
  windows:
  every:
  until:
  follow_up:
  stages: []
  max_steps:
  ends:
  current:
  ignore: []
  outcomes: []
  known_before: []
  categorical: []
  numeric: []
  min_level_count: 5
  max_levels: 100
  images:
  actions:
  action_low:
  action_high:
  normalize_actions:
  empty_action:
  fallback_action:
  empty_reward:
  late_rewards: false
  time_unit:
  timezone:
  decimal:
  date_format:
  sheets: []
  encoding:

# What the agent sees and remembers.
history:
  window:
  previous_reward: false
observe:

# The MDN-RNN and the learned simulator.
world_model:
  hidden: 32
  layers: 1
  gaussians: 3
  updates: 800
  batch_size: 1024
  sequence_length: 64
  learning_rate: 0.02
  weights:
    observation: 1.0
    reward: 1.0
    termination: 1.0
  simulator:
    worlds: 3
    judges: 6
    updates: 400

# Boosted trees that predict the logged action.
imitator:
  trees: 100
  depth: 8
  learning_rate: 0.1
  max_rows: 200000

# The offline loop.
train:
  epochs: 4
  updates_per_epoch: 800
  thrifty: true
  seeds: 5
  scouts: 2
  validation_episodes: 20
  keep: best
  score_bar:
  precision: float32

# Where the work runs, and whether TensorBoard can watch it.
device: cpu
tensorboard: false

# Optional: read a live database once.
snapshot:
  run: []

# Optional: learn online from nothing, and log it.
behaviour:
  run: []
  policy: data/behaviour_policy
  memory: none
  warm_up: 1000
  logging:
    from_episode: 0
    from_score:
    extra_episodes: 0
    while_learning: true
  loop:
    budget:
      steps: 100000
      episodes:
      updates:
    lanes: 8
    update_interval: 32
    updates_per_step: 0.25
    apex:
      actors:
      evaluators: 2
      pull_every: 400
      send_every: 50
      epsilon: 0.4
      alpha: 7.0
    replay:
      capacity: 200000
      prioritised:
      correction: 0.5
    exploration:
      kind:
      schedule: linear
      start: 1.0
      floor: 0.05
      steps: 10000
      burst_every:
      burst_steps: 100
    evaluation:
      every: 2500
      episodes: 20
      steps:
      epsilon: 0.0
    score_bar:
    stop_when_solved: true
    test_episodes: 50
  algo:
    name: dqn
    gamma: 0.99
    batch_size:
    hidden:
    cql_weight:
    acting:
    epsilon:
    temperature:
    learning_rate:
    optimiser:
    weight_decay:
    accumulate:
    clip_gradient:
    layer_norm:
    n_step:
    discount_by_gap:
    reward_scale:
    reward_clip:
    critics:
    combine:
    shared_encoder:
    bootstrap:
    tau:
    target_period:
    double:
    dueling:
    sarsa:
    reward_boost:
    atoms:
    value_min:
    value_max:
    quantiles:
    worst_share:
    entropy_weight:
    advantage_temperature:
    bc_weight:
    critic_bc_weight:
    expectile:
    cql_samples:
    rollout_steps:
    passes:
    gae_lambda:
    clip_ratio:
    entropy_bonus:

# Optional: continue the shipped learner online.
finetune:
  run: []
  learning_rate:
  keep_constraints: false
  warm_up: 0
  loop:
    budget:
      steps: 20000
      episodes:
      updates:
    lanes: 8
    update_interval: 32
    updates_per_step: 0.25
    apex:
      actors:
      evaluators: 2
      pull_every: 400
      send_every: 50
      epsilon: 0.4
      alpha: 7.0
    replay:
      capacity: 200000
      prioritised:
      correction: 0.5
    exploration:
      kind:
      schedule: linear
      start: 0.1
      floor: 0.05
      steps: 10000
      burst_every:
      burst_steps: 100
    evaluation:
      every: 2500
      episodes: 20
      steps:
      epsilon: 0.0
    score_bar:
    stop_when_solved: true
    test_episodes: 50

# Optional: other machines to work on.
cluster:
  address:
  workers:
  files: []
