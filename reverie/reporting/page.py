"""The report as one HTML page, with its pictures inside it and no script."""

from base64 import b64encode
from dataclasses import dataclass
from html import escape
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from reverie.reporting import charts
from reverie.reporting.change import Bar
from reverie.reporting.comparison import Comparison
from reverie.reporting.panels import Panels
from reverie.reporting.pictures import Pictures
from reverie.reporting.results import OPTIONAL_STAGES, Results, dotted
from reverie.reporting.story import RECOMMENDATIONS, Story
from reverie.runtime.drawing import percent
from reverie.runtime.writing import Kind, write

LEARNING = (
    *("validation_return", "td_loss", "td_error"),
    *("mean_value", "discounted_advantage", "agreement"),
)


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(1000).lstrip()
    return opening.startswith(b"<!doctype html>") and b"<title>Reverie report</title>" in opening


PAGE = Kind("a page that Reverie wrote", _is_page)


@dataclass(frozen=True, repr=False)
class Report:
    """The page for a manager. A notebook shows it."""

    results: Results

    @property
    def html(self) -> str:
        return page(Comparison([self.results], Bar()))

    def save(self, path: str | Path) -> None:
        """It replaces no file but another such page."""
        write(Path(path), self.html, PAGE)

    def __repr__(self) -> str:
        story = Story(self.results)
        word, reason = story.recommendation
        return " ".join([RECOMMENDATIONS[word], reason, *story.answer])

    def _repr_html_(self) -> str:
        """In a frame of its own, so that its styles leave the notebook's alone."""
        size = "width:100%;height:44rem;border:0"
        return f'<iframe sandbox style="{size}" srcdoc="{escape(self.html)}"></iframe>'


def page(comparison: Comparison, rows: bool = False) -> str:
    """Only with `rows` does it hold any of the logs."""
    runs, latest = comparison.runs, comparison.runs[-1]
    story = Story(latest)
    heads = ("observation", "reward", "termination")
    pictures = {
        "returns": charts.logged_returns(runs),
        "losses": charts.curves(runs, "world_model/losses", "update", heads),
        "trajectories": latest.read("metrics/world_model/trajectories.png"),
        "imagined": latest.read("metrics/world_model/imagined.png"),
        "features": latest.read("metrics/world_model/features.png"),
        "learning": charts.curves(runs, "train/curves", "epoch", LEARNING),
        "actions": charts.actions(runs),
        "estimates": charts.estimates(runs),
        "frontier": charts.frontier(story),
    }
    for stage in OPTIONAL_STAGES:
        online = [run for run in runs if run.metrics[stage]]
        pictures[stage] = charts.curves(online, f"{stage}/curves", "step", ("score", "recent_mean"))
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"dotted": dotted, "percent": percent}
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    return template.render(
        comparison=comparison,
        latest=latest,
        story=story,
        tables=Panels(story),
        drawn=Pictures(story),
        recommendations=RECOMMENDATIONS,
        examples=[*Panels(story).examples] if rows else [],
        pictures={name: png and b64encode(png).decode() for name, png in pictures.items()},
    )
