# A blank is null. `reverie params KEY` explains any setting.
seed: 3  # root of all randomness

logs:  # your own files
  path: data/logs  # a file or folder of logs, read when collect.source is logs
  columns:  # which column is which; `reverie inspect FILE` shows what is recognised
    episode:  # the episode's id, or a list; here and below, null recognises it and '' is none
    step:  # the step's number, which orders an episode's rows
    time:  # a timestamp, which orders rows that have no step, and episodes
    observation:  # feature columns, as names or patterns such as obs_*; [] is none
    action:  # the action taken; several columns make a vector, or a dict if any is a choice
    reward:  # the reward that followed: a column, or arithmetic such as revenue - cost
    terminated:  # true where the episode truly ended
    truncated:  # true where the episode was cut short
    done:  # true where the episode ended, for either reason
    start:  # true on an episode's first row
    next_observation:  # the features after the action, in the order of observation
    propensity:  # the logged action's probability, or a list over all actions
    legal:  # the allowed actions, as a mask or a list of labels
    next_legal:  # the actions allowed at the next step; none of them marks an end
    candidates:  # a list of action feature vectors; the action is an index into it
    policy_id: ''  # which policy logged the episode
  max_steps: 28  # the time limit; null takes the simulator's; 1 makes each row a decision of its own
  ends:  # what an end is when the logs do not say: terminal or timeout
  ignore: []  # columns that are never features, as names or patterns
  outcomes:  # other results of a step, such as cost: estimated, never features
  - waste
  known_before: []  # features that were known before the decision, whatever a warning suspects
  categorical:  # features that are categories though they look like numbers
  - store
  numeric: []  # features that must be numbers; any other value is an error
  min_level_count: 3  # a category's levels seen in fewer rows are pooled as one
  max_levels: 100  # a category keeps at most this many levels, the commonest
  images:  # whether arrays of uint8 with two or three axes are images; null is from 32 pixels a side
  actions:  # discrete or continuous; null goes by the simulator, else the values
  action_low:  # lower bounds of continuous actions; null is the least logged
  action_high:  # upper bounds of continuous actions; null is the greatest logged
  empty_action:  # what a blank action stands for, such as 0 or none; or a value for each column
  late_rewards: false  # true if each reward was logged one row after its action
  time_unit:  # measure gaps between steps by timestamp, in second ... week
  decimal:  # the decimal mark in text files; null recognises it
  date_format:  # such as %d/%m/%Y, for dates that could be read in two ways
  encoding: utf-8  # of text files; null is UTF-8 or UTF-16, else Windows-1252
limits: {waste: 250.5}  # outcome: the most that its discounted sum may be, on average; never null

evaluate:  # the reported figures
  episodes: 4  # test episodes for each seed, when there is a simulator
  gamma: 0.97  # the discount of every reported discounted return and estimate
  baseline: data/baseline  # a saved policy to compare with; an empty folder (never null) is none
  rules: {never: {always: none}, restock: {function: rules:restock}}  # your own, by name: {always: ACTION}, or {function: "rules:NAME"} from rules.py
  tree:  # distil the policy into a small tree, and judge it; null does if there is no simulator
  ship: network  # what data/policy holds: network or tree
  gif: false  # record an episode as data/evaluate/episode.gif

# name: the learner, or auto to try several. gamma: the discount, for training only.
# The rest may stay: null is the learner's own default, and a list of numbers tries each.
algo: {name: imagine, gamma: 0.95, batch_size: 32, hidden: [16], bcq_threshold: 
    null, support_penalty: null, cql_weight: null, acting: null, epsilon: null, 
    temperature: null, learning_rate: 1e-05, optimiser: null, weight_decay: null,
  accumulate: null, clip_gradient: null, layer_norm: null, n_step: null, 
    discount_by_gap: null, reward_scale: null, reward_clip: null, critics: null, 
    combine: null, shared_encoder: null, bootstrap: null, tau: null, 
    target_period: null, double: null, dueling: null, sarsa: null, reward_boost: 
    null, atoms: null, value_min: null, value_max: null, quantiles: null, 
    worst_share: null, remember: null, entropy_weight: null, 
    advantage_temperature: null, bc_weight: null, critic_bc_weight: null, 
    expectile: null, cql_samples: null, kl_weight: [0.03, 0.3], plans: null, 
    plan_steps: null, plan_rounds: null, context: null, target_return: null}

