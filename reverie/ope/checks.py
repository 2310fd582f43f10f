"""Reasons not to believe an estimate. Each says in plain words what the logs lack."""

from collections.abc import Iterator

import numpy as np

from reverie.ope.findings import CROSS_FITTED, FITTED_Q, ROLLOUTS, WEIGHTED, Findings
from reverie.ope.held_out import HeldOut
from reverie.ope.intervals import Estimate
from reverie.ope.one_step import FEWEST_FOR_TREES
from reverie.simulator.ensembles import FEWEST_UPDATES

MOST_UNSUPPORTED, MOST_NAMED = 0.3, 10
FEWEST_EPISODES, FEWEST_LONG_EPISODES, MANY_STEPS = 20, 5, 1000
LONGEST_UNCHECKED = 30
"""Discounted steps. Over more, fitted Q can be far off with a narrow interval."""
MOST_MISFIT = 0.5
"""In deviations of the logged returns."""


def doubts(findings: Findings, gain: Estimate, held_out: HeldOut) -> Iterator[str]:
    """`gain` is the answering estimator's, with its whole margin."""
    episodes, method = held_out.population, findings.method
    yield from held_out.logs.doubts
    fewest = FEWEST_LONG_EPISODES if episodes.transitions >= MANY_STEPS else FEWEST_EPISODES
    if len(episodes) < (FEWEST_FOR_TREES if method == CROSS_FITTED else fewest):
        yield (
            f"the sample is too small: the episodes to judge on number {len(episodes)}. Log more, "
            "or raise collect.split.test"
        )
    if held_out.diligence < 1 and method != CROSS_FITTED:
        yield (
            "its models were trained too briefly to be believed. Raise "
            f"world_model.simulator.updates to {FEWEST_UPDATES} at the least"
        )
    if names := _decisive_guesses(findings, gain):
        listed = ", ".join(names[:MOST_NAMED]) + " and others" * (len(names) > MOST_NAMED)
        yield (
            f"the answer turns on {listed}, which may have been written after the action. List "
            "what was known before it in logs.known_before, and what was not in logs.outcomes or "
            "logs.ignore"
        )
    if findings.unsupported > MOST_UNSUPPORTED:
        yield (
            f"it leaves the logs' support: {findings.unsupported:.0%} of its steps are in states, "
            "or take actions, that the logs almost never have. Log some episodes that try them"
        )
    if not held_out.explored:
        yield (
            "in any one state the logs always take nearly the same action, so they cannot show "
            "what another would do. Log some episodes with noise added to the actions"
        )
    if method == CROSS_FITTED and not findings.can_weigh:
        yield (
            f"only about {findings.effective_episodes:.0f} logged decisions are like its own. Log "
            "more, with some of them made at random"
        )
    if method == ROLLOUTS and abs(held_out.misfits[0]) > max(
        MOST_MISFIT * held_out.spread, abs(gain.value) / 2
    ):
        yield (
            f"the learned simulator does not reproduce the logs: it has them earn "
            f"{held_out.imagined[0].value:.4g}, and they earned {held_out.logged[0].value:.4g}. "
            "They may be too few, or lack a feature that the decisions or the rewards depend on"
        )
    if method == FITTED_Q and not _is_short(held_out):
        yield (
            "the episodes are long, and too few of them follow it for a second estimator to check "
            "fitted_q. Log some episodes that do"
        )
    for name in dissenters(findings, gain, held_out):
        yield (
            f"the estimators disagree: {method} finds a gain of {gain.value:.4g}, and {name} of "
            f"{findings.gains[name].value:.4g}. The logs hold too little that is like its episodes"
        )
    lowest, highest = held_out.possible
    value, margin = (
        held_out.logged[0].value + gain.value,
        gain.margin() + held_out.logged[0].margin(),
    )
    if findings.over_logs and not lowest - margin <= value <= highest + margin:
        yield f"{value:.4g} is outside what the logged rewards allow"


def dissenters(findings: Findings, gain: Estimate, held_out: HeldOut) -> list[str]:
    """The estimators of other families whose intervals rule this gain out.

    Fitted Q is biased towards no gain, so it dissents only by finding the opposite sign. It loses
    late rewards first, so it is not heard at all where the logged returns themselves show the sign.
    """
    found = []
    if findings.can_weigh and findings.gains.keys() >= {ROLLOUTS, WEIGHTED}:
        name = WEIGHTED if findings.method == ROLLOUTS else ROLLOUTS
        other, weighed = findings.gains[name], findings.gains[WEIGHTED]
        found += [name] * (abs(other.value - gain.value) > other.margin() + gain.margin())
        if weighed.value * gain.value > 0 and abs(weighed.value) > weighed.margin():
            return found
    name = "direct_method" if findings.method == FITTED_Q else FITTED_Q
    other = findings.gains[name]
    apart = abs(other.value - gain.value) > other.margin() + gain.margin()
    opposed = other.value * gain.value < 0 and abs(other.value) > other.margin()
    return found + [name] * (apart and opposed)


def second_opinion(findings: Findings, held_out: HeldOut) -> tuple[float, ...]:
    """Fitted Q's interval, where it could stand alone and it leaves out the worlds' estimate.

    Worlds can share a bias on histories that the logs seldom have, which support does not measure.
    """
    if findings.method != ROLLOUTS or not _is_short(held_out):
        return ()
    low, high = findings.gains[FITTED_Q].interval()
    return () if low <= findings.gains[ROLLOUTS].value <= high else (low, high)


def _decisive_guesses(findings: Findings, gain: Estimate) -> list[str]:
    """The guessed features without which a "yes" or a "no" would lose its proof and half its size.

    They are named together only if none does that alone.
    """
    size, margin = abs(gain.value), gain.margin()
    against = {names: -np.sign(gain.value) * shift for names, shift in findings.shifts.items()}
    decisive = [names for names, x in against.items() if x > max(size / 2, size - margin)]
    if size <= margin or not decisive:
        return []
    return [names[0] for names in decisive if len(names) == 1] or list(decisive[0])


def _is_short(held_out: HeldOut) -> bool:
    return held_out.span(int(held_out.episodes.lengths.max())) <= LONGEST_UNCHECKED
