"""Features that give away the action, the reward or the end, having been written after it."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from reverie.dataset.episodes import Episodes
from reverie.dataset.values import name_key
from reverie.logs.checks.propensities import follows_action
from reverie.logs.checks.report import listed
from reverie.logs.checks.windows import counting_this_step
from reverie.logs.names import COST, vouched_for

SAMPLE = 5000
FEWEST = 30
"""On fewer steps than this, a feature can match by chance."""
CORRELATION, FEW_VALUES = 0.999, 50
STRAYS = 0.1
"""Of a feature's unusual changes, so many may break the pattern: a counter is sometimes reset."""
UNLIKELY, COINCIDENCE = 1e-3, 1e-6
MOST_TERMS, ALIKE = 50, 0.3
REMEDY = "If so, list it in logs.ignore; if not, in logs.known_before"


def find_leaks(episodes: Episodes, trusted: tuple[str, ...]) -> Iterator[str]:
    """In its value, or in its change from the step before, as a running total would."""
    steps = episodes.steps()[_sample(episodes.transitions)]
    later = steps[episodes.previous[steps] != steps]
    now = episodes.observation[steps].T
    change = (episodes.observation[later] - episodes.observation[later - 1]).T
    chance = episodes.propensity if episodes.action.ndim == 1 else None
    last, hazard = _endings(episodes, steps)
    action = _action_columns(episodes)
    counting = {
        "action": counting_this_step(episodes, action, CORRELATION),
        "reward": counting_this_step(episodes, episodes.reward[:, None], CORRELATION),
    }
    innocent = []
    for index, (feature, *columns) in enumerate(
        zip(episodes.spec.features, now, change, strict=True)
    ):
        if vouched_for(feature, trusted):
            continue
        found = [
            what
            for what, gives, column in (
                ("action", _gives_action, episodes.action),
                ("reward", _gives_reward, episodes.reward),
            )
            for at, values, strays in zip((steps, later), columns, (0, STRAYS), strict=True)
            if len(at) >= FEWEST and gives(values, column[at], strays)
        ]
        if feature.kind == "numeric":
            found += [what for what, leaks in counting.items() if leaks[index]]
        if found:
            yield (
                f"the feature {feature.name} gives the {found[0]} away, as if written after "
                f"the decision. {REMEDY}"
            )
        elif _gives_end(columns[0], last, hazard):
            yield (
                f"the feature {feature.name} is set only on an episode's last step, as if written "
                "after the decision. If so, list it in logs.outcomes, or name it as "
                "logs.columns.terminated; if not, list it in logs.known_before"
            )
        elif chance is not None and follows_action(
            columns[0], episodes.action[steps], chance[steps]
        ):
            yield (
                f"the feature {feature.name} follows the action more than the logged chances "
                "allow, as if written after the decision. If so, list it in logs.outcomes or "
                "logs.ignore; if not, the chances are wrong, and their column belongs in "
                "logs.ignore"
            )
        elif feature.name in episodes.guessed and feature.kind != "categorical":
            innocent.append(index)
    terms = _terms_of(episodes.reward[steps], now[innocent[:MOST_TERMS]].T, action[steps])
    terms = [innocent[term] for term in terms]
    if terms and not _carried_over(episodes, later, terms, action):
        names = [episodes.spec.features[term].name for term in terms]
        yield (
            f"the reward can be worked out from the action and {listed(names)}, as if that were "
            f"written after the decision. {REMEDY}"
        )


def find_baselines(episodes: Episodes, terms: Mapping[str, np.ndarray]) -> Iterator[str]:
    """The reverse mistake: a column of the reward's formula that came first, and swayed the action.

    It is the earlier reading in a change, or a factor such as a price. `terms` are [steps].
    """
    if len(terms) < 2 or episodes.propensity is not None:  # Those allow for what swayed it.
        return
    sample = _sample(episodes.transitions)
    steps = episodes.steps()[sample]
    values = np.nan_to_num(
        np.column_stack([*(x[sample] for x in terms.values()), episodes.reward[steps]])
    )
    action, seen = _action_columns(episodes)[steps], episodes.observation[steps, :MOST_TERMS]
    if len(steps) < FEWEST + 2 * (action.shape[1] + seen.shape[1]):
        return
    left = _residual(values, np.c_[seen, action])
    sizes, names = np.linalg.norm(values, axis=0), list(terms)
    fixed = left.var(0) < 0.01 * _residual(values, seen).var(0)
    swayed = (_by_chance(values, action, seen) < UNLIKELY) & ~fixed
    suspects = [
        i for i, name in enumerate(names) if swayed[i] and not COST.fullmatch(name_key(name))
    ]
    reward = values[:, -1]
    multiplied = _residual(reward, np.c_[values[:, :-1], seen]).std() > 0.05 * reward.std()
    weights = np.linalg.lstsq(left[:, :-1], left[:, -1])[0]
    for i, j in combinations(suspects, 2):
        alike = (
            np.corrcoef(left[:, i], left[:, j])[0, 1] > ALIKE and 1 / 3 < sizes[i] / sizes[j] < 3
        )
        if multiplied or (alike and weights[i] * weights[j] < 0):
            one, other = names[i], names[j]
            yield (
                f"{one} and {other} are in the reward, and both go with the action. If one was "
                "known before the decision, list it in logs.known_before; if not, list both in "
                "logs.outcomes"
            )
            return


