"""Checksums of a policy's files, so that a folder that is incomplete or mixed up never loads."""

import hashlib
import json
from pathlib import Path

from reverie.runtime.errors import ReverieError
from reverie.runtime.formats import Format
from reverie.runtime.writing import last_whole, write

MANIFEST, FORMAT = "manifest.json", Format[dict[str, str]]("manifest")
PARTS = ("memory", "imitator", "learner", "worlds", "advantages", "provenance")
FILES = [f"{part}.{suffix}" for part in PARTS for suffix in ("json", "safetensors")]
REMEDY = "Copy or `dvc pull` the whole folder again."


def write_manifest(folder: Path) -> None:
    text = json.dumps({"version": FORMAT.version, "sha256": checksums(folder)}, indent=2)
    write(folder / MANIFEST, text + "\n")


def policy_files(folder: Path) -> list[str]:
    """Those that another policy may replace. They must make up a whole policy, or be absent."""
    present = [name for name in (*FILES, MANIFEST) if (folder / name).exists()]
    if present and not _is_policy(last_whole(folder)):
        raise ReverieError(
            f"{folder} holds {', '.join(present)}, but no whole policy that this Reverie saved, so "
            "nothing there is replaced. Move that, or name another folder."
        )
    return [*FILES, MANIFEST] if present else []


def verify(folder: Path) -> None:
    """Without a manifest, as earlier releases saved it, only half of a part can be noticed."""
    found = checksums(folder)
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


def _is_policy(folder: Path) -> bool:
    try:
        verify(folder)
    except ReverieError:
        return False
    return all((folder / f"{part}.safetensors").is_file() for part in ("memory", "learner"))


def checksums(folder: Path) -> dict[str, str]:
    present = (folder / name for name in FILES if (folder / name).is_file())
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in present}


def _has_other_half(name: str, found: dict[str, str]) -> bool:
    return any(Path(other).stem == Path(name).stem for other in found)
