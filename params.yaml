# root of all randomness
seed: 0
# cpu, cuda or auto
device: cpu

# the simulator
env:
  # a Gymnasium id, or module:Id; null when there is no simulator
  id: reverie/BlindCartPole-v1
  # passed to the environment
  kwargs: {}
  # step cap; null is the environment's own limit, or else 1000
  max_steps:
# indices of the features that the agent may see; null is all
observe:
# mdn_rnn, stack or none
memory: mdn_rnn

# what the memory is told
history:
  # past steps that a state may draw on; null is all, or 4 for a stack
  window:
  # remember rewards too; always on when there are no features
  previous_reward: false

# where the transitions come from
collect:
  # random play in the simulator, or logs
  source: random
  # how many to collect at random
  transitions: 100000
  # by episode, into training, validation and test
  split:
    # hash of the episode id, or time (the newest are the test)
    by: hash
    # share of episodes that choices are made on
    validation: 0.1
    # share of episodes kept for reported figures
    test: 0.1

# your own files
logs:
  # a file or folder of logs, read when collect.source is logs
  path: data/logs
  # which column is which; `reverie inspect FILE` shows what is recognised
  columns:
    # the episode's id, or a list; here and below, null recognises it and '' is none
    episode:
    # the step's number, which orders an episode's rows
    step:
    # a timestamp, which orders rows that have no step, and episodes
    time:
    # feature columns, as names or patterns such as obs_*; [] is none
    observation:
    # the action taken; several columns make a vector, or a dict if any is a choice
    action:
    # the reward that followed: a column, or arithmetic such as revenue - cost
    reward:
    # true where the episode truly ended
    terminated:
    # true where the episode was cut short
    truncated:
    # true where the episode ended, for either reason
    done:
    # true on an episode's first row
    start:
    # the features after the action, in the order of observation
    next_observation:
    # the logged action's probability, or a list over all actions
    propensity:
    # the allowed actions, as a mask or a list of labels
    legal:
    # the actions allowed at the next step; none of them marks an end
    next_legal:
    # a list of action feature vectors; the action is an index into it
    candidates:
    # which policy logged the episode
    policy_id:
  # the time limit; null takes the simulator's; 1 makes each row a decision of its own
  max_steps:
  # what an end is when the logs do not say: terminal or timeout
  ends:
  # columns that are never features, as names or patterns
  ignore: []
  # other results of a step, such as cost: estimated, never features
  outcomes: []
  # features that were known before the decision, whatever a warning suspects
  known_before: []
  # features that are categories though they look like numbers
  categorical: []
  # features that must be numbers; any other value is an error
  numeric: []
  # a category's levels seen in fewer rows are pooled as one
  min_level_count: 5
  # a category keeps at most this many levels, the commonest
  max_levels: 100
  # discrete or continuous; null goes by the simulator, else the values
  actions:
  # lower bounds of continuous actions; null is the least logged
  action_low:
  # upper bounds of continuous actions; null is the greatest logged
  action_high:
  # what a blank action stands for, such as 0 or none; or a value for each column
  empty_action:
  # true if each reward was logged one row after its action
  late_rewards: false
  # measure gaps between steps by timestamp, in second ... week
  time_unit:
  # the decimal mark in text files; null recognises it
  decimal:
  # such as %d/%m/%Y, for dates that could be read in two ways
  date_format:
  # of text files; null is UTF-8 or UTF-16, else Windows-1252
  encoding:

# the MDN-RNN
world_model:
  # width of the LSTM; half of it serves the reward alone
  hidden: 32
  # depth of the LSTM
  layers: 1
  # components of the mixture over the next observation
  gaussians: 3
  # gradient steps at most
  updates: 800
  # steps in a minibatch, padding included
  batch_size: 1024
  # steps that a gradient flows back through
  sequence_length: 64
  # Adam's, with cosine decay
  learning_rate: 0.02
  # the loss is a weighted sum of three
  weights:
    # of the next observation
    observation: 1.0
    # of the reward
    reward: 1.0
    # of the episode's end
    termination: 1.0
  # the learned simulator: an ensemble of MDN-RNNs, each a world of its own
  simulator:
    # fitted on the training episodes, to learn in; as many again choose among candidates
    worlds: 3
    # fitted on the test episodes, to give the verdict
    judges: 6
    # gradient steps at most, for each network
    updates: 400

