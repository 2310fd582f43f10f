"""`reverie export`: the policy as one ONNX file."""

from pathlib import Path
from typing import Annotated

import typer

from reverie.cli.extensions import load_own_algorithms


def export(
    file: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("policy.onnx"),
    policy: Annotated[Path, typer.Option(help="A saved policy's folder.")] = Path("data/policy"),
) -> None:
    """Write the policy, memory and BCQ trees included, as one ONNX file."""
    from reverie.export.file import export_policy
    from reverie.policy import Policy

    load_own_algorithms()
    export_policy(Policy.load(policy), file)
    print(f"Wrote {file} ({file.stat().st_size / 1000:,.0f} kB).")
