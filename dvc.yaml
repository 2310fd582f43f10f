# Each stage lists the params that it reads and the code that it imports; a test holds it to that.
# Diagnostic JSON stands under `plots`: an uncached file under `outs` would turn off the run cache.
stages:
  # Runs once in each clone, and when a simulator's package or the baseline changes.
  link:
    cmd: python -m stages.link
    params: [env.id, logs.path, evaluate.baseline, behaviour.policy]
    outs:
      - .reverie/simulator: {cache: false, persist: true}
      - .reverie/baseline: {cache: false, persist: true}
      - metrics/link/simulator.md5: {cache: false, persist: true}
      - metrics/link/baseline.md5: {cache: false, persist: true}

  # Exists only when snapshot.run is [on].
  snapshot:
    foreach: ${snapshot.run}
    do:
      cmd: python -m stages.snapshot
      params: [logs]
      deps:
        - stages/snapshot.py
        - stages/stage.py
        - stages/scratch.py
        - stages/__init__.py
        - reverie/__init__.py
        - reverie/dataset
        - reverie/logs
        - reverie/runtime
        - reverie/timeline
      outs: [data/snapshot]

  collect:
    cmd: python -m stages.collect
    params: [seed, env, observe, collect, logs, snapshot]
    deps:
      - ${logs.path}
      - environments
      - metrics/link/simulator.md5
      - stages/collect.py
      - stages/stage.py
      - stages/scratch.py
      - stages/__init__.py
      - reverie/__init__.py
      - reverie/dataset
      - reverie/envs
      - reverie/logs
      - reverie/runtime
      - reverie/timeline
    outs:
      - data/collect
    plots:
      - metrics/collect.json: {cache: false}
      - metrics/collect/returns.csv: {cache: false, x: from, y: episodes, title: Logged returns}
      - metrics/collect/features.csv:
          {cache: false, template: bar_horizontal, x: missing, y: feature, title: Missing values}

  world_model:
    cmd: python -m stages.world_model
    params: [seed, device, memory, history, world_model, tensorboard]
    deps:
      - data/collect
      - stages/world_model.py
      - stages/stage.py
      - stages/scratch.py
      - stages/__init__.py
      - reverie/__init__.py
      - reverie/dataset
      - reverie/simulator
      - reverie/memory
      - reverie/nets
      - reverie/runtime
    outs:
      - data/world_model
    plots:
      - metrics/world_model.json: {cache: false}
      - metrics/world_model: {cache: false, x: update, y: observation}

  embed:
    cmd: python -m stages.embed
    params: [seed, memory, history]
    deps:
      - data/collect
      - data/world_model
      - stages/embed.py
      - stages/stage.py
      - stages/scratch.py
      - stages/__init__.py
      - reverie/__init__.py
      - reverie/dataset
      - reverie/memory
      - reverie/nets
      - reverie/runtime
    outs:
      - data/embed
    plots:
      - metrics/embed.json: {cache: false}

  imitator:
    cmd: python -m stages.imitator
    params: [seed, imitator]
    deps:
      - data/embed
      - stages/imitator.py
      - stages/stage.py
      - stages/scratch.py
      - stages/__init__.py
      - reverie/__init__.py
      - reverie/dataset
      - reverie/imitator
      - reverie/runtime
    outs:
      - data/imitator
    plots:
      - metrics/imitator.json: {cache: false}

  train:
    cmd: python -m stages.train
    params: [seed, device, env, world_model, algo, limits, guardrails, capacity, train,
             tensorboard, evaluate.gamma, evaluate.per, evaluate.horizon]
    deps:
      - data/collect
      - data/world_model
      - data/embed
      - data/imitator
      - algorithms
      - environments
      - metrics/link/simulator.md5
      - stages/train.py
      - stages/inputs.py
      - stages/stage.py
      - stages/scratch.py
      - stages/__init__.py
      - reverie/__init__.py
      - reverie/algos
      - reverie/dataset
      - reverie/simulator
      - reverie/envs
      - reverie/imitator
      - reverie/memory
      - reverie/nets
      - reverie/ope
      - reverie/policy
      - reverie/runtime
      - reverie/training
      - reverie/choosing
    outs:
      - data/train
    plots:
      - metrics/train.json: {cache: false}
      - metrics/train/curves.csv: {cache: false, x: epoch, y: td_loss, title: TD loss}
      - metrics/train/candidates.csv:
          {cache: false, template: bar_horizontal, x: score, y: candidate, title: Candidates}

  evaluate:
    cmd: python -m stages.evaluate
    params: [seed, device, env, world_model, limits, evaluate]
    deps:
      - metrics/link/baseline.md5
      - data/collect
      - data/world_model
      - data/embed
      - data/imitator
      - data/train
      - algorithms
      - environments
      - metrics/link/simulator.md5
      - rules.py
      - stages/evaluate.py
      - stages/inputs.py
      - stages/stage.py
      - stages/scratch.py
      - stages/__init__.py
      - reverie/__init__.py
      - reverie/algos
      - reverie/dataset
      - reverie/simulator
      - reverie/envs
      - reverie/evaluation
      - reverie/imitator
      - reverie/memory
      - reverie/nets
      - reverie/ope
      - reverie/policy
      - reverie/reporting/summary.py
      - reverie/workspace/baseline.py
      - reverie/workspace/git.py
      - reverie/runtime
    outs: [data/evaluate, data/policy]
    metrics:
      - metrics/answer.json: {cache: false}
      - metrics/evaluate/reasons.json: {cache: false}
      - metrics/evaluate/scores.json: {cache: false}
    plots:
      - metrics/evaluate.json: {cache: false}
      - metrics/evaluate/gain.csv: {cache: false}
      - metrics/evaluate/estimators.csv:
          {cache: false, template: bar_horizontal, x: value, y: estimator, title: Estimates}
      - metrics/evaluate/actions.csv:
          {cache: false, template: bar_horizontal, x: policy, y: action, title: Actions}

  # These two exist only when their `run` is [on].
  behaviour:
    foreach: ${behaviour.run}
    do:
      cmd: python -m stages.behaviour
      params: [seed, device, env, behaviour, tensorboard]
      deps:
        - ${behaviour.policy}
        - algorithms
        - environments
        - metrics/link/simulator.md5
        - stages/behaviour.py
        - reverie/workspace/links.py
        - reverie/workspace/baseline.py
        - reverie/workspace/git.py
        - stages/online.py
        - stages/inputs.py
        - stages/stage.py
        - stages/scratch.py
        - stages/__init__.py
        - reverie/__init__.py
        - reverie/algos
        - reverie/dataset
        - reverie/simulator
        - reverie/envs
        - reverie/imitator
        - reverie/memory
        - reverie/nets
        - reverie/ope
        - reverie/policy
        - reverie/runtime
        - reverie/training
        - reverie/online
      outs: [data/behaviour]
      metrics:
        - metrics/behaviour.json: {cache: false}
      plots:
        - metrics/behaviour/curves.csv: {cache: false, x: step, y: score, title: Online score}

  finetune:
    foreach: ${finetune.run}
    do:
      cmd: python -m stages.finetune
      params: [seed, device, env, finetune, tensorboard]
      deps:
        - data/embed
        - data/imitator
        - data/train
        - algorithms
        - environments
        - metrics/link/simulator.md5
        - stages/finetune.py
        - stages/online.py
        - stages/inputs.py
        - stages/stage.py
        - stages/scratch.py
        - stages/__init__.py
        - reverie/__init__.py
        - reverie/algos
        - reverie/dataset
        - reverie/simulator
        - reverie/envs
        - reverie/imitator
        - reverie/memory
        - reverie/nets
        - reverie/ope
        - reverie/policy
        - reverie/runtime
        - reverie/training
        - reverie/online
      outs: [data/finetune]
      metrics:
        - metrics/finetune.json: {cache: false}
      plots:
        - metrics/finetune/curves.csv: {cache: false, x: step, y: score, title: Online score}

plots:
  - Gain over the logs:
      x: gain
      y:
        metrics/evaluate/gain.csv: likelihood
  - Validation return:
      x: epoch
      y:
        metrics/train/curves.csv: [validation_return, worst_validation_return]
  - Held-out values:
      x: epoch
      y:
        metrics/train/curves.csv: [mean_value, initial_value]
  - Held-out TD error:
      x: epoch
      y:
        metrics/train/curves.csv: td_error
  - Discounted advantage:
      x: epoch
      y:
        metrics/train/curves.csv: discounted_advantage
  - Agreement with the logs:
      x: epoch
      y:
        metrics/train/curves.csv: agreement
  - World model losses:
      x: update
      y:
        metrics/world_model/losses.csv: [reward, termination]
