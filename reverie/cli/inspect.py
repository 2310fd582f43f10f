"""`reverie inspect`: how a file of logs would be read, without running the pipeline."""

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
    file: Annotated[Path, typer.Argument(help="A file or folder of logs.", readable=False)],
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
    changes = show_logs(file, _current_section(file), env, max_steps, ends, settings)
    if PARAMS.exists():
        _keep_private(file)
    if write:
        from reverie.workspace.params_file import update
        from reverie.workspace.presets import auto_unless_tuned

        load_own_algorithms()
        changes["logs.path"] = path_for(file, Path()).as_posix()
        for line in update(PARAMS, changes | auto_unless_tuned(PARAMS)):
            typer.echo(line)
        bring_within_reach(file, Path())
        typer.echo("params.yaml is set to these logs. Train on them with `dvc repro`.")


def show_logs(
    file: Path,
    section: dict[str, Any],
    env: str | None,
    max_steps: int | None,
    ends: str | None,
    settings: list[str] | None,
) -> dict[str, Any]:
    """Print how they are read, and return the params that read them so. `section` is `logs`."""
    from reverie.logs.importing import import_logs
    from reverie.logs.params import LogsParams
    from reverie.runtime.settings import parse

    section = section | {"path": str(file)}
    section |= {key: x for key, x in (("max_steps", max_steps), ("ends", ends)) if x is not None}
    for setting in settings or ():
        assign(section, setting)
    params: LogsParams = parse(LogsParams, section, "logs")
    imported = import_logs(params, _simulator(env) if env else None)

    episodes = imported.episodes
    typer.echo(
        f"{file}: {len(episodes):,} episodes, {episodes.transitions:,} steps, "
        f"mean return {episodes.returns().mean():.6g}"
    )
    for line in imported.lines():
        typer.echo(f"  {line}")
    for warning in imported.warnings:
        typer.echo(f"Warning: {warning}", err=True)
    return {"collect.source": "logs", "env.id": env, **_settled(params, imported)}


def _current_section(file: Path) -> dict[str, Any]:
    """The `logs` settings in params.yaml, unless they were made for other logs."""
    params = _yaml(PARAMS.read_bytes(), str(PARAMS)) if PARAMS.exists() else None
    section = params.get("logs") if isinstance(params, dict) else None
    if not isinstance(section, dict):
        return {}
    current = Path(str(section.get("path"))).expanduser().resolve()
    in_use = (params.get("collect") or {}).get("source") == "logs" if params else False
    return {} if in_use and not file.resolve().is_relative_to(current) else section


def assign(section: dict[str, Any], setting: str) -> None:
    key, equals, text = setting.partition("=")
    if not equals:
        raise ReverieError(f"--set {setting} needs a value, as in logs.columns.reward=profit.")
    name, _, column = key.removeprefix("logs.").partition(".")
    # As YAML, a bare comma is an error and nothing at all is null.
    value = (
        text if text in ("", ",") or text.startswith(("%", "*")) else _yaml(text, f"--set {key}")
    )
    if column and name == "columns":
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
