"""The pictures for a manager: the choices, the actions, the capacity and the tree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from markupsafe import Markup

from reverie.reporting.story import MOST_ROWS, Story
from reverie.runtime import drawing
from reverie.runtime.drawing import BLUE, GREY, Interval, number

SAID = {"yes": "better than before", "no": "no better than before", "cannot tell": "not proved"}


class Branch(NamedTuple):
    answer: str
    """To the question above it."""
    asks: str | None
    children: list["Branch"]
    do: str
    share: float


@dataclass(frozen=True)
class Pictures:
    story: Story

    @property
    def choices(self) -> Markup:
        rows = [
            Interval(who, _figures(each), each["answer"], SAID[each["answer"]] * ("gain" in each))
            for who, each in self.story.choices
        ]
        return drawing.intervals(rows, "as before")

    @property
    def mix(self) -> Markup | None:
        rows = [(name, (before, after)) for name, before, after in self.story.mix]
        return drawing.bars(rows, (GREY, BLUE)) if rows else None

    @property
    def segments(self) -> Markup | None:
        rows = [
            Interval(x["who"], _figures(x), note=f"{drawing.percent(x['share'])} of episodes")
            for x in self.story.reasons.get("segments", ())
        ]
        return drawing.intervals(rows, "as before") if rows else None

    @property
    def importance(self) -> Markup | None:
        found = self.story.reasons.get("importance", ())[:MOST_ROWS]
        rows = [(x.get("words", x["feature"]), [x["share"]]) for x in found if x["share"] >= 0.005]
        return drawing.bars(rows, [BLUE]) if rows else None

    @property
    def capacities(self) -> Iterator[tuple[str, Markup]]:
        """A sentence and a curve for each scarce action."""
        for name, said in self.story.capacities.items():
            most, points = (
                self.story.metrics["capacity"][name]["most"],
                dict(self.story.reasons["capacity"])[name],
            )
            words = f"room for {name} a day", "gain an episode", f"today: {number(most)}"
            yield said, drawing.curve(points, min(points, key=lambda x: abs(x[0] - most)), words)

    @property
    def tree(self) -> Branch | None:
        leaves = self.story.reasons.get("tree", ())
        drawable = self.story.tree_is_faithful and leaves and all("path" in x for x in leaves)
        return _branch("", leaves, 0) if drawable else None


def _figures(row: Mapping[str, Any]) -> tuple[float, float, float] | None:
    return (row["gain"], row["ci_low"], row["ci_high"]) if "ci_low" in row else None


def _branch(answer: str, leaves: Sequence[Mapping[str, Any]], depth: int) -> Branch:
    share = sum(leaf["share"] for leaf in leaves)
    if len(leaves[0].get("path", ())) <= depth:
        return Branch(answer, None, [], leaves[0]["do"], share)
    answers: dict[str, list[Mapping[str, Any]]] = {}
    for leaf in leaves:
        answers.setdefault(leaf["path"][depth]["answer"], []).append(leaf)
    children = [_branch(said, own, depth + 1) for said, own in answers.items()]
    return Branch(answer, leaves[0]["path"][depth]["asks"], children, "", share)
