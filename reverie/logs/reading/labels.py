"""What a category's levels and a set of actions have in common."""

from collections.abc import Sequence

from reverie.dataset.spec import Label
from reverie.dataset.values import name_key
from reverie.logs.checks.report import Report
from reverie.logs.formats.folders import natural


def label_order(label: Label) -> tuple[bool, float, list[int | str]]:
    """Numbers by size, then names. It does not depend on the order of the rows."""
    return (True, 0, [*natural(label), label]) if isinstance(label, str) else (False, label, [])


def warn_of_lookalikes(name: str, labels: Sequence[Label], report: Report) -> None:
    names = [label for label in labels if isinstance(label, str)]
    if len({name_key(each).rstrip(".") for each in names}) < len(names):
        report.warnings.append(
            f"{name} has values that differ only in case or spacing, and are kept apart. If they "
            "are one thing, spell it one way."
        )
