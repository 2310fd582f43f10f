"""`reverie explain`: what the policy does differently, for whom, and as a small tree."""

from typing import Annotated

import typer

from reverie.reporting.panels import Panels
from reverie.reporting.results import Results
from reverie.reporting.story import Story
from reverie.runtime.errors import ReverieError


def explain(
    rows: Annotated[bool, typer.Option("--rows", help="Also show three real episodes.")] = False,
) -> None:
    """Show what the policy does that the logs did not, where it gains, and its tree."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    story, console = (
        Story(Results.of_workspace()),
        Console(markup=False, highlight=False, emoji=False),
    )
    if not story.reasons:
        raise ReverieError("There is nothing to explain yet. Run `dvc repro` first.")
    console.print(story.headline, *story.answer, *story.capacities.values(), *story.guardrails)
    panels = Panels(story)
    for title, note, (header, *body) in (
        panels.ranking,
        *panels.why,
        *(panels.examples if rows else ()),
    ):
        console.print(f"\n{title}", style="bold")
        console.print(note)
        table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False)
        for row in body:
            table.add_row(*row)
        console.print(table)
