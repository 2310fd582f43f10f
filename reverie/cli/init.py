"""`reverie init`: a new workspace, ready for `dvc repro`."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from ruamel.yaml import YAML

from reverie.cli import inspect as inspecting
from reverie.cli.inspect import PARAMS
from reverie.runtime.errors import ReverieError
from reverie.runtime.params import read_params
from reverie.runtime.writing import OWN, write_all
from reverie.workspace.git import ask_git, git, keep_out_of_git
from reverie.workspace.links import INPUTS, LINKS, SOURCE
from reverie.workspace.logs_path import bring_within_reach
from reverie.workspace.merging import with_own_lines
from reverie.workspace.pin import PIN
from reverie.workspace.template import LISTS, README, template_files

STAND_IN = ("-c", "user.name=Reverie", "-c", "user.email=reverie@localhost")


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it does not exist.")],
    preset: Annotated[str | None, typer.Option(help="`reverie preset` lists them.")] = None,
    logs: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A file, folder or URL to learn from. It stays there."),
    ] = None,
    env: inspecting.Env = None,
    max_steps: inspecting.MaxSteps = None,
    ends: inspecting.Ends = None,
    settings: inspecting.LogSettings = None,
    vendor: Annotated[
        bool, typer.Option("--vendor", help="Copy the library in, instead of pinning its version.")
    ] = False,
) -> None:
    """Make a workspace: git, DVC, params, a pinned Reverie and a first commit."""
    # These import torch, which `--help` need not.
    from reverie.workspace.params_file import flatten, render
    from reverie.workspace.presets import find_preset

    files = template_files(vendor)
    if os.path.lexists(folder / README):
        del files[README]
    _refuse_to_overwrite(folder, files)
    if logs is None and (env or max_steps or ends or settings):
        raise ReverieError("--env, --max-steps, --ends and --set describe logs. Add --logs FILE.")
    # First, so that a mistake in the logs or the preset leaves nothing behind.
    recipe = read_params(find_preset(preset or ("auto" if logs else "default")))
    changes = inspecting.show_logs(logs, {}, env, max_steps, ends, settings) if logs else {}
    if logs is not None:
        changes |= inspecting.located(logs, folder)
    files[PARAMS] = render(flatten(recipe) | changes).encode()

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").exists():
        if outer := ask_git("rev-parse", "--show-toplevel", folder=folder):
            print(f"The workspace is its own git repository, inside {outer.decode().strip()}.")
        git("-c", "init.defaultBranch=main", "init", "--quiet", folder=folder)
    files |= {
        path: with_own_lines(folder / path, files[path])
        for path in files
        if (folder / path).exists()
    }
    write_all({folder / path: content for path, content in files.items()}, OWN)
    for usual in INPUTS.values():
        (folder / usual).mkdir(exist_ok=True)
    if logs is not None and (file := inspecting.file_of(logs)):
        bring_within_reach(file, folder)
        keep_out_of_git(file, folder)
    _commit(folder, list(files))
    print(f"The workspace is ready. Next: cd {shlex.quote(str(folder))} && dvc repro")


def _refuse_to_overwrite(folder: Path, files: Iterable[Path]) -> None:
    """DVC deletes a stage's outputs before it runs, so those count too."""
    stages = YAML(typ="safe").load(SOURCE / "dvc.yaml")["stages"]
    outputs = [out for stage in stages.values() for out in stage.get("do", stage)["outs"]]
    outputs = [out for out in outputs if isinstance(out, str)]
    owned = [
        "reverie",
        "stages",
        str(LINKS),
        "metrics",
        "dvc.lock",
        *outputs,
    ]
    found = [name for name in owned if (folder / name).exists()]
    found += [
        str(path) for path in files if path.parts[0] not in owned and _is_in_the_way(folder, path)
    ]
    parents = {folder / parent for path in files for parent in path.parents}
    found += [str(path) for path in parents if path.is_file()]
    if found:
        listed = ", ".join(found[:5]) + (", and more" if len(found) > 5 else "")
        is_workspace = (folder / PIN).exists() or "reverie" in found
        remedy = "`reverie refresh` updates it" if is_workspace else "Name another folder"
        raise ReverieError(f"{folder} already holds {listed}. Nothing was changed. {remedy}.")


def _is_in_the_way(folder: Path, path: Path) -> bool:
    """One of the `LISTS` can take more lines, if git holds it as it is and so can undo that."""
    if (folder / path).is_symlink():
        return True
    if not (folder / path).is_file() or path.name not in LISTS or not (folder / ".git").exists():
        return (folder / path).exists()
    return ask_git("status", "--porcelain", "--ignored", "--", path, folder=folder) != b""


def _commit(folder: Path, paths: list[Path]) -> None:
    """These paths alone, whatever else the folder holds or has staged."""
    known = all(ask_git("config", f"user.{key}", folder=folder) for key in ("name", "email"))
    message = "Start a Reverie workspace"
    git("add", "--force", "--", *paths, folder=folder)
    try:
        git(*() if known else STAND_IN, "commit", "-qm", message, "--", *paths, folder=folder)
    except ReverieError as error:
        raise ReverieError(f"The files are in place, but commit them yourself. {error}") from None
    if not known:
        print("Set user.name and user.email with `git config`: `dvc exp run` needs both.")