# Seldom changed.
device: cpu
env: {id: null, kwargs: {}, max_steps: null}
observe:
memory: mdn_rnn
history: {window: null, previous_reward: true}
collect: {source: logs, transitions: 1500, split: {by: time, validation: 0.15, 
      test: 0.3}}
world_model: {hidden: 8, layers: 1, gaussians: 2, updates: 20, batch_size: 1024, 
    sequence_length: 64, learning_rate: 0.02, weights: {observation: 1.0, reward: 
      0.5, termination: 1.0}, simulator: {worlds: 2, judges: 4, updates: 8}}
imitator: {trees: 3, depth: 3, learning_rate: 0.25, max_rows: 5000}
train: {epochs: 2, updates_per_epoch: 25, thrifty: false, seeds: 1, scouts: 1, 
    validation_episodes: 2, keep: last, score_bar: null, precision: float32}
tensorboard: false
cluster: {address: null, workers: null, files: [a b.py]}
behaviour: {run: [], policy: data/behaviour_policy, memory: none, warm_up: 1000, 
    logging: {from_episode: 0, from_score: null, extra_episodes: 0, 
      while_learning: true}, loop: {budget: {steps: 100000, episodes: null, 
        updates: null}, lanes: 8, update_interval: 32, updates_per_step: 0.25, 
      apex: {actors: null, evaluators: 2, pull_every: 400, send_every: 50, 
        epsilon: 0.4, alpha: 7.0}, replay: {capacity: 200000, prioritised: null, 
        correction: 0.5}, exploration: {kind: null, schedule: linear, start: 1.0,
      floor: 0.125, steps: 10000, burst_every: null, burst_steps: 100}, 
      evaluation: {every: 2500, episodes: 20, steps: null, epsilon: 0.0}, 
      score_bar: null, stop_when_solved: true, test_episodes: 50}, algo: {name: 
      dqn, gamma: 0.99, batch_size: null, hidden: null, cql_weight: null, acting: 
      null, epsilon: null, temperature: null, learning_rate: null, optimiser: 
      null, weight_decay: null, accumulate: null, clip_gradient: null, 
      layer_norm: null, n_step: null, discount_by_gap: null, reward_scale: null, 
      reward_clip: null, critics: null, combine: null, shared_encoder: null, 
      bootstrap: null, tau: 0.02, target_period: null, double: null, dueling: 
      null, sarsa: null, reward_boost: null, atoms: null, value_min: null, 
      value_max: null, quantiles: null, worst_share: null, entropy_weight: null, 
      advantage_temperature: null, bc_weight: null, critic_bc_weight: null, 
      expectile: null, cql_samples: null, rollout_steps: null, passes: null, 
      gae_lambda: null, clip_ratio: null, entropy_bonus: null}}
finetune: {run: [], learning_rate: null, keep_constraints: true, warm_up: 0, 
    loop: {budget: {steps: 20000, episodes: null, updates: null}, lanes: 8, 
      update_interval: 32, updates_per_step: 0.25, apex: {actors: null, 
        evaluators: 2, pull_every: 400, send_every: 50, epsilon: 0.4, alpha: 5.0},
    replay: {capacity: 200000, prioritised: null, correction: 0.5}, exploration: {
      kind: null, schedule: linear, start: 0.1, floor: 0.05, steps: 10000, 
        burst_every: null, burst_steps: 100}, evaluation: {every: 2500, episodes: 
        20, steps: null, epsilon: 0.0}, score_bar: null, stop_when_solved: true, 
      test_episodes: 50}}
