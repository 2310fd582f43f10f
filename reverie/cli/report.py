"""`reverie report`: what a change did, for a pull request and as a page."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from reverie.reporting.change import MARGIN, TOLERANCE, Bar
from reverie.reporting.comparison import Comparison
from reverie.reporting.markdown import markdown
from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import check_place, write
from reverie.workspace.git import ask_git, keep_out_of_git
from reverie.workspace.revisions import experiments_on, read_runs

REGRESSION_STATUS = 3


def report(
    revisions: Annotated[
        list[str] | None,
        typer.Argument(
            help="Git revisions or DVC experiments. The first, HEAD by default, is the base. With "
            "no other, the workspace is compared with it.",
            show_default=False,
        ),
    ] = None,
    experiments: Annotated[
        bool, typer.Option("--experiments", help="Add every experiment that started from the base.")
    ] = False,
    tolerance: Annotated[
        float, typer.Option(min=0, help="A change within this share of the gain never counts.")
    ] = TOLERANCE,
    margin: Annotated[
        float,
        typer.Option(
            min=0, max=1, help="`no worse` surely loses less than this share of the gain."
        ),
    ] = MARGIN,
    fail_on_regression: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression",
            help=f"Exit with {REGRESSION_STATUS} unless it is `better` or `no worse`.",
        ),
    ] = False,
    html: Annotated[Path, typer.Option(help="Where to write the page.")] = Path("report.html"),
    no_html: Annotated[bool, typer.Option("--no-html", help="Write no page.")] = False,
    rows: Annotated[
        bool,
        typer.Option("--rows", help="Show three real episodes on the page, which git ignores."),
    ] = False,
) -> None:
    """Say in Markdown whether a change made the policy better, and write a page of charts."""
    names = revisions or ["HEAD"]
    if experiments:
        if not (found := experiments_on(names[0])):
            raise ReverieError(f"No experiment started from {names[0]}. See `dvc exp list -A`.")
        names = list(dict.fromkeys(names + found))
    if not no_html:
        from reverie.reporting.page import PAGE, page

        check_place(html, PAGE)
        if rows and ask_git("ls-files", "--", html.resolve()):
            raise ReverieError(
                f"git tracks {html}, so it may hold no rows. Name another with --html."
            )
    with _blaming_the_results():
        comparison = Comparison(read_runs(names), Bar(tolerance, margin))
        typer.echo(markdown(comparison), nl=False)
        if not no_html:
            if rows:
                keep_out_of_git(html.resolve())
            write(html, page(comparison, rows), PAGE)
            typer.echo(f"\nThe page is {html}.", err=True)
    if fail_on_regression and not all(each.passes for _, each in comparison.verdicts):
        raise typer.Exit(REGRESSION_STATUS)


@contextmanager
def _blaming_the_results() -> Iterator[None]:
    """They are files in git, so a merge or an edit can leave anything in them."""
    try:
        yield
    except ReverieError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ReverieError(
            f"dvc.lock or a file in metrics/ is not as the stages write it ({error!r}). "
            "`dvc repro` writes them again."
        ) from None
