"""What the commands that put a policy to work share: the policy, and new logs in its terms."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reverie.cli.inspect import PARAMS, assign
from reverie.runtime.params import read_params
from reverie.workspace.extensions import load_own_algorithms

if TYPE_CHECKING:
    from reverie.policy import Policy
    from reverie.serving.reading import Fresh

SHIPPED = Path("data/policy")

Folder = Annotated[Path, typer.Option("--policy", help="A saved policy's folder.")]
Explore = Annotated[
    float, typer.Option(min=0, max=1, help="The share of actions drawn at random, to learn from.")
]


def load_policy(folder: Path, seed: int | None = None) -> "Policy":
    from reverie.policy import Policy

    load_own_algorithms()
    return Policy.load(folder, seed)


def read_for(policy: "Policy", path: Path, settings: list[str]) -> "Fresh":
    """With the settings that the policy's logs were read with, or else the workspace's."""
    from reverie.logs.formats.files import find_sources
    from reverie.serving.reading import read_fresh

    known = policy.provenance
    section: dict[str, Any] = dict(known.reading if known else {})
    if not section and PARAMS.exists():
        section = read_params(PARAMS).get("logs") or {}
    for setting in settings:
        assign(section, setting)
    section["path"], one_step = str(path), known is not None and known.one_step
    return read_fresh(find_sources(path), section, policy.spec, one_step)
