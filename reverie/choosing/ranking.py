"""Which candidates go on, and which one wins."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reverie.choosing.candidates import Candidate
from reverie.choosing.population import Trainee
from reverie.choosing.validation import Score
from reverie.ope.scores import Scores

FALSE_WIN = 0.05
"""The chance that, among equal candidates, one is taken to be credibly better."""


class Selection(NamedTuple):
    winner: Candidate
    reason: str


def standings(entries: Iterable[Trainee]) -> dict[Candidate, Score]:
    """Each candidate's score over its seeds, best first. Ties go to the one listed first.

    To rank above imitation, a candidate must stay within the logs' support and be ahead of the
    logs themselves: worlds that misjudge the imitation may misjudge anything.
    """
    scores: dict[Candidate, list[Score]] = defaultdict(list)
    for entry in entries:
        assert entry.score is not None
        scores[entry.candidate].append(entry.score)
    merged = {}
    for candidate, each in scores.items():
        estimates, trusted, gains = zip(*each, strict=True)
        average = Scores(np.mean([each.values for each in estimates], 0))
        merged[candidate] = Score(average, all(trusted), all(gains))

    def standing(candidate: Candidate) -> tuple[int, float]:
        estimate, trusted, gains = merged[candidate]
        return 2 if candidate.fallback else trusted + (trusted and gains), estimate.value

    return {each: merged[each] for each in sorted(merged, key=standing, reverse=True)}


def rank(score: Score | None) -> tuple[bool, float]:
    assert score is not None
    return score.trusted, score.estimate.value


def laggards(table: dict[Candidate, Score]) -> list[Candidate]:
    """Those in the worse half that are credibly behind the leader. The fallback always stays."""
    leader = next(iter(table.values()))
    return [
        candidate
        for candidate, score in list(table.items())[(len(table) + 1) // 2 :]
        if not candidate.fallback and _beats(leader, score)
    ]


def choose(table: dict[Candidate, Score]) -> Selection:
    """The best ships, proved or not. What is claimed for it is the verdict's to say."""
    winner = next(iter(table))
    if len(table) == 1:
        return Selection(winner, "the only candidate")
    if winner.fallback:
        return Selection(winner, "no candidate was credibly better than imitating the logs")
    return Selection(winner, "it scored best")


def _beats(score: Score, other: Score) -> bool:
    return (score.estimate - other.estimate).interval(1 - 2 * FALSE_WIN)[0] > 0
