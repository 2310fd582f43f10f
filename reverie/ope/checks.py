"""Reasons not to believe an estimate. Each says in plain words what the logs lack."""

from collections.abc import Iterator

import numpy as np

from reverie.ope.evidence import REGRESSED, SIMULATED, WEIGHED, Evidence
from reverie.ope.held_out import HeldOut
from reverie.ope.trees import FEWEST_FOR_TREES
from reverie.simulator.ensembles import FEWEST_UPDATES

MOST_UNSUPPORTED, MOST_NAMED = 0.3, 10
FEWEST_EPISODES, FEWEST_LARGE_UNITS, MANY_STEPS, FEWEST_EFFECTIVE = 20, 5, 1000, 30
LONGEST_REGRESSED = 30
"""Discounted steps. Over more, a linear model can be far off with a narrow interval."""
MOST_MISFIT = 0.5
"""In deviations of the logged returns."""


def silences(evidence: Evidence, held_out: HeldOut) -> Iterator[str]:
    """Why the logs cannot speak to an actor at all, so that it gets no figure."""
    if evidence.unsupported > MOST_UNSUPPORTED:
        yield (
            f"it leaves the logs' support: {evidence.unsupported:.0%} of its steps are in states, "
            "or take actions, that the logs almost never have. Log some episodes that try them"
        )
    if not held_out.explored:
        yield (
            "in any one state the logs always take nearly the same action, so they cannot show "
            "what another would do. Log some episodes with noise added to the actions"
        )


def doubts(evidence: Evidence, held_out: HeldOut) -> Iterator[str]:
    episodes, method = held_out.population, evidence.method
    yield from held_out.logs.doubts
    units, few_rows = (
        episodes.units.max() + 1,
        method == WEIGHED and len(episodes) < FEWEST_FOR_TREES,
    )
    large = episodes.transitions >= MANY_STEPS or len(episodes) >= FEWEST_FOR_TREES
    if few_rows or units < (FEWEST_LARGE_UNITS if large else FEWEST_EPISODES):
        counted = "episodes" if few_rows or episodes.cluster is None else "clusters"
        yield (
            f"the sample is too small: the {counted} to judge on number "
            f"{len(episodes) if few_rows else units}. Log more, or raise collect.split.test"
        )
    if not episodes.reward.any() and held_out.logs.reward.any():
        yield "no episode that it is judged on has a reward. Log more, or raise collect.split.test"
    if held_out.diligence < 1 and method != WEIGHED:
        yield (
            "its models were trained too briefly to be believed. Raise "
            f"world_model.simulator.updates to {FEWEST_UPDATES} at the least"
        )
    if names := _decisive_guesses(evidence):
        listed = ", ".join(names[:MOST_NAMED]) + " and others" * (len(names) > MOST_NAMED)
        yield (
            f"the answer turns on {listed}, which may have been written after the action. List "
            "what was known before it in logs.known_before, and what was not in logs.outcomes or "
            "logs.ignore"
        )
    yield from silences(evidence, held_out)
    if evidence.effective < FEWEST_EFFECTIVE:
        yield (
            f"only about {evidence.effective:.0f} logged decisions are like its own. Log more, "
            "with some of them made at random"
        )
    elif (
        method == WEIGHED and (alike := evidence.gains[0].real.effective) < FEWEST_LARGE_UNITS - 0.5
    ):
        yield (
            f"the logged decisions that are like its own lie in only about {alike:.0f} clusters. "
            "Try them in more"
        )
    if method == SIMULATED and held_out.misfits[0] > max(
        MOST_MISFIT * held_out.spread, abs(evidence.gains[0].value) / 2, held_out.logged[0].rounding
    ):
        yield (
            f"the learned simulator does not reproduce the logs: it has them earn "
            f"{held_out.imagined[0].value:.4g}, and they earned {held_out.logged[0].value:.4g}. "
            "They may be too few, or lack a feature that the decisions or the rewards depend on"
        )
    steps = held_out.aim.returns(episodes, np.ones(len(episodes.reward))).max()
    if method == REGRESSED and steps > LONGEST_REGRESSED:
        yield (
            "the episodes are long, and no simulator can be learnt from logs of this kind. Set "
            f"evaluate.horizon to {LONGEST_REGRESSED} at the most, or run a trial"
        )


def _decisive_guesses(evidence: Evidence) -> list[str]:
    """The guessed features without which a "yes" or a "no" would lose its proof and half its size.

    They are named together only if none does that alone.
    """
    gain = evidence.gains[0]
    size, margin = abs(gain.value), gain.margin
    against = {names: -np.sign(gain.value) * shift for names, shift in evidence.shifts.items()}
    decisive = [names for names, x in against.items() if x > max(size / 2, size - margin)]
    if size <= margin or not decisive:
        return []
    return [names[0] for names in decisive if len(names) == 1] or list(decisive[0])
