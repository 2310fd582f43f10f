"""The report's charts, each as the bytes of a PNG, or None where no run has its data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from textwrap import shorten
from typing import Any

import numpy as np

from reverie.reporting.results import Results
from reverie.reporting.story import Story
from reverie.runtime.figures import figure

WIDTH, DOTS = 9.6, 160
MOST_ACTIONS, MOST_PANELS = 24, 6


def curves(runs: Sequence[Results], table: str, x: str, ys: Sequence[str]) -> bytes | None:
    """A panel for each of `ys`, with the runs overlaid."""
    tables = [run.table(table) for run in runs]
    ys = [y for y in ys if any(row.get(y) for rows in tables for row in rows)]
    if not ys:
        return None
    with _panels(len(ys)) as (image, panels):
        lines = {}
        for y, panel in zip(ys, panels, strict=True):
            for index, rows in enumerate(tables):
                if points := [(float(row[x]), float(row[y])) for row in rows if row.get(y)]:
                    style = _style(index) | {"marker": "." if len(points) < 12 else ""}
                    (lines[index],) = panel.plot(*np.transpose(points), **style)
            panel.set(title=y.replace("td_", "TD ").replace("_", " "), xlabel=x)
            panel.xaxis.get_major_locator().set_params(integer=True, nbins=5)
        panels[0].legend(lines.values(), [_short(runs[index].name) for index in lines])
    return image.getvalue()


def logged_returns(runs: Sequence[Results]) -> bytes | None:
    tables = {
        index: rows for index, run in enumerate(runs) if (rows := run.table("collect/returns"))
    }
    if not tables:
        return None
    with _panels(1, height=2.2) as (image, (panel,)):
        lines = []
        for index, rows in tables.items():
            edges = [*_numbers(rows, "from"), float(rows[-1]["to"])]
            lines.append(panel.stairs(_numbers(rows, "episodes"), edges, **_style(index)))
        panel.set(xlabel="return of a logged episode", ylabel="episodes")
        panel.legend(lines, [_short(runs[index].name) for index in tables])
    return image.getvalue()


def actions(runs: Sequence[Results]) -> bytes | None:
    """Each run's policy, beside the last run's logs."""
    tables = [run.table("evaluate/actions") for run in runs]
    groups = list(dict.fromkeys(row["group"] for row in tables[-1]))[:MOST_PANELS]
    if not groups:
        return None
    with _panels(len(groups)) as (image, panels):
        for group, panel in zip(groups, panels, strict=True):
            shown = [row for row in tables[-1] if row["group"] == group]
            common = sorted(shown, key=lambda row: -float(row["logged"]) - float(row["policy"]))
            shown = [row for row in shown if row in common[:MOST_ACTIONS]]
            labels = [row["action"] for row in shown]
            series = [("logs", "0.8", _numbers(shown, "logged"))]
            for index, rows in enumerate(tables):
                shares = {row["action"]: row["policy"] for row in rows if row["group"] == group}
                if shares.keys() >= set(labels):
                    heights = [float(shares[label]) for label in labels]
                    series.append((_short(runs[index].name), _style(index)["color"], heights))
            places, width = np.arange(len(labels)), 0.8 / len(series)
            bars = [
                panel.bar(places - 0.4 + (n + 0.5) * width, heights, width, color=colour)
                for n, (_, colour, heights) in enumerate(series)
            ]
            slant = {"rotation": 40, "ha": "right"} if len(labels) > 5 else {}
            panel.set_xticks(places, [*map(_short, labels)], **slant)
            panel.set(title=group, ylabel="share of steps")
            if panel is panels[0]:
                panel.margins(y=0.25)
                panel.legend(bars, [name for name, *_ in series], ncols=4, loc="upper center")
    return image.getvalue()


def estimates(runs: Sequence[Results]) -> bytes | None:
    tables = [run.table("evaluate/estimators") for run in runs]
    names = list(dict.fromkeys(row["estimator"] for rows in tables for row in rows))
    if not tables[-1]:
        return None
    with _panels(1, height=1.2 + 0.14 * len(names) * (1 + len(runs))) as (image, (panel,)):
        marks = {}
        for index, rows in enumerate(tables):
            for row in rows:
                place = names.index(row["estimator"]) + 0.6 * ((index + 0.5) / len(runs) - 0.5)
                colour, value = _style(index)["color"], float(row["value"])
                ends = [float(row[end] or value) for end in ("ci_low", "ci_high")]
                panel.plot(ends, [place] * 2, color=colour)
                (marks[_short(runs[index].name)],) = panel.plot(value, place, "o", color=colour)
        estimate = runs[-1].metrics["evaluate"].get("estimate", {})
        for key, label, dashes in (("logged", "logs", ":"), ("true", "in the simulator", "--")):
            if key in estimate:
                marks[label] = panel.axvline(estimate[key], color="0.2", ls=dashes, lw=1)
        panel.set_yticks(range(len(names)), names)
        panel.set(ylim=(len(names) - 0.5, -0.5))
        panel.set_xlabel(f"return{runs[-1].discount.words}, with its 95% interval")
        panel.legend(marks.values(), marks.keys(), loc="upper left", bbox_to_anchor=(1, 1))
    return image.getvalue()


def frontier(story: Story) -> bytes | None:
    """Each try of training's, as the validation episodes had it, beside the logs and the limit."""
    tries, limits = story.reasons.get("frontier"), story.metrics.get("limits", {})
    if not (tries and limits):
        return None
    with _panels(len(limits), width=min(WIDTH, 5.2 * len(limits))) as (image, panels):
        for (name, limit), panel in zip(limits.items(), panels, strict=True):
            points = sorted((each["spent"][name], each["gain"], each["chosen"]) for each in tries)
            spent, gain, chosen = np.transpose(points)
            panel.plot(spent, gain, "o-", color="C0", mfc="white", label="policies tried")
            panel.plot(spent[chosen > 0], gain[chosen > 0], "o", color="C0", ms=9, label="chosen")
            panel.plot(
                story.metrics["outcomes"][name]["logged"], 0, "s", color="0.45", label="before"
            )
            panel.axvline(limit["limit"], color="C3", ls="--", lw=1, label="limit")
            panel.set(xlabel=f"{_short(name)} an episode", ylabel="gain an episode")
        panels[0].legend()
    return image.getvalue()


@contextmanager
def _panels(
    count: int, height: float = 2.7, width: float = WIDTH
) -> Iterator[tuple[BytesIO, list[Any]]]:
    """The image is filled on leaving."""
    columns = min(count, 3)
    image, rows = BytesIO(), -(-count // columns)
    with figure(image, width, rows * height, DOTS) as drawing:
        yield image, [drawing.add_subplot(rows, columns, n + 1) for n in range(count)]


def _style(index: int) -> dict[str, Any]:
    """The run that the others are judged against is grey."""
    return {"color": f"C{index - 1}" if index else "0.45", "ls": "-" if index else "--"}


def _numbers(rows: list[dict[str, str]], column: str) -> list[float]:
    return [float(row[column]) for row in rows]


def _short(text: str) -> str:
    text = shorten(text, 1000)
    return text if len(text) <= 24 else f"{text[:23]}…"
