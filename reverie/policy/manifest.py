"""Checksums of a policy's files, so that a folder that is incomplete or mixed up never loads."""

import hashlib
import json
from pathlib import Path

from reverie.runtime.errors import ReverieError, needing_room
from reverie.runtime.formats import Format

MANIFEST, FORMAT = "manifest.json", Format[dict[str, str]]("manifest")
PARTS = ("memory", "imitator", "learner", "worlds", "provenance")
FILES = [f"{part}.{suffix}" for part in PARTS for suffix in ("json", "safetensors")]
REMEDY = "Copy or `dvc pull` the whole folder again."


def write_manifest(folder: Path) -> None:
    text = json.dumps({"version": FORMAT.version, "sha256": _checksums(folder)}, indent=2)
    with needing_room(folder):
        (folder / MANIFEST).write_text(text + "\n", encoding="utf-8", newline="\n")


def verify(folder: Path) -> None:
    """Without a manifest, as earlier releases saved it, only half of a part can be noticed."""
    found = _checksums(folder)
    listed = {name: found.get(name, "") for name in FILES if _has_other_half(name, found)}
    if (folder / MANIFEST).exists():
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            listed, version = dict(manifest["sha256"]), manifest["version"]
        except (ValueError, KeyError, TypeError):
            raise ReverieError(f"{folder / MANIFEST} is damaged. {REMEDY}") from None
        listed = FORMAT.migrate(listed, version, folder)
    for name in listed | found:
        if name not in found:
            raise ReverieError(f"The policy in {folder} lacks {name}. {REMEDY}")
        if found[name] != listed.get(name):
            raise ReverieError(
                f"{folder / name} is not what this policy was saved with: it is damaged, or from "
                f"another run. {REMEDY}"
            )


def _checksums(folder: Path) -> dict[str, str]:
    present = (folder / name for name in FILES if (folder / name).is_file())
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in present}


def _has_other_half(name: str, found: dict[str, str]) -> bool:
    return any(Path(other).stem == Path(name).stem for other in found)