def _by_chance(values: np.ndarray, action: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each column, the p-value of its going with the action, given what is `seen`."""
    unseen, left = _residual(values, seen), _residual(values, np.c_[seen, action])
    explained = (unseen.var(0) - left.var(0)).clip(0) / (
        unseen.var(0) + 1e-9 * values.var(0) + 1e-30
    )
    return chdtrc(action.shape[1], len(values) * explained)


def _carried_over(
    episodes: Episodes, later: np.ndarray, features: list[int], action: np.ndarray
) -> bool:
    """Whether they are all state, as a queue is: left by the step before, and not by this one."""
    values = np.nan_to_num(episodes.observation[later][:, features].astype(float))
    earlier = episodes.observation[later - 1, :MOST_TERMS]
    before, now = action[later - 1], action[later]
    if len(later) < FEWEST + 3 * (earlier.shape[1] + action.shape[1]):
        return False
    foretold = 2 * _residual(values, np.c_[earlier, before]).var(0) <= values.var(0)
    moved = _by_chance(values, before, np.c_[earlier, now]) < UNLIKELY
    unmoved = _by_chance(values, now, np.c_[earlier, before]) > UNLIKELY
    return bool((foretold & (moved | unmoved)).all())


def _sample(count: int) -> np.ndarray:
    return np.random.default_rng(0).choice(count, min(SAMPLE, count), replace=False)


def _action_columns(episodes: Episodes) -> np.ndarray:
    """[positions, at most 8]: amounts as they are, or a flag for each of the commonest actions."""
    if episodes.action.ndim > 1:
        return episodes.action[:, :8]
    return episodes.action[:, None] == np.argsort(-np.bincount(episodes.action))[:8]


def _residual(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    known = np.nan_to_num(known.astype(float))
    known, values = known - known.mean(0), values - values.mean(0)
    known /= known.std(0) + 1e-30
    return values - known @ np.linalg.lstsq(known, values)[0]


def _terms_of(reward: np.ndarray, features: np.ndarray, action: np.ndarray) -> list[int]:
    """The features of which the reward is a weighted sum, as profit is of revenue and cost."""
    if len(reward) < FEWEST + 3 * (features.shape[1] + action.shape[1]) or not features.size:
        return []
    wanted, offered = _residual(reward, action), _residual(np.nan_to_num(features), action)
    offered /= offered.std(0) + 1e-30
    weights = np.linalg.lstsq(offered, wanted)[0]
    exact = (wanted - offered @ weights).var() < (1 - CORRELATION**2) * wanted.var()
    varies = wanted.std() > 1e-3 * reward.std() > 0
    return np.flatnonzero((abs(weights) > 0.01 * wanted.std()) & exact & varies).tolist()


def _gives_action(values: np.ndarray, action: np.ndarray, strays: float) -> bool:
    if action.ndim == 1:
        return _fixed_by(action, values, strays)
    return any(_proportional(part, values) for part in action.T)


def _gives_reward(values: np.ndarray, reward: np.ndarray, strays: float) -> bool:
    """Each must fix the other: a price can be told from the reward, yet was known before it."""
    return _proportional(reward, values) or any(
        _fixed_by(told, values, strays) and _fixed_by(values, told, strays)
        for told in (reward, reward != 0)
    )


def _endings(episodes: Episodes, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each step is its episode's last, and the share of steps of its age that are."""
    episode, lengths = np.searchsorted(episodes.starts, steps, "right") - 1, episodes.lengths
    taken, stopped = steps - episodes.starts[episode] + 1, np.bincount(lengths)
    return taken == lengths[episode], stopped[taken] / stopped[::-1].cumsum()[::-1][taken]


def _gives_end(values: np.ndarray, last: np.ndarray, hazard: np.ndarray) -> bool:
    """More surely than the clock does: a flag for the final week is known beforehand."""
    values = np.nan_to_num(values.astype(float), nan=-1e38)
    if (~last).sum() < FEWEST or np.ptp(values[~last]) > 0:
        return False
    unusual = values != values[~last][0]
    return bool(unusual.sum() >= 5 and hazard[unusual].prod() < COINCIDENCE)


def _fixed_by(cause: np.ndarray, values: np.ndarray, strays: float) -> bool:
    """Whether the values vary, yet hardly ever between steps that share a cause."""
    distinct, group, counts = np.unique(cause, return_inverse=True, return_counts=True)
    if len(distinct) > max(FEW_VALUES, len(cause) / 10) or 3 * len(distinct) > len(cause):
        return False
    values = np.nan_to_num(values.astype(float), nan=-1e38)
    medians = values[np.lexsort((values, group))[counts.cumsum() - (counts + 1) // 2]]
    unusual, unexplained = (
        np.count_nonzero(~np.isclose(values, usual, rtol=1e-3, atol=0))
        for usual in (np.median(values), medians[group])
    )
    return bool(unusual >= 5 and unexplained <= strays * (unusual - 5))


def _proportional(target: np.ndarray, values: np.ndarray) -> bool:
    known = ~np.isnan(values)
    if known.sum() < FEWEST:
        return False
    x, y = (part[known] - part[known].mean(dtype=float) for part in (target, values.astype(float)))
    varies = np.ptp(x) > 0 and np.ptp(y) > 0
    return bool(varies and abs(x @ y) > CORRELATION * np.linalg.norm(x) * np.linalg.norm(y))
