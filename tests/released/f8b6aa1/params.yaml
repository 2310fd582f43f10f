# A blank is null. `reverie params KEY` explains any setting.
seed: 0  # root of all randomness
memory: mdn_rnn  # mdn_rnn, stack or none

env:  # the simulator
  id: reverie/BlindCartPole-v1  # a Gymnasium id, or module:Id; null when there is no simulator
  kwargs: {}  # passed to the environment
  max_steps:  # step cap; null is the environment's own limit, or else 1000

collect:  # where the transitions come from
  source: random  # random play in the simulator, or logs
  transitions: 100000  # how many to collect at random
  split:  # by episode, into training, validation and test
    by: hash  # hash of the episode id, or time (the newest are the test)
    validation: 0.1  # share of episodes that choices are made on
    test: 0.1  # share of episodes kept for reported figures

evaluate:  # the reported figures
  episodes: 100  # test episodes for each seed, when there is a simulator
  gamma: 0.99  # the discount of every reported discounted return and estimate
  baseline: data/baseline  # a saved policy to compare with; an empty folder (never null) is none
  rules: {}  # your own, by name: {always: ACTION}, or {function: "rules:NAME"} from rules.py
  tree:  # distil the policy into a small tree, and judge it; null does if there is no simulator
  ship: network  # what data/policy holds: network or tree
  gif: false  # record an episode as data/evaluate/episode.gif

# name: the learner, or auto to try several. gamma: the discount, for training only.
# The rest may stay: null is the learner's own default, and a list of numbers tries each.
algo: {name: dqn, gamma: 0.99, batch_size: 256, hidden: null, bcq_threshold: 
    null, support_penalty: null, cql_weight: null, acting: null, epsilon: null, 
    temperature: null, learning_rate: null, optimiser: null, weight_decay: null, 
    accumulate: null, clip_gradient: null, layer_norm: null, n_step: null, 
    discount_by_gap: null, reward_scale: null, reward_clip: null, critics: null, 
    combine: null, shared_encoder: null, bootstrap: null, tau: null, 
    target_period: null, double: null, dueling: null, sarsa: null, reward_boost: 
    null, atoms: null, value_min: null, value_max: null, quantiles: null, 
    worst_share: null, remember: null, entropy_weight: null, 
    advantage_temperature: null, bc_weight: null, critic_bc_weight: null, 
    expectile: null, cql_samples: null, kl_weight: null, plans: null, plan_steps: 
    null, plan_rounds: null, context: null, target_return: null}

# Seldom changed.
device: cpu
observe:
history: {window: null, previous_reward: false}
logs: {path: data/logs, columns: {episode: null, step: null, time: null, 
      observation: null, action: null, reward: null, terminated: null, truncated: 
      null, done: null, start: null, next_observation: null, propensity: null, 
      legal: null, next_legal: null, candidates: null, policy_id: null}, 
    max_steps: null, ends: null, ignore: [], outcomes: [], known_before: [], 
    categorical: [], numeric: [], min_level_count: 5, max_levels: 100, images: 
    null, actions: null, action_low: null, action_high: null, empty_action: null,
  late_rewards: false, time_unit: null, decimal: null, date_format: null, 
    encoding: null}
world_model: {hidden: 32, layers: 1, gaussians: 3, updates: 800, batch_size: 
    1024, sequence_length: 64, learning_rate: 0.02, weights: {observation: 1.0, 
      reward: 1.0, termination: 1.0}, simulator: {worlds: 3, judges: 6, updates: 
      400}}
imitator: {trees: 100, depth: 8, learning_rate: 0.1, max_rows: 200000}
limits: {}
train: {epochs: 4, updates_per_epoch: 800, thrifty: true, seeds: 5, scouts: 2, 
    validation_episodes: 20, keep: best, score_bar: null, precision: float32}
tensorboard: false
cluster: {address: null, workers: null, files: []}
behaviour: {run: [], policy: data/behaviour_policy, memory: none, warm_up: 1000, 
    logging: {from_episode: 0, from_score: null, extra_episodes: 0, 
      while_learning: true}, loop: {budget: {steps: 100000, episodes: null, 
        updates: null}, lanes: 8, update_interval: 32, updates_per_step: 0.25, 
      apex: {actors: null, evaluators: 2, pull_every: 400, send_every: 50, 
        epsilon: 0.4, alpha: 7.0}, replay: {capacity: 200000, prioritised: null, 
        correction: 0.5}, exploration: {kind: null, schedule: linear, start: 1.0,
      floor: 0.05, steps: 10000, burst_every: null, burst_steps: 100}, 
      evaluation: {every: 2500, episodes: 20, steps: null, epsilon: 0.0}, 
      score_bar: null, stop_when_solved: true, test_episodes: 50}, algo: {name: 
      dqn, gamma: 0.99, batch_size: null, hidden: null, cql_weight: null, acting: 
      null, epsilon: null, temperature: null, learning_rate: null, optimiser: 
      null, weight_decay: null, accumulate: null, clip_gradient: null, 
      layer_norm: null, n_step: null, discount_by_gap: null, reward_scale: null, 
      reward_clip: null, critics: null, combine: null, shared_encoder: null, 
      bootstrap: null, tau: null, target_period: null, double: null, dueling: 
      null, sarsa: null, reward_boost: null, atoms: null, value_min: null, 
      value_max: null, quantiles: null, worst_share: null, entropy_weight: null, 
      advantage_temperature: null, bc_weight: null, critic_bc_weight: null, 
      expectile: null, cql_samples: null, rollout_steps: null, passes: null, 
      gae_lambda: null, clip_ratio: null, entropy_bonus: null}}
finetune: {run: [], learning_rate: null, keep_constraints: false, warm_up: 0, 
    loop: {budget: {steps: 20000, episodes: null, updates: null}, lanes: 8, 
      update_interval: 32, updates_per_step: 0.25, apex: {actors: null, 
        evaluators: 2, pull_every: 400, send_every: 50, epsilon: 0.4, alpha: 7.0},
    replay: {capacity: 200000, prioritised: null, correction: 0.5}, exploration: {
      kind: null, schedule: linear, start: 0.1, floor: 0.05, steps: 10000, 
        burst_every: null, burst_steps: 100}, evaluation: {every: 2500, episodes: 
        20, steps: null, epsilon: 0.0}, score_bar: null, stop_when_solved: true, 
      test_episodes: 50}}
