"""Trials of one decision: Reverie's interval beside DoubleML's and inverse weighting's.

It needs `pip install doubleml`. Each estimates the gain of always taking the first arm.
"""

import time

import numpy as np
import pandas as pd

import reverie
from benchmarks.runs import arguments, number, publish
from benchmarks.trials import results

TRIALS = {"2 arms, money": (2, 4000), "50 arms, clicks": (50, 40_000)}
SEEDS, FEATURES = range(200, 260), ["x0", "x1", "x2"]


def trial(name: str, seed: int) -> tuple[pd.DataFrame, float]:
    """The rows, whose propensities are uneven and go with the reward; and the true gain."""
    (arms, rows), rng = TRIALS[name], np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    odds = np.exp(0.5 * np.outer(x[:, 0], np.linspace(1, -1, arms)))
    chances = odds / odds.sum(1, keepdims=True)
    action = (chances.cumsum(1) > rng.random((rows, 1))).argmax(1)
    means = (np.sin(2 * x[:, 1]) + x[:, 0])[:, None] + 0.3 * (np.arange(arms) == 0)
    means = means if arms == 2 else 1 / (1 + np.exp(4 - 0.5 * means))
    taken = np.arange(rows), action
    reward = means[taken] + rng.normal(size=rows) if arms == 2 else rng.random(rows) < means[taken]
    columns = {"action": action, "propensity": chances[taken], "reward": 1.0 * reward}
    gain = (means[:, 0] - (chances * means).sum(1)).mean()
    return pd.DataFrame(x, columns=FEATURES).assign(**columns), float(gain)


def double_ml(rows: pd.DataFrame) -> np.ndarray:
    """Its scores of the first arm's mean outcome."""
    from doubleml import DoubleMLAPO, DoubleMLData
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import LogisticRegression

    trees = HistGradientBoostingRegressor(max_depth=4, early_stopping=True, random_state=0)
    data = DoubleMLData(rows, "reward", "action", FEATURES)
    model = DoubleMLAPO(data, trees, LogisticRegression(), treatment_level=0)
    return model.fit().psi_elements["psi_b"].ravel()


def intervals(name: str, seed: int) -> dict[str, tuple[float, bool]]:
    """Each one's width, and whether it holds the truth."""
    rows, true = trial(name, seed)
    np.random.seed(seed)
    logs = reverie.read_logs(rows, max_steps=1, actions="discrete")
    verdict, started = reverie.evaluate(0, logs), time.perf_counter()
    reverie.evaluate(1, logs)
    found = {"seconds": (time.perf_counter() - started, True)}
    found["Reverie"] = verdict.high - verdict.low, verdict.low <= true <= verdict.high
    weighted = (rows.action == 0) * rows.reward / rows.propensity
    for peer, scores in (("DoubleML", double_ml(rows)), ("inverse weighting", weighted)):
        margin = 1.96 * (gains := scores - rows.reward).sem()
        found[peer] = 2 * margin, bool(abs(gains.mean() - true) <= margin)
    return found


def main() -> None:
    given, methods = arguments(__doc__, seeded=True), ["Reverie", "DoubleML", "inverse weighting"]
    rows = []
    for name, found in results(intervals, [*TRIALS], given.seeds or SEEDS).items():
        means = {key: np.mean([each[key] for each in found], 0) for key in found[0]}
        cells = [f"{number(means[each][0])}, {means[each][1]:.0%}" for each in methods]
        rows.append([name, *cells, f"{means['seconds'][0]:.1f} s"])
    publish("results.md", "single", ["trial", *methods, "time for a further rule"], rows)


if __name__ == "__main__":
    main()
