"""The report for a pull request. Whatever came from a file is shown as text, never as markup."""

import re
from collections.abc import Iterator

from reverie.report.comparison import Comparison, Table


def markdown(comparison: Comparison) -> str:
    return "\n\n".join(_blocks(comparison)) + "\n"


def _blocks(comparison: Comparison) -> Iterator[str]:
    names, verdicts = [run.name for run in comparison.runs], comparison.verdicts
    params, headlines = comparison.changed_params, comparison.headlines
    if len(verdicts) == 1:
        ((_, verdict),) = verdicts
        yield f"## Reverie: {verdict.word}"
        yield _text(verdict.reason)
        yield _table("param", names, params) if params else "No param changed."
        if headlines:
            yield _table("metric (95% interval)", names, headlines)
    else:
        yield f"## Reverie: {len(verdicts)} runs against {_code(names[0])}"
        words: Table = {"verdict": [None, *(verdict.word for _, verdict in verdicts)]}
        yield _table("", names, words | params | headlines)
        yield "\n".join(f"- {_code(run.name)}: {_text(each.reason)}" for run, each in verdicts)
    if answers := comparison.answers:
        yield "### Against the logs"
        yield "\n".join(f"- {_code(run.name)}: {_text(text)}" for run, text in answers)
    if warnings := comparison.warnings:
        yield "### Warnings"
        yield "\n".join(f"- {_code(run.name)}: {_text(text)}" for run, text in warnings)


def _table(corner: str, names: list[str], table: Table) -> str:
    rows = [[corner, *map(_code, names)], ["---"] * (len(names) + 1)]
    rows += [[_code(key), *(_text(cell or "") for cell in cells)] for key, cells in table.items()]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows
    )


def _text(text: str) -> str:
    """Words that could be markup, a link or a mention go in a code span, where none is."""
    words = text.split()
    return " ".join(word if _PLAIN.fullmatch(word) else _code(word) for word in words)


_PLAIN = re.compile(r"\(?(?!www\.)[+-]?(?:[^\W_]|(?<=\w)[-.,'_+](?=[\w+-]))+%?\)?[.,:;?]?", re.I)


def _code(text: str) -> str:
    text = " ".join(text.split())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
