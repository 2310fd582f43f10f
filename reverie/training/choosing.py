"""Which candidates go on, and which one wins."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from reverie.evaluation.intervals import average
from reverie.training.candidates import Candidate
from reverie.training.judges import Score
from reverie.training.population import Entry

FALSE_WIN = 0.05
"""The chance that, among equal candidates, one is taken to be credibly better."""


class Choice(NamedTuple):
    winner: Candidate
    reason: str


def standings(entries: Iterable[Entry]) -> dict[Candidate, Score]:
    """Each candidate's score over its seeds, best first. Ties go to the one listed first."""
    scores: dict[Candidate, list[Score]] = defaultdict(list)
    for entry in entries:
        assert entry.score is not None
        scores[entry.candidate].append(entry.score)
    merged = {
        candidate: Score(average([s.estimate for s in each]), all(s.trusted for s in each))
        for candidate, each in scores.items()
    }
    return dict(sorted(merged.items(), key=lambda item: rank(item[1]), reverse=True))


def rank(score: Score | None) -> tuple[bool, float]:
    assert score is not None
    return score.trusted, score.estimate.value


def laggards(table: dict[Candidate, Score]) -> list[Candidate]:
    """Those in the worse half that are credibly behind the leader. The fallback always stays."""
    leader = next(iter(table.values()))
    return [
        candidate
        for candidate, score in list(table.items())[(len(table) + 1) // 2 :]
        if not candidate.fallback and (_beats(leader, score) or leader.trusted > score.trusted)
    ]


def choose(table: dict[Candidate, Score]) -> Choice:
    fallback = next((candidate for candidate in table if candidate.fallback), None)
    if fallback is None:
        return Choice(
            next(iter(table)), "it scored best" if len(table) > 1 else "the only candidate"
        )
    for candidate, score in table.items():
        if score.trusted and _beats(score, table[fallback], rivals=len(table) - 1):
            return Choice(candidate, "it scored best of those credibly better than imitation")
    return Choice(fallback, "no candidate was credibly better than imitating the logs")


def _beats(score: Score, other: Score, rivals: int = 1) -> bool:
    return (score.estimate - other.estimate).interval(1 - 2 * FALSE_WIN / rivals)[0] > 0
