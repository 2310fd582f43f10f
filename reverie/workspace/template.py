"""The files of a workspace. They are the repository's own, which a wheel carries in `template/`.

A *vendored* workspace holds the library and the stages. A *pinned* one names their version instead.
"""

import re
import tomllib
from pathlib import Path

from reverie.runtime.errors import ReverieError
from reverie.workspace.links import PACKAGE, SOURCE
from reverie.workspace.pin import PIN, pin

LISTS = (".gitignore", ".dvcignore", ".gitattributes")
VENDORED = ("reverie", "stages", "presets")
PIPELINE, README = Path("dvc.yaml"), Path("README.md")
PINNING = {
    r"cmd: python -m stages\.link": f"cmd: python -m reverie.workspace link\n    deps: [{PIN}]",
    r"python -m stages\.": "python -m reverie.workspace ",
    r"(?m)(^( +)- (stages|reverie)/.*\n)+": rf"\2- {PIN}\n",
}
"""From the repository's dvc.yaml to a pinned workspace's."""


def template_files(vendor: bool = True) -> dict[Path, bytes]:
    """By their paths in a workspace."""
    sources = {Path("reverie"): PACKAGE} | {Path(name): SOURCE / name for name in _entries()}
    files = {
        target / file.relative_to(source): file.read_bytes()
        for target, source in sources.items()
        if vendor or target.parts[0] not in VENDORED
        for file in ([source] if source.is_file() else sorted(source.rglob("*")))
        if file.is_file() and not {"__pycache__", "template"} & {*file.relative_to(source).parts}
    }
    files[README] = Path(__file__).with_name("README.md").read_bytes()
    if not vendor:
        pipeline = files[PIPELINE].decode()
        for pattern, replacement in PINNING.items():
            pipeline = re.sub(pattern, replacement, pipeline)
        files |= {PIPELINE: pipeline.encode(), PIN: pin().encode()}
    return files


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