# boosted trees that predict the logged action
imitator:
  # boosting rounds at most; it stops when validation stops improving
  trees: 100
  # of each tree
  depth: 8
  # shrinkage of each tree
  learning_rate: 0.1
  # larger logs are sampled down to this many training rows
  max_rows: 200000

# null is the algorithm's default; a list of numbers tries each
algo:
  # dqn, c51, qr_dqn, cql, bc, sac, awac, td3_bc, iql, imagine or auto
  name: dqn
  # the discount, for training only
  gamma: 0.99
  # rows in a minibatch
  batch_size: 256
  # layer widths
  hidden:
  # allow action a where p(a) / max p reaches this; 0 is off
  bcq_threshold:
  # cost of straying from the logged states; 0 is off
  support_penalty:
  # conservatism: pushes down the value of unlogged actions
  cql_weight:
  # how the policy picks: greedy, epsilon or softmax
  acting:
  # chance of a random action, when acting is epsilon
  epsilon:
  # divides the values, when acting is softmax
  temperature:
  # at the start; it decays to zero along a cosine
  learning_rate:
  # adam, rmsprop or sgd
  optimiser:
  # decoupled, as in AdamW
  weight_decay:
  # minibatches averaged into one optimiser step
  accumulate:
  # the longest that a member's gradient may be
  clip_gradient:
  # logged rewards to add up before bootstrapping
  n_step:
  # discount by gamma to the power of the logged time gap
  discount_by_gap:
  # multiplies rewards; by default, to a mean size of 0.1
  reward_scale:
  # clip rewards to plus or minus this, before scaling
  reward_clip:
  # value networks in each learner
  critics:
  # how the critics' values are joined: min or mean
  combine:
  # the critics share every layer but the last
  shared_encoder:
  # share of the transitions that each critic learns from
  bootstrap:
  # how far the target network moves at each update
  tau:
  # instead, copy it whole every so many updates
  target_period:
  # the online network picks the target's action
  double:
  # learn a state's value and each action's advantage apart
  dueling:
  # back up the logged next action instead of the best
  sarsa:
  # added to the reward of each named action
  reward_boost:
  # points in the distribution of returns
  atoms:
  # the lowest atom, as a discounted return; by default from the logs
  value_min:
  # the highest atom
  value_max:
  # how many describe the distribution of returns
  quantiles:
  # false imitates from the current observation alone
  remember:
  # where the learned weight of the entropy starts
  entropy_weight:
  # in deviations of the advantage; lower imitates only the best
  advantage_temperature:
  # pull towards the logged action; 0 is plain TD3
  bc_weight:
  # 0.5 values the logging policy; near 1, the best logged actions
  expectile:
  # uniform actions, and as many of the policy's, for each state
  cql_samples:
  # pull towards the logging policy, in deviations of the advantage
  kl_weight:
# outcome: the most that its discounted sum may be, on average; never null
limits: {}

# the offline loop
train:
  # rounds of updates, each followed by validation
  epochs: 4
  # null is one pass over the data; auto is three, kept within 1000 to 3000
  updates_per_epoch: 800
  # make fewer updates where there are thousands of actions, and say so
  thrifty: true
  # independent learners; they share the dataset and the world model
  seeds: 5
  # seeds that each candidate setting is tried with
  scouts: 2
  # played after each epoch; null is 20 to 200, the more the shorter they are
  validation_episodes: 20
  # which epoch to keep; best needs a simulator, and else means last
  keep: best
  # stop early once the mean validation return reaches this
  score_bar:
  # of the learners' matrix products: float32 or bfloat16
  precision: float32

# the reported figures
evaluate:
  # test episodes for each seed, when there is a simulator
  episodes: 100
  # the discount of every reported discounted return and estimate
  gamma: 0.99
  # a saved policy to compare with; an empty folder (never null) is none
  baseline: data/baseline
  # your own, by name: {always: ACTION}, or {function: "rules:NAME"} from rules.py
  rules: {}
  # distil the policy into a small tree, and judge it; null does if there is no simulator
  tree:
  # what data/policy holds: network or tree
  ship: network
  # record an episode as data/evaluate/episode.gif
  gif: false
