"""How long a policy takes to decide."""

import time

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.policy import Policy

CALLS = 101


def latency(policy: Policy, logs: Episodes) -> float:
    """The median seconds of `act`, on an observation and candidates of the logs' size."""
    spec, memory, moments = policy.spec, None, []
    blank = np.zeros(spec.image, np.uint8) if spec.image else np.full(len(spec.features), np.nan)
    candidates = None if logs.candidates is None else logs.candidates[0]
    legal = None if logs.legal is None else logs.legal[0]
    for _ in range(CALLS):
        _, memory = policy.act(blank, memory, reward=0, legal=legal, candidates=candidates)
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments)))
