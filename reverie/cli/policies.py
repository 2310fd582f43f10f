"""What the commands that put a policy to work share: the policy, and new logs in its terms."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reverie.cli.inspect import PARAMS, assign
from reverie.reporting.results import Results
from reverie.runtime.errors import ReverieError
from reverie.runtime.params import read_params
from reverie.workspace.baseline import SHIPPED, USUAL, folder_of
from reverie.workspace.extensions import load_own_algorithms

if TYPE_CHECKING:
    from reverie.policy import Policy
    from reverie.serving.reading import Fresh


def finite(value: float | None) -> float | None:
    """NaN passes an option's bounds, since it is neither below nor above them."""
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"{value} is not a finite number.")
    return value


Folder = Annotated[
    Path | None,
    typer.Option(
        "--policy", help="A saved policy. By default data/policy, unless the live one is to stay."
    ),
]
Explore = Annotated[
    float,
    typer.Option(
        min=0, max=1, callback=finite, help="The share of actions drawn at random, to learn from."
    ),
]


def live_folder() -> Path:
    """The last run's policy, unless there is a baseline that it has not been told to replace."""
    run = Results("workspace", lambda p: Path(p).read_bytes() if Path(p).is_file() else None)
    answer = run.parsed("metrics/evaluate.json").get("replace_baseline")
    baseline = folder_of(run.params.get("evaluate.baseline") or str(USUAL))
    if answer != "yes" and (baseline / "learner.json").exists():
        return baseline
    if answer == "no":
        raise ReverieError(
            f"The last run said to keep the live policy, but {baseline} does not hold it. Name "
            f"its folder with --policy, or give --policy {SHIPPED} to use the new one anyway."
        )
    return SHIPPED


def load_policy(folder: Path | None, seed: int | None = None) -> "Policy":
    from reverie.policy import Policy

    chosen = folder or live_folder()
    if chosen not in (folder, SHIPPED):
        print(f"Using the live policy in {chosen}: no run has said to replace it.", file=sys.stderr)
    load_own_algorithms()
    return Policy.load(chosen, seed)


def read_for(
    policy: "Policy",
    source: str,
    settings: list[str],
    at: str | None = None,
    since: str | None = None,
    deciding: bool = True,
) -> "Fresh":
    """With the settings that the policy's logs were read with, or else the workspace's."""
    from reverie.serving.sources import read_source
    from reverie.timeline.snapshot import Asked

    section: dict[str, Any] = dict(policy.provenance.reading if policy.provenance else {})
    if not section and PARAMS.exists():
        section = read_params(PARAMS).get("logs") or {}
    insisted: dict[str, Any] = {}
    for setting in settings:
        assign(section, setting)
        assign(insisted, setting)
    asked = Asked(at, since=since)
    return read_source(policy, source, section, asked, insisted.get("columns", ()), deciding)
