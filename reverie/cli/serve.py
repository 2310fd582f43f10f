"""`reverie serve`: the policy behind HTTP."""

from pathlib import Path
from typing import Annotated

import typer

from reverie.cli.policies import Explore, Folder, load_policy
from reverie.runtime.errors import ReverieError
from reverie.runtime.installation import install_command
from reverie.workspace.git import keep_out_of_git


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="It asks no password: keep it private.")] = "127.0.0.1",
    policy: Folder = None,
    explore: Explore = 0.0,
    log: Annotated[
        Path | None,
        typer.Option(help="Add each decision to this .jsonl file, as logs to learn from."),
    ] = None,
    max_bytes: Annotated[int, typer.Option(min=1, help="Of one request.")] = 2**20,
) -> None:
    """Answer POST /decide with an action. /docs describes the rest."""
    try:
        import uvicorn

        from reverie.serving.service import create_app
    except ImportError as error:
        raise ReverieError(f"{error}. Serving needs `{install_command('serve')}`.") from None
    import torch

    torch.set_num_threads(1)  # A second thread costs a small network more than it gives.
    app = create_app(load_policy(policy), explore, log, max_bytes)
    if log:
        keep_out_of_git(log)
    # Left to itself, uvicorn takes its number of workers from WEB_CONCURRENCY, and then exits.
    uvicorn.run(app, host=host, port=port, workers=1, access_log=False)
