"""`reverie inspect`: how a file of logs would be read, without running the pipeline."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from reverie.runtime.errors import ReverieError
from reverie.workspace.extensions import find_own_modules, load_own_algorithms
from reverie.workspace.git import ask_git, keep_out_of_git
from reverie.workspace.logs_path import bring_within_reach, path_for

if TYPE_CHECKING:
    from reverie.dataset.spec import Spec
    from reverie.logs.importing import Imported
    from reverie.logs.params import LogsParams

PARAMS = Path("params.yaml")

Env = Annotated[str | None, typer.Option(metavar="ID", help="The simulator, if there is one.")]
MaxSteps = Annotated[int | None, typer.Option(help="The time limit of a logged episode.")]
Ends = Annotated[str | None, typer.Option(help="What an unexplained end is: terminal or timeout.")]
LogSettings = Annotated[
    list[str] | None,
    typer.Option("--set", "-S", metavar="KEY=VALUE", help="Such as logs.columns.reward=profit."),
]


def inspect(
    source: Annotated[
        str, typer.Argument(metavar="LOGS", help="A file, a folder, or a database's URL.")
    ],
    write: Annotated[
        bool, typer.Option("--write", help="Set params.yaml to train on these logs.")
    ] = False,
    env: Env = None,
    max_steps: MaxSteps = None,
    ends: Ends = None,
    settings: LogSettings = None,
) -> None:
    """Show what each column of some logs is taken for, and what they hold."""
    if write and not PARAMS.exists():
        raise ReverieError(
            "There is no params.yaml here to write to. Run `reverie init DIR --logs FILE` instead."
        )
    changes = show_logs(source, _current_section(source), env, max_steps, ends, settings, write)
    if PARAMS.exists() and (file := file_of(source)):
        _keep_private(file)
    if write:
        from reverie.workspace.params_file import update
        from reverie.workspace.presets import auto_unless_tuned

        load_own_algorithms()
        changes |= located(source, Path())
        for line in update(PARAMS, changes | auto_unless_tuned(PARAMS)):
            typer.echo(line)
        if file:
            bring_within_reach(file, Path())
        typer.echo("params.yaml is set to these logs. Train on them with `dvc repro`.")


def file_of(source: str) -> Path | None:
    """None for a database on a server."""
    from reverie.timeline.sources import local_path

    return local_path(source)


def located(source: str, workspace: Path) -> dict[str, Any]:
    """The params that lead a workspace to these logs."""
    from reverie.logs.params import SNAPSHOT, without_password

    if file := file_of(source):
        path = path_for(file, workspace).as_posix()
        return {"logs.path": path, "logs.url": None, "snapshot.run": []}
    url = without_password(source)
    return {"logs.path": SNAPSHOT.as_posix(), "logs.url": url, "snapshot.run": ["on"]}


def show_logs(
    source: str,
    section: dict[str, Any],
    env: str | None,
    max_steps: int | None,
    ends: str | None,
    settings: list[str] | None,
    training: bool = True,
) -> dict[str, Any]:
    """Print how they are read, and return the params that read them so. `section` is `logs`.

    Unless they are for `training`, a warehouse may lack its reward.
    """
    from reverie.logs.params import LogsParams, without_password
    from reverie.runtime.settings import parse
    from reverie.timeline.importing import import_source
    from reverie.timeline.proposal import proposed
    from reverie.timeline.terms import NoReward

    name = without_password(source)
    section = section | {"path": name, "url": None}
    section |= {key: x for key, x in (("max_steps", max_steps), ("ends", ends)) if x is not None}
    for setting in settings or ():
        assign(section, setting)
    params: LogsParams = parse(LogsParams, section, "logs")
    if (guess := proposed(source, params)) is not None:
        _show_proposal(name, params := guess)
    try:
        imported = import_source(source, params, _simulator(env) if env else None)
    except NoReward as error:
        if training:
            raise
        typer.echo(str(error))
        return {}

    episodes = imported.episodes
    typer.echo(
        f"{name}: {len(episodes):,} episodes, {episodes.transitions:,} steps, "
        f"mean return {episodes.returns().mean():.6g}"
    )
    for line in imported.lines():
        typer.echo(f"  {line}")
    for warning in imported.warnings:
        typer.echo(f"Warning: {warning}", err=True)
    settled = _settled(params, imported)
    if imported.params and not file_of(source):  # A server's tables grow, and a file's stay.
        settled["logs.until"] = imported.params.until
    return {"collect.source": "logs", "env.id": env, **settled}


def _show_proposal(name: str, params: "LogsParams") -> None:
    typer.echo(f"{name} holds several tables. Their roles are a guess: check it.")
    for table, role in params.tables.items():
        entry = json.dumps(role.model_dump(mode="json", exclude_defaults=True), ensure_ascii=False)
        typer.echo(f"  logs.tables.{table}={entry}")
    for name, column in params.columns.model_dump(exclude_none=True).items():
        typer.echo(
            f"  logs.columns.{name}={column if isinstance(column, str) else ', '.join(column)}"
        )


def _current_section(source: str) -> dict[str, Any]:
    """The `logs` settings in params.yaml, unless they were made for other logs."""
    params = _yaml(PARAMS.read_bytes(), str(PARAMS)) if PARAMS.exists() else None
    section = params.get("logs") if isinstance(params, dict) else None
    if not isinstance(section, dict):
        return {}
    current = Path(str(section.get("path"))).expanduser().resolve()
    in_use = (params.get("collect") or {}).get("source") == "logs" if params else False
    if file := file_of(source):
        return {} if in_use and not file.resolve().is_relative_to(current) else section
    same = located(source, Path())["logs.url"] == section.get("url")
    return section if same or not in_use else {}


def assign(section: dict[str, Any], setting: str) -> None:
    key, equals, text = setting.partition("=")
    if not equals:
        raise ReverieError(f"--set {setting} needs a value, as in logs.columns.reward=profit.")
    name, _, column = key.removeprefix("logs.").partition(".")
    # As YAML, a bare comma is an error and nothing at all is null.
    value = (
        text if text in ("", ",") or text.startswith(("%", "*")) else _yaml(text, f"--set {key}")
    )
    if column and name == "tables":
        table, _, role = column.partition(".")
        tables = dict(section.get(name) or {})
        tables[table] = {**(tables.get(table) or {}), role: value} if role else value
        section[name] = tables
    elif column and name in ("columns", "features"):
        section[name] = {**(section.get(name) or {}), column: value}
    else:
        section[key.removeprefix("logs.")] = value


def _yaml(text: str | bytes, source: str) -> Any:
    try:
        return YAML(typ="safe").load(text)
    except YAMLError as error:
        raise ReverieError(f"{source} is not valid YAML: {error}") from None


def _simulator(env: str) -> "Spec":
    from reverie.envs.simulator import EnvParams, Simulator

    find_own_modules()
    return Simulator(EnvParams(id=env)).spec


def _settled(params: "LogsParams", imported: "Imported") -> dict[str, Any]:
    """Every `logs` key, so that none is left over from other logs.

    Guessed features are not written down, since to list a feature is to vouch for it.
    """
    values, found = params.model_dump(mode="json"), dict(imported.report.columns)
    values["tables"] = params.model_dump(mode="json", exclude_defaults=True).get("tables", {})
    if imported.observation_guessed:
        found.pop("observation", None)
    for role, given in values.pop("columns").items():
        values[f"columns.{role}"] = found.get(role) if given is None else given
    return {f"logs.{key}": value for key, value in values.items()}


def _keep_private(file: Path) -> None:
    keep_out_of_git(file)
    tracked = ask_git("ls-files", "--", file.absolute()) or b""
    if not all(line.endswith(b".gitignore") for line in tracked.splitlines()):
        typer.echo(f"Warning: git already holds {file}, for all who can clone this.", err=True)
