"""One run's results in plain words, for someone who knows no RL. It decides nothing again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from reverie.reporting.results import Results
from reverie.runtime.drawing import number as figure
from reverie.runtime.drawing import percent

HEADLINES = {
    "yes": "Yes: the new policy is better than what was done before.",
    "no": "No: the new policy is no better than what was done before.",
    "cannot tell": "Cannot tell whether the new policy is better than what was done before.",
}
WHO = {
    "policy": "The new policy",
    "logs": "What was done before",
    "baseline": "The previous release",
    "tree": "The new policy as a tree",
    "network": "The network behind the tree",
}
RECOMMENDATIONS = {
    "switch": "Switch to the new policy.",
    "try": "Try the new policy on some episodes first.",
    "keep": "Keep what you have.",
}
MOST_ROWS, LONGEST_UNIT = 8, 24
FAITHFUL, SKETCH = 0.75, 0.25
"""The share of the policy's gain that a tree must keep to stand for it, and to be shown at all."""


@dataclass(frozen=True)
class Story:
    run: Results

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return self.run.metrics["evaluate"]

    @cached_property
    def reasons(self) -> dict[str, Any]:
        return self.run.parsed("metrics/evaluate/reasons.json")

    def only(self, name: str) -> Any:
        return next(iter(self.reasons.get(name, ())), None)

    @property
    def word(self) -> str | None:
        """None for results that hold no verdict."""
        return self.metrics.get("better_than_logs") if "gain" in self.metrics else None

    @property
    def weighing(self) -> str:
        """A sentence to stand beside gains that are not plain totals."""
        gamma, per, horizon = self.run.discount
        said = f" Each {per} counts {gamma:g} times as much as the one before." * (gamma != 1)
        return said + (f" Only decisions before {per} {horizon:g} count." if horizon else "")

    @property
    def headline(self) -> str:
        return HEADLINES[self.metrics["better_than_logs"]]

    @property
    def recommendation(self) -> tuple[str, str]:
        """switch, try or keep; and its reason."""
        metrics, gain = self.metrics, self.metrics["gain"]
        missed = [name for name, each in metrics.get("limits", {}).items() if not each["met"]]
        in_use = gain.get("over_current", {}).get("answer", "yes")
        live = (
            metrics.get("better_than_baseline") if metrics.get("replace_baseline") == "no" else None
        )
        if self.word == "no" or "no" in (in_use, live):
            rival = "what was done before" if self.word == "no" else "what is in use now"
            return "keep", f"The new policy is no better than {rival}."
        if self.word != "yes" and not metrics["estimate"]["reliable"]:
            return "keep", "These logs cannot tell whether the new policy is better."
        if self.word != "yes" and gain.get("value", 0) <= 0:
            return "keep", "Nothing suggests that the new policy is better."
        if self.word != "yes":
            return (
                "try",
                "It looks better than what was done before, but these logs cannot prove it.",
            )
        if missed:
            return "try", f"It is better than before, but may pass the limit on {missed[0]}."
        if in_use != "yes" or live:
            return (
                "try",
                "It is better than the logs, but not surely better than what is in use now.",
            )
        return "switch", "It is better than what was done before, with 95% confidence."

    @property
    def answer(self) -> Iterator[str]:
        gain, logged = self.metrics["gain"], self.metrics["estimate"]["logged"]
        unit = self.only("reward") or "reward"
        unit = "" if len(unit) > LONGEST_UNIT else f", in {unit}"
        if played := self.metrics.get("return"):
            yield (
                f"In the simulator it earns {figure(played['shipped'])} an episode, against "
                f"{figure(played['logged'])} in the logs."
            )
        if "value" not in gain:
            yield "The logs give no figure for its gain: the risks say why."
            return
        share = (
            f", or {abs(gain['value']) / abs(logged):.0%}"
            if abs(logged) > abs(gain["value"]) / 10
            else ""
        )
        yield (
            f"By the logs alone, it earns {figure(abs(gain['value']))} "
            f"{'more' if gain['value'] >= 0 else 'less'} "
            f"an episode{share}{unit}. Until now an episode has earned {figure(logged)}."
            + self.weighing
        )
        if self.metrics["estimate"]["reliable"]:
            yield (
                f"With 95% confidence the change lies between {figure(gain['ci_low'])} and "
                f"{figure(gain['ci_high'])}."
            )
            if "chance" in gain and gain["answer"] == "cannot tell":
                yield f"The chance that it is a gain at all is {gain['chance']:.0%}."
            if current := gain.get("over_current"):
                yield (
                    f"Over what is in use now it gains {span(current, 'value')}. Is that proved? "
                    f"{current['answer'].capitalize()}."
                )
        else:
            yield "That estimate cannot be relied on: the risks say why."

    @property
    def choices(self) -> list[tuple[str, Mapping[str, Any]]]:
        """By their kind and name. An order by gain would rank what the logs cannot tell apart."""
        kinds, rows = (
            [*WHO, "rule"],
            [x for x in self.reasons.get("ranking", ()) if x["kind"] != "logs"],
        )
        rows.sort(key=lambda row: (kinds.index(row["kind"]), row.get("name", "")))
        return [(WHO.get(row["kind"]) or f"Rule: {row['name']}", row) for row in rows]

    @property
    def leads(self) -> Iterator[str]:
        """How the new policy compares with each other choice, on the same episodes."""
        for who, row in self.choices:
            if (answer := row.get("lead", {}).get("answer")) and row["kind"] in (
                "rule",
                "baseline",
            ):
                said = {"yes": "is behind", "no": "is at least as good as"}.get(
                    answer, "cannot be told from"
                )
                yield f"{who} {said} the new policy."
        if self.capacities and any(row["kind"] in ("rule", "tree") for _, row in self.choices):
            yield "Trees and rules are judged with no capacity, and may need more than there is."

    @property
    def mix(self) -> list[tuple[str, float, float]]:
        """Each common action's share of the decisions, before and under the new policy."""
        actions = self.run.table("evaluate/actions")
        common = sorted(actions, key=lambda row: -float(row["logged"]) - float(row["policy"]))
        named = len({row["group"] for row in actions}) > 1
        return [
            (f"{x['group']} " * named + x["action"], float(x["logged"]), float(x["policy"]))
            for x in actions
            if x in common[: 2 * MOST_ROWS]
        ]

    @property
    def capacities(self) -> dict[str, str]:
        def said(name: str, most: int, price: float, one_more: float) -> str:
            if not price:
                return (
                    f"Room for {name} {most:,} times a day is enough on nearly every day, so more "
                    "would earn little."
                )
            return (
                f"Room for {name} {most:,} times a day holds the policy back. Room for one more "
                f"would earn about {figure(one_more)} a day."
            )

        return {name: said(name, **each) for name, each in self.metrics.get("capacity", {}).items()}

    @property
    def guardrails(self) -> Iterator[str]:
        for name, each in self.metrics.get("guardrails", {}).items():
            broke = "broke that {broken:,} times in {uses:,}".format(**each)
            logs = broke if each["broken"] else "kept it too"
            yield f"It keeps the guardrail on {name}: {each['rule']}. The logs {logs}."

    @property
    def exploration(self) -> str:
        if not (found := self.only("exploration")):
            return "To learn more, draw a few actions at random: reverie decide --explore 0.05."
        said = (
            f"The cheapest way to learn more is to try {found['action']} where the policy wants "
            f"it. That is {percent(found['share'])} of decisions, and the logs took it at "
            f"{percent(found['tried'])} of those. Take it at one in five of them, drawn at random, "
            "and train again."
        )
        if "each" not in found:
            return said
        verb = "earn" if found["each"] > 0 else "cost"
        return f"{said} Each such try is expected to {verb} {figure(abs(found['each']))}."

    @property
    def risks(self) -> Iterator[str]:
        gain, told = (
            self.metrics["gain"],
            [*self.run.metrics["collect"].get("warnings", {}).values()],
        )
        if reason := self.metrics["estimate"].get("reason"):
            yield f"The estimate is not reliable: {reason}."
        unseen = "The logs cannot show what was known at the time and not written down."
        if strength := gain.get("confounding"):
            unseen += (
                " To undo the gain, such a thing would have to make both the policy's actions and "
                f"a good result {strength:.1f} times likelier."
            )
        yield unseen
        if (share := gain.get("unsupported", 0)) >= 0.01 and "value" in gain:
            yield (
                f"{share:.0%} of its decisions are unlike any in the logs. The interval allows "
                "for them."
            )
        for warning in (*told, *self.metrics.get("warnings", {}).values()):
            if warning[1:-1] not in (reason or ""):
                yield warning[0].upper() + warning[1:]
        yield "The estimate takes the future to be like the logs."

    @property
    def replacement(self) -> Iterator[str]:
        if "replace_baseline" not in self.metrics:
            return
        yield f"Replace the live policy? {self.metrics['replace_baseline'].capitalize()}."
        overall = span(self.metrics["baseline"]["gain"], "value")
        yield (
            f"The new policy gains {overall} over it{self.run.discount.words}. "
            f"Is that proved? {self.metrics['better_than_baseline'].capitalize()}."
        )
        if not (newest := self.metrics.get("newest")):
            yield "Too few episodes are newer than the live policy to be judged apart."
            return
        if "gain" in newest:
            yield (
                f"On the {newest['episodes']:,} newest episodes it gains {span(newest)}. Is that "
                f"proved? {newest['answer'].capitalize()}."
            )
        elif "answer" not in newest:
            yield "The newest episodes are too young, or too few, to be judged apart."
        moved = ", ".join(
            f"{name} ({x:.0%})" for name, x in [*newest.get("drift", {}).items()][:MOST_ROWS]
        )
        yield (
            f"Drift, as the share of each column that has moved: {moved}."
            if moved
            else "No column has drifted."
        )

    @property
    def next_step(self) -> str:
        word, _ = self.recommendation
        if word == "switch":
            return (
                "Roll it out to a share of the episodes first, and compare them with the rest. The "
                "command reverie trial says how many would confirm the gain."
            )
        if not self.metrics["estimate"]["reliable"] and self.word != "yes":
            return "Mend what the risks name, and train again. Or test it: reverie trial says how."
        if word == "keep":
            return self.exploration
        least = figure(self.metrics["gain"].get("detectable", 0))
        limited = f"These logs could only have shown a gain of {least} or more. "
        return limited * (self.word != "yes") + "The command reverie trial plans an A/B test."

    @property
    def tree_is_faithful(self) -> bool:
        """Enough to be shown."""
        return self._kept_by_tree >= SKETCH

    @property
    def about_the_tree(self) -> tuple[str, str]:
        """A title and a note."""
        if not (tree := self.metrics.get("tree")):
            return "The policy as a tree", "This tree is the policy that ships."
        said = f"Judged as a rule, it gains {span(tree)}{self.run.discount.words}."
        if self._kept_by_tree >= FAITHFUL:
            usable = " Set evaluate.ship to tree to use it." * (not self.capacities)
            return "The policy as a tree", said + usable
        if self.tree_is_faithful:
            kept = f"It keeps only about {self._kept_by_tree:.0%} of the policy's gain."
            return "A rough sketch of the policy", f"{kept} {said}"
        return "No small tree stands for it", f"The best one keeps little or none of a gain. {said}"

    @property
    def _kept_by_tree(self) -> float:
        if not (tree := self.metrics.get("tree")):
            return 1
        ours = self.metrics["gain"].get("value", 0)
        return tree.get("gain", 0) / ours if ours > 0 else 0


def span(figures: Mapping[str, Any], key: str = "gain") -> str:
    if "ci_low" not in figures:
        return figure(figures[key]) if key in figures else "an unknown amount"
    return f"{figure(figures[key])} ({figure(figures['ci_low'])} to {figure(figures['ci_high'])})"
