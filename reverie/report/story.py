"""One run's results in plain words, for someone who knows no RL. It decides nothing again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from reverie.report.results import Results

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
MOST_ROWS = 8


class Panel(NamedTuple):
    title: str
    note: str
    table: list[list[str]]
    """Its first row is the header."""


@dataclass(frozen=True)
class Story:
    run: Results

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return self.run.metrics["evaluate"]

    @cached_property
    def reasons(self) -> dict[str, Any]:
        return self.run.parsed("metrics/evaluate/reasons.json")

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
    def answer(self) -> Iterator[str]:
        gain, logged = self.metrics["gain"], self.metrics["estimate"]["logged"]
        unit = self.reasons.get("reward") or "reward"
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
            f"an episode{share}, in {unit}. Until now an episode has earned {figure(logged)}."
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
                    f"Over what is in use now it gains {_span(current, 'value')}. Is that proved? "
                    f"{current['answer'].capitalize()}."
                )
        else:
            yield "That estimate cannot be relied on: the risks say why."

    @property
    def ranking(self) -> Panel:
        def row(each: Mapping[str, Any]) -> list[str]:
            who = WHO.get(each["kind"]) or f"Rule: {each['name']}"
            if each["kind"] == "logs":
                return [who, "0", "", _span(each["lead"])]
            return [who, _span(each), each["answer"], _span(each["lead"]) if "lead" in each else ""]

        header = [
            "Choice",
            "Gain an episode",
            "Better than before?",
            "The new policy's lead over it",
        ]
        note = (
            "Each is judged on the episodes that it did not learn from, and a lead on those that "
            f"neither did. Brackets hold 95% intervals.{self.weighing}"
        )
        return Panel(
            "The choices, best first", note, [header, *map(row, self.reasons.get("ranking", ()))]
        )

    @property
    def why(self) -> list[Panel]:
        reasons, actions = self.reasons, self.run.table("evaluate/actions")
        common = sorted(actions, key=lambda row: -float(row["logged"]) - float(row["policy"]))
        named = len({row["group"] for row in actions}) > 1
        mix = [
            [f"{x['group']} " * named + x["action"], _share(x["logged"]), _share(x["policy"])]
            for x in actions
            if x in common[: 2 * MOST_ROWS]
        ]
        switches = [
            [x["logged"], x["policy"], _share(x["share"])] for x in reasons.get("switches", ())
        ]
        segments = [[x["who"], _share(x["share"]), _span(x)] for x in reasons.get("segments", ())]
        importance = [[x["feature"], _share(x["share"])] for x in reasons.get("importance", ())]
        leaves = [[x["when"], x["do"], _share(x["share"])] for x in reasons.get("tree", ())]
        panels = [
            Panel(
                "What it does",
                "The share of decisions, in the situations that the logs hold.",
                [["Action", "Before", "New policy"], *mix],
            ),
            Panel(
                "What it changes",
                "The commonest switches.",
                [["Was", "Becomes", "Of all decisions"], *switches],
            ),
            Panel(
                "Where the gain comes from",
                f"By how an episode starts. Brackets hold 95% intervals.{self.weighing}",
                [["Who", "Of episodes", "Gain an episode"], *segments],
            ),
            Panel(
                "What it goes by",
                "How much of what it decides changes when one column is taken from another "
                "episode.",
                [["Column", "Change"], *importance[:MOST_ROWS]],
            ),
            Panel(
                "The policy as a tree",
                self._about_the_tree(),
                [["When", "Do", "Of decisions"], *leaves],
            ),
        ]
        return [panel for panel in panels if len(panel.table) > 1]

    @property
    def examples(self) -> Iterator[Panel]:
        """Real rows. They are kept out of git, so only a workspace that has been run has them."""
        for episode in self.run.parsed("data/evaluate/examples.json").get("examples", ()):
            steps = episode["steps"]
            rows = [
                [str(n), *x["seen"].values(), x["logged"], x["policy"], figure(x["reward"])]
                for n, x in enumerate(steps, 1)
            ]
            note = (
                f"It earned {figure(episode['return'])} in {episode['length']:,} steps. Each row "
                "follows what was really done."
            )
            header = ["Step", *steps[0].get("seen", ()), "Done", "Policy", "Reward"]
            yield Panel(f"Episode {episode['id']}", note, [header, *rows])

    @property
    def costs(self) -> Panel:
        estimate, rows = self.metrics["estimate"], []
        rows.append(["Reward", figure(estimate["logged"]), _span(estimate, "value"), ""])
        for name, outcome in self.metrics.get("outcomes", {}).items():
            limit = self.metrics.get("limits", {}).get(name)
            held = (
                ""
                if limit is None
                else f"{figure(limit['limit'])}: {'met' if limit['met'] else 'not surely met'}"
            )
            rows.append([name, figure(outcome["logged"]), _span(outcome, "value"), held])
        columns = 4 if "limits" in self.metrics else 3
        return Panel(
            "Before and after",
            f"Totals over an episode.{self.weighing}",
            [row[:columns] for row in (["", "Before", "New policy", "Limit"], *rows)],
        )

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
        overall = _span(self.metrics["baseline"]["gain"], "value")
        yield (
            f"The new policy gains {overall} over it{self.run.discount.words}. "
            f"Is that proved? {self.metrics['better_than_baseline'].capitalize()}."
        )
        if not (newest := self.metrics.get("newest")):
            yield "Too few episodes are newer than the live policy to be judged apart."
            return
        if "gain" in newest:
            yield (
                f"On the {newest['episodes']:,} newest episodes it gains {_span(newest)}. Is that "
                f"proved? {newest['answer'].capitalize()}."
            )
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
        if self.word == "no":
            return (
                "Keep what is done today. Logs in which some decisions are made at random may "
                "show a better way."
            )
        if not self.metrics["estimate"]["reliable"] and self.word != "yes":
            return (
                "Do not roll it out yet. Mend what the risks name, or test it on a small share "
                "of episodes: reverie trial says how many."
            )
        if self.word == "yes":
            return (
                "Confirm it in an A/B test before rolling it out. The command reverie trial says "
                "how many episodes that needs."
            )
        detectable = figure(self.metrics["gain"].get("detectable", 0))
        return (
            f"These logs could only have shown a gain of {detectable} or more. Log more episodes, "
            "or run an A/B test: reverie trial says how large."
        )

    def _about_the_tree(self) -> str:
        leaning = ", ".join(
            "{feature} ({share:.0%})".format(**x) for x in self.reasons.get("tree_importance", ())
        )
        said = f"It goes by {leaning}. " if leaning else ""
        if tree := self.metrics.get("tree"):
            return (
                f"{said}Judged as a rule, it gains {_span(tree)}{self.run.discount.words}. "
                "Set evaluate.ship to tree to use it."
            )
        return f"{said}This tree is the policy that ships."


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _share(share: float | str) -> str:
    return f"{float(share):.0%}" if not 0 < float(share) < 0.01 else "under 1%"


def _span(figures: Mapping[str, Any], key: str = "gain") -> str:
    if "ci_low" not in figures:
        return figure(figures[key]) if key in figures else "an unknown amount"
    return f"{figure(figures[key])} ({figure(figures['ci_low'])} to {figure(figures['ci_high'])})"
