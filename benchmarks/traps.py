"""Awkward files: is each read as it should be, or refused with a setting that then reads it so?

It needs the suite (REVERIE_SUITE). `python -m benchmarks.traps --judge` also judges the rules whose
true gain is known. It exits with 1 if any case fails.
"""

import argparse
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import reverie
from benchmarks.runs import ROOT

sys.path.insert(0, os.environ.get("REVERIE_SUITE", str(ROOT.parent / "shared/suite")))
traps, doubtful, exports = map(import_module, ("traps", "doubtful", "exports"))

# What a user who knows the file would answer. A refusal must name the setting.
REMEDIES: dict[str, dict[str, Any]] = {
    "visits_called_sessions": {"episode": "pupil"},
    "dates_with_a_zone_name": {"timezone": "America/Chicago"},
    "sheet_with_an_old_copy": {"sheets": "Sheet1"},
    "blank_for_no_sale": {"empty_reward": 0},
    "rule_on_small_stores": {"max_levels": 150},
    "misspelt_setting": {"ignore": "complaints"},
    "sign_hangs_on_a_guess": {"ignore": "complaints"},
    "total_corrected_later": {"ignore": "month_spend"},
    "last_row_pays": {"done": "is_last"},
    "some_times_have_a_zone": {"timezone": "America/Los_Angeles"},
    "another_encoding": {"encoding": "cp1251"},
}
TOLERANCE = 0.1
"""Of a true gain: the stated ones are those of the process, not of the rows drawn from it."""


class WrongError(Exception):
    """Reverie went on to a wrong result, or stopped where it should not have."""


def cases(folder: Path, seed: int) -> Iterator[tuple[str, Any]]:
    for module in (traps, doubtful):
        yield from traps.write(folder / module.__name__, seed, module.CASES).items()
    for name, case in exports.write(folder / "exports", seed).items():
        settings = {key.rpartition(".")[2]: value for key, value in case.settings.items()}
        counts = case.episodes, case.transitions, case.total_reward
        ordinary = traps.Case(folder / "exports" / case.file, settings, *counts)
        # Only a file that is to be warned of may be doubted.
        ordinary.features, ordinary.says = case.features, case.says
        ordinary.may_refuse = "warning" in case.says
        yield name, ordinary


def attempt(case: Any, settings: dict[str, Any], judge: bool) -> tuple[str, str]:
    """What happened, and the message of a refusal or a doubt."""
    try:
        logs = reverie.read_logs(case.path, **settings)
        check_words(case, logs)
        doubts = [each for each in logs.episodes.doubts if settings.get("reward") != ""]
        if doubts:
            return "doubted", "; ".join(doubts)
        check_reading(case, logs.episodes)
        if not judge or case.rule is None:
            return "read", ""
        verdict = reverie.evaluate(case.rule, logs)
    except reverie.ReverieError as error:
        return "refused", str(error)
    if verdict.doubts:
        return "withheld", "; ".join(verdict.doubts)
    told = f"{verdict.answer}, {verdict.low:.3g} to {verdict.high:.3g}"
    slack = TOLERANCE * abs(case.gain or 0)
    if case.gain is None or not verdict.low - slack <= case.gain <= verdict.high + slack:
        raise WrongError(f"{told}, for a gain of {case.gain}")
    return f"{told} (truly {case.gain:.3g})", ""


def check_words(case: Any, logs: reverie.Logs) -> None:
    if unsaid := [word for word in getattr(case, "says", ()) if word not in repr(logs).lower()]:
        raise WrongError(f"nothing says {unsaid}")


def check_reading(case: Any, episodes: Any) -> None:
    found = len(episodes), episodes.transitions, episodes.reward.sum()
    expected = case.episodes or len(episodes), case.transitions, case.total_reward
    if not np.allclose(found, expected, rtol=1e-6, atol=1e-2):
        raise WrongError(f"episodes, steps and reward are {found}, not {expected}")
    if case.episodes is None and episodes.lengths.max() == 1:
        raise WrongError("a series is read as single decisions")
    features = [feature.name for feature in episodes.spec.features]
    if getattr(case, "features", None) not in (None, features):
        raise WrongError(f"the features are {features}")


def outcome(name: str, case: Any, judge: bool) -> str:
    happened, message = attempt(case, case.settings, judge)
    if not message:
        if case.must_refuse and case.rule is None:
            raise WrongError("it is not refused")
        return happened
    if not (case.may_refuse or case.must_refuse):
        raise WrongError(f"{happened}: {message}")
    if not (remedy := REMEDIES.get(name)):
        return happened
    if not all(re.search(rf"\b{setting}\b", message) for setting in remedy):
        raise WrongError(f"{happened} without naming {', '.join(remedy)}: {message}")
    # A rule that reads a column which is now ignored cannot be judged.
    judged = judge and not ("ignore" in remedy and callable(case.rule))
    then, message = attempt(case, case.settings | remedy, judged)
    if message:
        raise WrongError(f"with {remedy}, {then}: {message}")
    return f"{happened}; with {', '.join(remedy)}, {then}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the names of some cases")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--judge", action="store_true", help="also judge the rules")
    given = parser.parse_args()
    logging.getLogger("reverie").setLevel(logging.ERROR)
    found: dict[str, list[str]] = {}
    for seed in given.seeds:
        with tempfile.TemporaryDirectory() as folder:
            for name, case in cases(Path(folder), seed):
                if name in (given.only or [name]):
                    try:
                        told = outcome(name, case, given.judge)
                    except WrongError as error:
                        told = f"FAILS: {str(error).splitlines()[0].replace(folder, '')}"
                    found.setdefault(name, []).append(told)
    print("| case | on each seed |\n| --- | --- |")
    for name, outcomes in found.items():
        print(f"| {name} | {' / '.join(dict.fromkeys(outcomes))} |")
    failed = sum(any(each.startswith("FAILS") for each in told) for told in found.values())
    print(f"\n{len(found) - failed} of {len(found)} cases pass on every seed.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
