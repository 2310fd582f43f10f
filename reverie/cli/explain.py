"""`reverie explain`: what the policy does differently, for whom, and as a small tree."""

from reverie.report.results import Results
from reverie.report.story import Story
from reverie.runtime.errors import ReverieError


def explain() -> None:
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
    console.print(story.headline, *story.answer)
    for title, note, (header, *rows) in (story.ranking, *story.why, *story.examples):
        console.print(f"\n{title}", style="bold")
        console.print(note)
        table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False)
        for row in rows:
            table.add_row(*row)
        console.print(table)
