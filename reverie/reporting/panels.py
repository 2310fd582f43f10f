"""One run's results as tables, for the page and for a terminal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from reverie.reporting.story import MOST_ROWS, Story, span
from reverie.runtime.drawing import number as figure
from reverie.runtime.drawing import percent


class Panel(NamedTuple):
    title: str
    note: str
    table: list[list[str]]
    """Its first row is the header."""


@dataclass(frozen=True)
class Panels:
    story: Story

    @property
    def ranking(self) -> Panel:
        header = [
            "Choice",
            "Gain an episode",
            "Better than before?",
            "The new policy's lead over it",
        ]
        rows = [
            [who, span(each), each["answer"], span(each["lead"]) if "lead" in each else ""]
            for who, each in self.story.choices
        ]
        note = (
            "Each is judged on the episodes that it did not learn from, and a lead on those that "
            f"neither did. Brackets hold 95% intervals.{self.story.weighing}"
        )
        return Panel("The choices", note, [header, *rows])

    @property
    def switches(self) -> Panel:
        rows = [
            [x["logged"], x["policy"], percent(x["share"])]
            for x in self.story.reasons.get("switches", ())
        ]
        header = ["Was", "Becomes", "Of all decisions"]
        return Panel("What it changes", "The commonest switches.", [header, *rows])

    @property
    def why(self) -> list[Panel]:
        """As tables, for a terminal."""
        reasons, mix = (
            self.story.reasons,
            [[name, *map(percent, shares)] for name, *shares in self.story.mix],
        )
        segments = [[x["who"], percent(x["share"]), span(x)] for x in reasons.get("segments", ())]
        importance = [[x["feature"], percent(x["share"])] for x in reasons.get("importance", ())]
        leaves = [[x["when"], x["do"], percent(x["share"])] for x in reasons.get("tree", ())]
        panels = [
            Panel(
                "What it does",
                "The share of decisions, in the situations that the logs hold.",
                [["Action", "Before", "New policy"], *mix],
            ),
            self.switches,
            Panel(
                "Where the gain comes from",
                f"By how an episode starts. Brackets hold 95% intervals.{self.story.weighing}",
                [["Who", "Of episodes", "Gain an episode"], *segments],
            ),
            Panel(
                "What it goes by",
                "How much of what it decides changes when one column is taken from another "
                "episode.",
                [["Column", "Change"], *importance[:MOST_ROWS]],
            ),
            Panel(*self.story.about_the_tree, [["When", "Do", "Of decisions"], *leaves]),
        ]
        return [panel for panel in panels if len(panel.table) > 1]

    @property
    def examples(self) -> Iterator[Panel]:
        """Real rows. They are kept out of git, so only a workspace that has been run has them."""
        for episode in self.story.run.parsed("data/evaluate/examples.json").get("examples", ()):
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
        estimate, rows = self.story.metrics["estimate"], []
        rows.append(["Reward", figure(estimate["logged"]), span(estimate, "value"), ""])
        for name, outcome in self.story.metrics.get("outcomes", {}).items():
            limit = self.story.metrics.get("limits", {}).get(name)
            held = (
                ""
                if limit is None
                else f"{figure(limit['limit'])}: {'met' if limit['met'] else 'not surely met'}"
            )
            rows.append([name, figure(outcome["logged"]), span(outcome, "value"), held])
        reward = self.story.only("reward") or "as it was logged"
        columns = 4 if "limits" in self.story.metrics else 3
        return Panel(
            "Before and after",
            f"Totals over an episode. The reward is {reward}.{self.story.weighing}",
            [row[:columns] for row in (["", "Before", "New policy", "Limit"], *rows)],
        )
