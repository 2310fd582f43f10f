"""`reverie export`: the policy as one ONNX file."""

from pathlib import Path
from typing import Annotated

import typer

from reverie.cli.policies import Folder, load_policy


def export(
    file: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("policy.onnx"),
    policy: Folder = None,
) -> None:
    """Write the policy, memory and BCQ trees included, as one ONNX file."""
    from reverie.serving.export import export_policy

    export_policy(load_policy(policy), file)
    print(f"Wrote {file} ({file.stat().st_size / 1000:,.0f} kB).")
