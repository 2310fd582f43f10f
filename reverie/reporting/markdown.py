"""The report for a pull request. Whatever came from a file is shown as text, never as markup."""

import re
from collections.abc import Iterator

from reverie.reporting.comparison import Comparison, Table
from reverie.reporting.results import Results

LONGEST, MOST_ROWS, LONGEST_CELL = 65_536, 40, 300
"""GitHub refuses a longer comment."""
CUT = "The rest is on the report's page.\n"


def markdown(comparison: Comparison) -> str:
    """The weightiest blocks come first, so the last ones give way."""
    text = ""
    for block in _blocks(comparison):
        if len(f"{text}{block}\n\n{CUT}".encode()) > LONGEST:
            return text + CUT
        text += f"{block}\n\n"
    return text[:-1]


def _blocks(comparison: Comparison) -> Iterator[str]:
    names, verdicts = [run.name for run in comparison.runs], comparison.verdicts
    params, headlines = comparison.changed_params, comparison.headlines
    if len(verdicts) == 1:
        ((_, verdict),) = verdicts
        yield f"## Reverie: {verdict.word}"
        yield _text(verdict.reason)
        yield from (_text(said) for _, said in comparison.moved)
        yield _table("param", names, params) if params else "No param changed."
        if headlines:
            yield _table("metric (95% interval)", names, headlines)
    else:
        yield f"## Reverie: {len(verdicts)} runs against {_code(names[0])}"
        yield _listed([*((run, each.reason) for run, each in verdicts), *comparison.moved])
        words: Table = {"verdict": [None, *(verdict.word for _, verdict in verdicts)]}
        yield _table("", names, words | params | headlines)
    for corner, table in (("data", comparison.changed_data), ("action", comparison.actions)):
        if table:
            yield _table(corner, names, table)
    for title, said in (
        ("Against the logs", comparison.answers),
        ("Warnings", comparison.warnings),
    ):
        if said:
            yield f"### {title}\n\n{_listed(said)}"


def _listed(sentences: list[tuple[Results, str]]) -> str:
    return "\n".join(f"- {_code(run.name)}: {_text(text)}" for run, text in sentences)


def _table(corner: str, names: list[str], table: Table) -> str:
    rows = [[corner, *map(_code, names)], ["---"] * (len(names) + 1)]
    for key, cells in [*table.items()][:MOST_ROWS]:
        rows.append([_code(_short(key)), *(_text(_short(cell or "")) for cell in cells)])
    rows += [[f"and {len(table) - MOST_ROWS} more"]] * (len(table) > MOST_ROWS)
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows
    )


def _short(text: str) -> str:
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"


def _text(text: str) -> str:
    """Words that could be markup, a link or a mention go in a code span, where none is."""
    words = text.split()
    return " ".join(word if _PLAIN.fullmatch(word) else _code(word) for word in words)


_PLAIN = re.compile(r"\(?(?!www\.)[+-]?(?:[^\W_]|(?<=\w)[-.,'_+](?=[\w+-]))+%?\)?[.,:;?]?", re.I)


def _code(text: str) -> str:
    text = " ".join(text.split())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
