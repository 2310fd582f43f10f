"""Which files of a folder are logs, and in what order."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow.parquet as pq

from reverie.runtime.errors import ReverieError

FOREIGN = {
    "an SPSS file": "sav zsav por",
    "a SAS file": "sas7bdat xpt",
    "an R file": "rds rda rdata",
    "a kind of workbook other than .xlsx": "xlsb ods numbers",
    "an Avro file": "avro",
    "an ORC file": "orc",
    "a TFRecord file": r"tfrecords?(-\d+-of-\d+)?",
    "an archive other than a zip": "tar tgz 7z rar",
    "compressed with Snappy or Brotli": "snappy br",
}
"""What may hold steps and cannot be read, with its suffixes. To skip one could lose rows."""
SUFFIX = (
    r"\.(csv|[tp]sv|tab|txt|dat|vw|(nd|ds)?jsonl?|parquet|pq|arrows?|ipc|feather|npz|h5|hdf5?|zip"
    rf"|dta|pkl|pickle|xls[xm]?|{'|'.join(' '.join(FOREIGN.values()).split())})"
)
COMPRESSED = r"(\.(gz|xz|bz2|zstd?|lz4))?$"
SHARD = r"^(part-[^.]*|(data)?[\d_]+_(part_)?\d+(_copy_\d+)?)"  # Spark, Hive, Redshift, Snowflake
ROTATED = r"\.\d[\d_-]*"
LOG_NAME = re.compile(f"({SUFFIX}({ROTATED})?|{SHARD}){COMPRESSED}")
PAPERWORK = re.compile(
    r"(^|/)((readme|licen[cs]e|notice|changelog|notes|(\w+_)?metadata)(\.\w+)?$"
    r"|(dataset_info|dataset_dict|state)\.json$"  # Hugging Face
    r"|meta/(episodes|(sub)?tasks|info|stats|modality)\w*(\.\w+$|/|$))"  # LeRobot
)
HIDDEN = re.compile(r"(^|/)(\.|~\$|_[^/=]*(/|$))")
"""By Spark's rule _SUCCESS is hidden, and the partition _day=3 is not."""
VERSIONED = {
    "a Delta table": r"_delta_log/",
    "an Iceberg table": r"metadata/[^/]*\.metadata\.json",
    "a Hudi table": r"\.hoodie/",
}
"""Tables that keep files whose rows were replaced or deleted, and the records that say which."""
HEADER_BYTES = 2**16
EXPORT = "Export its rows to Parquet, or give them to read_logs as a DataFrame."


def log_files(folder: Path) -> list[Path]:
    """In natural order: shard 2 comes before shard 10. Links are followed, to each file once."""
    real = folder.resolve()
    for above in real.parents:
        if (above / "_delta_log").is_dir():
            live = (file for file in _delta_files(above) if file.is_relative_to(real))
            return [folder / file.relative_to(real) for file in live]
        refuse_versioned(above, _records(above))
    files = list(_walk(folder, {real}))
    _refuse_passed_over(files)
    return files


def is_log(relative: str) -> bool:
    relative = relative.lower()
    aside = HIDDEN.search(relative) or PAPERWORK.search(relative)
    return not aside and bool(LOG_NAME.search(relative.rpartition("/")[2]))


def natural(text: str) -> list[int | str]:
    """A sort key under which runs of digits compare as numbers."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]


def refuse_foreign(name: str) -> None:
    for kind, suffixes in FOREIGN.items():
        if re.search(rf"\.({'|'.join(suffixes.split())}){COMPRESSED}", name.lower()):
            raise ReverieError(
                f"{name} is {kind}, which Reverie does not read. Save its steps as CSV or Parquet, "
                "or give them to read_logs as a DataFrame. If it is no log, move it away."
            )


def refuse_versioned(place: Path, names: list[str]) -> None:
    for kind, record in VERSIONED.items():
        if any(re.search(f"(^|/){record}", name) for name in names):
            raise ReverieError(
                f"{place} holds {kind}, and not all of its files are current. {EXPORT}"
            )


def refuse_copies(names: Iterable[str]) -> None:
    """Such as logs.csv beside logs.parquet, which would count every step twice."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(f"({SUFFIX}({ROTATED})?)?{COMPRESSED}", "", name, flags=re.IGNORECASE)
        if (first := stems.setdefault(stem.replace(".zip/", "/"), name)) != name:
            raise ReverieError(
                f"{first} and {name} may be copies of one log. Point logs.path at one of them. If "
                "they hold different steps, give them names that differ before the dot."
            )