# write learning curves to .scratch/tensorboard
tensorboard: false

# optional: where episodes are played; no result depends on it
cluster:
  # host:port of a Ray cluster's head; null plays every episode in this process
  address:
  # how many collect or evaluate at once; null is one for each of the cluster's CPUs
  workers:
  # patterns of files that the simulator reads, sent to workers along with the code
  files: []

# optional: learn online from nothing, and log it
behaviour:
  # [on] adds this stage; point logs.path at data/behaviour/logs to learn from it
  run: []
  # a saved policy to log instead of learning one; an empty folder is none
  policy: data/behaviour_policy
  # none, or a stack of 4 steps
  memory: none
  # random steps, from which features and rewards take their scale
  warm_up: 1000
  # which episodes become logs
  logging:
    # start logging once this many episodes are over
    from_episode: 0
    # and an evaluation has reached this
    from_score:
    # logged by the frozen policy, once learning has stopped
    extra_episodes: 0
    # false logs the extra episodes alone
    while_learning: true
  # the online loop
  loop:
    # learning stops at the first of these
    budget:
      # in the simulator, warm-up included
      steps: 100000
      # finished
      episodes:
      # gradient steps
      updates:
    # environments stepped together
    lanes: 8
    # steps between rounds of updates
    update_interval: 32
    # gradient steps for each step in the simulator
    updates_per_step: 0.25
    # actors and evaluators of their own, on the cluster if there is one
    apex:
      # how many share the lanes; null is the plain loop
      actors:
      # how many take turns to evaluate; a score is known that many evaluations later
      evaluators: 2
      # an actor's own steps between pulls of the weights
      pull_every: 400
      # an actor's own steps between deliveries to the learner
      send_every: 50
      # actor i of n explores by epsilon ^ (1 + alpha i / (n - 1)), in place of the schedule
      epsilon: 0.4
      # 0 has every actor explore alike
      alpha: 7.0
    # the buffer
    replay:
      # positions kept; the oldest give way
      capacity: 200000
      # exponent of a transition's error in its chance; 0 is uniform; null is 0, or 0.6 for Ape-X
      prioritised:
      # exponent of the importance weights that undo that bias
      correction: 0.5
    # while learning
    exploration:
      # epsilon, softmax, gaussian, or the actor's own noise; null suits the learner
      kind:
      # how the amount falls: constant, linear or multiplicative
      schedule: linear
      # the epsilon, temperature, or deviation as a share of half the range
      start: 1.0
      # the least that it falls to
      floor: 0.05
      # over which it falls to the floor, if linear; or halves, if multiplicative
      steps: 10000
      # steps between bursts of random actions
      burst_every:
      # length of a burst
      burst_steps: 100
    # while learning; the best policy found is the one saved
    evaluation:
      # steps between evaluations
      every: 2500
      # played in each, on environments of their own
      episodes: 20
      # instead, play whole episodes until this many steps
      steps:
      # exploration while evaluating
      epsilon: 0.0
    # the evaluation score that solves the task; null is the environment's own
    score_bar:
    # or else go on to the end of the budget
    stop_when_solved: true
    # for the final scores
    test_episodes: 50
  # its own learner; null is the algorithm's default, and constraints are off
  algo:
    # dqn, c51, qr_dqn, cql, sac, awac, td3_bc, iql, ppo
    name: dqn
    # the discount, for training only
    gamma: 0.99
    # rows in a minibatch
    batch_size:
    # layer widths
    hidden:
    # conservatism: pushes down the value of unlogged actions
    cql_weight:
    # how the policy picks: greedy, epsilon or softmax
    acting:
    # chance of a random action, when acting is epsilon
    epsilon:
    # divides the values, when acting is softmax
    temperature:
    # at the start; it decays to zero along a cosine
    learning_rate:
    # adam, rmsprop or sgd
    optimiser:
    # decoupled, as in AdamW
    weight_decay:
    # minibatches averaged into one optimiser step
    accumulate:
    # the longest that a member's gradient may be
    clip_gradient:
    # logged rewards to add up before bootstrapping
    n_step:
    # discount by gamma to the power of the logged time gap
    discount_by_gap:
    # multiplies rewards; by default, to a mean size of 0.1
    reward_scale:
    # clip rewards to plus or minus this, before scaling
    reward_clip:
    # value networks in each learner
    critics:
    # how the critics' values are joined: min or mean
    combine:
    # the critics share every layer but the last
    shared_encoder:
    # share of the transitions that each critic learns from
    bootstrap:
    # how far the target network moves at each update
    tau:
    # instead, copy it whole every so many updates
    target_period:
    # the online network picks the target's action
    double:
    # learn a state's value and each action's advantage apart
    dueling:
    # back up the logged next action instead of the best
    sarsa:
    # added to the reward of each named action
    reward_boost:
    # points in the distribution of returns
    atoms:
    # the lowest atom, as a discounted return; by default from the logs
    value_min:
    # the highest atom
    value_max:
    # how many describe the distribution of returns
    quantiles:
    # where the learned weight of the entropy starts
    entropy_weight:
    # in deviations of the advantage; lower imitates only the best
    advantage_temperature:
    # pull towards the logged action; 0 is plain TD3
    bc_weight:
    # 0.5 values the logging policy; near 1, the best logged actions
    expectile:
    # uniform actions, and as many of the policy's, for each state
    cql_samples:
    # steps gathered before each round of updates
    rollout_steps:
    # over those steps
    passes:
    # 0 trusts the critic, and 1 the rewards
    gae_lambda:
    # how far one round may move an action's probability
    clip_ratio:
    # keeps the policy exploring
    entropy_bonus:

