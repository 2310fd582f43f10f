"""The files of a workspace. They are the repository's own, which a wheel carries in `template/`."""

import tomllib
from pathlib import Path

from reverie.runtime.errors import ReverieError

PACKAGE = Path(__file__).parent.parent
SOURCE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parent
LISTS = (".gitignore", ".dvcignore", ".gitattributes")


def template_files() -> dict[Path, Path]:
    """Each file's path in a workspace, and where to copy it from."""
    sources = {Path("reverie"): PACKAGE} | {Path(name): SOURCE / name for name in _entries()}
    return {
        target / file.relative_to(source): file
        for target, source in sources.items()
        for file in ([source] if source.is_file() else sorted(source.rglob("*")))
        if file.is_file() and not {"__pycache__", "template"} & {*file.relative_to(source).parts}
    }


def add_lines(path: Path, source: Path) -> None:
    """To one of the `LISTS`. The user's own lines come last, where they take precedence."""
    own = path.read_bytes()
    if new := [line for line in source.read_bytes().splitlines() if line not in own.splitlines()]:
        path.write_bytes(b"\n".join([*new, own]))


def _entries() -> list[str]:
    if PACKAGE.parent != SOURCE:
        return [each.name for each in SOURCE.iterdir()]
    try:
        project = tomllib.loads((SOURCE / "pyproject.toml").read_text(encoding="utf-8"))
        return list(project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"])
    except (FileNotFoundError, KeyError):
        raise ReverieError(
            "This is a workspace's own copy of Reverie. Use the installed `reverie` command."
        ) from None