def _refuse_passed_over(logs: list[Path]) -> None:
    """Such as _feb.csv or feb.log, if it has the header of a log beside it."""
    for folder, log in {log.parent: log for log in logs}.items():
        for file in folder.glob("[!.]*"):
            tabular = file.suffix == ".log" or LOG_NAME.search(file.name.lower())
            skipped = tabular and not is_log(file.name) and file.is_file() and not file.is_symlink()
            if skipped and (header := _header(file)) and header == _header(log):
                raise ReverieError(
                    f"{file} has the columns of {log.name}, but a name that is not read. Rename "
                    "it like the other logs or, if it is none, move it away."
                )


def _header(file: Path) -> list[bytes]:
    """The keys of the first line if it is JSON, or else its words."""
    with file.open("rb") as stream:
        line = stream.readline(HEADER_BYTES)
    return re.findall(rb'"([^"]+)"\s*:', line) or re.findall(rb"\w+", line)


def _records(folder: Path) -> list[str]:
    found = (*folder.glob("metadata/*.metadata.json*"), *folder.glob(".hoodie/hoodie.properties"))
    return [file.relative_to(folder).as_posix() for file in found]


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    refuse_versioned(folder, _records(folder))
    if (folder / "_delta_log").is_dir():
        yield from _delta_files(folder)
        return
    entries = [entry for entry in folder.iterdir() if not HIDDEN.match(entry.name)]
    entries.sort(key=lambda entry: natural(entry.name + "/" * entry.is_dir()))
    beside = {x.resolve() for x in entries if not x.is_symlink() and (x.is_dir() or is_log(x.name))}
    for entry in entries:
        real, log = entry.resolve(), is_log(entry.name) and not PAPERWORK.search(entry.as_posix())
        if not entry.exists() and (log or not entry.suffix):
            raise ReverieError(f"{entry} is a link to nothing. Restore its target, or remove it.")
        # A link such as latest.csv must not move the file that it names in the order.
        if real in seen or (entry.is_symlink() and real in beside):
            continue
        if entry.is_dir() or log:
            seen.add(real)
            yield from _walk(entry, seen) if entry.is_dir() else [entry]


def _delta_files(table: Path) -> list[Path]:
    """Those that the table's log has added and not removed, oldest first."""
    live: dict[str, dict[str, Any]] = {}
    settings: dict[str, str] = {}
    for action in _delta_actions(table):
        if added := action.get("add"):
            live[added["path"]] = added
        elif removed := action.get("remove"):
            live.pop(removed["path"], None)
        elif described := action.get("metaData"):
            settings = dict(described.get("configuration") or {})
    unread = {
        "deletion vectors": any(added.get("deletionVector") for added in live.values()),
        "column mapping": settings.get("delta.columnMapping.mode", "none") != "none",
        "files outside its folder": any(re.match(r"\w+:|/|.*\.\./", name) for name in live),
        "partitions that its folders do not name": any(
            added.get("partitionValues") and "=" not in name for name, added in live.items()
        ),
    }
    if feature := next(filter(unread.get, unread), None):
        raise ReverieError(
            f"{table} is a Delta table with {feature}, which Reverie does not read. {EXPORT}"
        )
    oldest_first = sorted(live, key=lambda name: live[name].get("modificationTime", 0))
    return [table / unquote(name) for name in oldest_first]


def _delta_actions(table: Path) -> Iterator[dict[str, Any]]:
    """The last checkpoint, and each commit after it with its removals first."""
    log = table / "_delta_log"
    commits = {int(file.stem): file for file in log.glob("*.json") if file.stem.isdigit()}
    checkpoint = max(log.glob("*.checkpoint.parquet"), default=None)
    first = int(checkpoint.name.partition(".")[0]) + 1 if checkpoint else 0
    versions = range(first, max(commits, default=0) + 1)
    if (log / "_sidecars").exists() or any(version not in commits for version in versions):
        raise ReverieError(f"{table} is a Delta table whose log Reverie cannot follow. {EXPORT}")
    if checkpoint:
        yield from pq.read_table(checkpoint, columns=["add", "metaData"]).to_pylist()
    for version in versions:
        actions = map(json.loads, filter(None, commits[version].read_bytes().splitlines()))
        yield from sorted(actions, key=lambda action: "remove" not in action)
