"""What to do with time that was granted and not needed."""

import logging
from collections.abc import Callable
from dataclasses import replace

from reverie.choosing.candidates import Candidate
from reverie.choosing.race import Diverged, Trained
from reverie.choosing.ranking import standings
from reverie.runtime.deadline import seconds_left

log = logging.getLogger(__name__)

MOST_EFFORT = 16


def improve(
    first: Trained, retrain: Callable[[Candidate, int, int], Trained], spare: float
) -> Trained:
    """Train the best learner anew, for longer each time, until `spare` seconds are left.

    `retrain` takes a candidate, a multiple of the usual updates, and the number of the try. A try
    is kept only if it scores better than all before it, so more time never lowers the score.
    """
    best, tries = first, 0
    learner = next((each for each in first.table if each.algorithm.name != "bc"), None)
    while learner and seconds_left() > spare:
        tries += 1
        candidate = replace(learner, label=f"{learner.label}, try {tries + 1}")
        try:
            again = retrain(candidate, min(2**tries, MOST_EFFORT), tries)
        except Diverged:
            continue
        if next(iter(standings(best.entries + again.entries))) is candidate:
            log.info("%s scores better.", candidate.label)
            best = again
    return best
