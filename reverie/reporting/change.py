"""Whether a change made the policy better, and whether it may pass the gate."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from reverie.reporting.pairing import Difference, act_alike, centre, paired, share_episodes
from reverie.reporting.results import Results

TOLERANCE, MARGIN = 0.05, 0.5
TASK = ("env.id", "env.kwargs", "env.max_steps")
SIMULATOR = Path("metrics/link/simulator.md5")
MACHINE = ("device", "cluster.")
ZERO = {"value": 0, "ci_low": 0, "ci_high": 0}

Word = Literal["better", "no worse", "worse", "cannot tell", "over a limit", "stale"]


class Change(NamedTuple):
    word: Word
    reason: str

    @property
    def passes(self) -> bool:
        return self.word in ("better", "no worse")


class Bar(NamedTuple):
    """Both are shares of the old run's gain over its logs."""

    tolerance: float = TOLERANCE
    """A change within this is neither better nor worse, however sure it is."""
    margin: float = MARGIN
    """A change is no worse if it surely loses less than this."""


class Measured(NamedTuple):
    name: str
    change: Difference
    gain: float
    """The old run's, over its logs."""
    kept: Difference
    """The change plus the margin."""
    doubt: str | None = None


def compare(old: Results, new: Results, bar: Bar) -> Change:
    for side in (new, old):
        if "estimate" not in side.metrics["evaluate"]:
            return Change("cannot tell", f"{side.name} has no results.")
        if stale := side.inputs.stale:
            listed = ", ".join(stale[:5]) + " and more" * (len(stale) > 5)
            reason = f"The results in {side.name} do not match {listed}. Run dvc repro, and commit."
            return Change("stale", reason)
    if changed := _differing(old, new, TASK):
        return Change("cannot tell", f"It is another task: {', '.join(changed)} changed.")
    limits = new.metrics["evaluate"].get("limits", {})
    if act_alike(old, new) and not _differing(old, new, ("limits",)):
        return Change("no worse", "The policy acts as it did.")
    if dict(old.inputs.sources).get(SIMULATOR) != dict(new.inputs.sources).get(SIMULATOR):
        return Change("cannot tell", "It is another task: the environment's code changed.")
    if broken := [name for name, limit in limits.items() if not limit["met"]]:
        return Change("over a limit", f"It does not surely keep the limit on {', '.join(broken)}.")
    if isinstance(measured := _measured(old, new, bar), str):
        return Change("cannot tell", measured)
    word, reason = _weighed(measured, bar, new.metrics["evaluate"]["better_than_logs"])
    return Change(word, _chance(old, new) + reason)


def moved_outcomes(old: Results, new: Results) -> Iterator[str]:
    """A sentence for each outcome that has moved beyond its noise."""
    before, after = (run.metrics["evaluate"].get("outcomes", {}) for run in (old, new))
    for place, (name, ours) in enumerate(after.items(), 1):
        if "value" in ours and "value" in (theirs := before.get(name, {})):
            change = Difference.of_intervals(ours, theirs)
            if share_episodes(old, new):
                change = paired(old, new, place)
            if abs(change.value) > change.margin:
                yield (
                    f"{name} {'rose' if change.value > 0 else 'fell'} from {theirs['value']:.4g} "
                    f"to {ours['value']:.4g} an episode: {change}."
                )


def _measured(old: Results, new: Results, bar: Bar) -> Measured | str:
    """In the simulator if there is one, and else on the episodes that both are evaluated on."""
    before, after, share = old.metrics["evaluate"], new.metrics["evaluate"], 1 - bar.margin
    if "return" in before and "return" in after:
        theirs, ours, logged = before["return"], after["return"], before["return"]["logged"]
        change, kept = (Difference.of_intervals(ours, theirs, x, logged) for x in (1, share))
        return Measured("The return", change, centre(theirs) - logged, kept)
    if share_episodes(old, new):
        for side, metrics in ((new, after), (old, before)):
            if "value" not in metrics["gain"]:
                return f"The logs give no figure for {side.name}: {metrics['estimate']['reason']}."
        change, kept = (paired(old, new, share=x) for x in (1, share))
        name, doubt = (
            "On the same episodes, the gain",
            _doubt(after["estimate"], before["estimate"]),
        )
        return Measured(name, change, before["gain"]["value"], kept, doubt)
    baseline = after.get("baseline", {})
    if baseline.get("md5", "") == old.inputs.policy and "gain" in baseline and "value" in baseline:
        change = Difference.of_intervals(baseline["gain"], ZERO)
        gain = baseline["value"] - after["estimate"]["logged"]
        earlier = {key: baseline[key] - after["estimate"]["logged"] for key in ZERO}
        kept = Difference.of_intervals(baseline["gain"], earlier, -bar.margin)
        doubt = _doubt(after["estimate"], baseline)
        return Measured("On the new logs, the gain", change, gain, kept, doubt)
    features = [{x["feature"] for x in run.table("collect/features")} for run in (old, new)]
    if lost := sorted(features[0] - features[1]):
        return (
            f"The logs no longer have {', '.join(lost[:5])}, so the earlier policy cannot be "
            "judged beside this one. Go by this one's own verdict, and merge by hand."
        )
    differing = "other episodes, other features or another kind of simulator"
    if old.discount != new.discount:
        differing = "another discount or horizon"
    return (
        f"The two estimates rest on {differing}. Set evaluate.baseline to the commit of "
        f"{old.name}, and both policies are evaluated alike."
    )


def _weighed(measured: Measured, bar: Bar, better_than_logs: str) -> Change:
    name, change, gain, kept, doubt = measured
    said, slack = f"{name} changed by {change}.", bar.tolerance * abs(gain)
    if change.value + change.margin < -slack:
        return Change("worse", said + f" Beware: {doubt}." * bool(doubt))
    if doubt:
        return Change("cannot tell", f"{said} But {doubt}.")
    if change.value - change.margin > slack and better_than_logs == "yes":
        return Change("better", said)
    margin = f"{bar.margin:.0%} of the earlier gain of {gain:.4g}"
    if change.floor >= -min(slack, bar.margin * abs(gain)) or (gain > 0 and kept.floor > 0):
        return Change("no worse", f"{said} With 95% confidence it loses less than {margin}.")
    return Change("cannot tell", f"{said} It may lose more than {margin}.")


def _doubt(*estimates: Mapping[str, Any]) -> str | None:
    reasons = (each.get("reason", "") for each in estimates if not each["reliable"])
    return next((f"an estimate is not reliable: {reason}" for reason in reasons), None)


def _chance(old: Results, new: Results) -> str:
    """A sentence, where nothing but chance can have made the two runs differ."""
    if not old.inputs.sources or old.inputs.sources != new.inputs.sources:
        return ""
    changed = {k for k in old.params | new.params if old.params.get(k) != new.params.get(k)}
    changed -= {key for key in changed if key.startswith(MACHINE)}
    if changed == {"seed"}:
        return "Only the seed changed, so every difference is noise between seeds. "
    if not changed and old.metrics != new.metrics:
        return (
            "The params, code and data are the same, so every difference is noise between "
            "machines, which round differently. "
        )
    return ""


def _differing(old: Results, new: Results, sections: tuple[str, ...]) -> list[str]:
    within = tuple(f"{section}." for section in sections)
    keys = [key for key in old.params | new.params if f"{key}.".startswith(within)]
    return [key for key in keys if old.params.get(key) != new.params.get(key)]
