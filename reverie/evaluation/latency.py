"""How long a policy takes to decide."""

import time
from contextlib import suppress

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.policy import Policy
from reverie.policy.arguments import WrongArgument

CALLS = 101


def latency(policy: Policy, logs: Episodes) -> float:
    """The median seconds of `act`, on an observation and candidates of the logs' size."""
    spec, memory, moments = policy.spec, None, []
    blank = np.zeros(spec.image, np.uint8) if spec.image else np.full(len(spec.features), np.nan)
    candidates = None if logs.candidates is None else logs.candidates[0]
    legal = None if logs.legal is None else logs.legal[0]
    for time_of_step in range(CALLS):
        with suppress(WrongArgument):  # Guardrails may allow nothing where values are missing.
            _, memory = policy.act(
                blank, memory, 0, legal=legal, candidates=candidates, at=time_of_step
            )
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments)))