# optional: continue the shipped learner online
finetune:
  # [on] adds this stage
  run: []
  # null is the offline learner's starting rate
  learning_rate:
  # go on with BCQ, the support penalty, and the CQL or cloning term
  keep_constraints: false
  # random steps before the policy takes over
  warm_up: 0
  # the online loop
  loop:
    # learning stops at the first of these
    budget:
      # in the simulator, warm-up included
      steps: 20000
      # finished
      episodes:
      # gradient steps
      updates:
    # environments stepped together
    lanes: 8
    # steps between rounds of updates
    update_interval: 32
    # gradient steps for each step in the simulator
    updates_per_step: 0.25
    # actors and evaluators of their own, on the cluster if there is one
    apex:
      # how many share the lanes; null is the plain loop
      actors:
      # how many take turns to evaluate; a score is known that many evaluations later
      evaluators: 2
      # an actor's own steps between pulls of the weights
      pull_every: 400
      # an actor's own steps between deliveries to the learner
      send_every: 50
      # actor i of n explores by epsilon ^ (1 + alpha i / (n - 1)), in place of the schedule
      epsilon: 0.4
      # 0 has every actor explore alike
      alpha: 7.0
    # the buffer
    replay:
      # positions kept; the oldest give way
      capacity: 200000
      # exponent of a transition's error in its chance; 0 is uniform; null is 0, or 0.6 for Ape-X
      prioritised:
      # exponent of the importance weights that undo that bias
      correction: 0.5
    # while learning
    exploration:
      # epsilon, softmax, gaussian, or the actor's own noise; null suits the learner
      kind:
      # how the amount falls: constant, linear or multiplicative
      schedule: linear
      # the epsilon, temperature, or deviation as a share of half the range
      start: 0.1
      # the least that it falls to
      floor: 0.05
      # over which it falls to the floor, if linear; or halves, if multiplicative
      steps: 10000
      # steps between bursts of random actions
      burst_every:
      # length of a burst
      burst_steps: 100
    # while learning; the best policy found is the one saved
    evaluation:
      # steps between evaluations
      every: 2500
      # played in each, on environments of their own
      episodes: 20
      # instead, play whole episodes until this many steps
      steps:
      # exploration while evaluating
      epsilon: 0.0
    # the evaluation score that solves the task; null is the environment's own
    score_bar:
    # or else go on to the end of the budget
    stop_when_solved: true
    # for the final scores
    test_episodes: 50
