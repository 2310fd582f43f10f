"""What is left of an amount that events pay off, as of a debt, a fine or an order."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pyarrow as pa

from reverie.dataset.arithmetic import operands, renamed
from reverie.dataset.spec import Made
from reverie.timeline.running import Answers

PAID_OFF, FEWEST = 0.1, 30
"""The share of the finished episodes that must add up to the amount, and of how many amounts."""


def add_balances(
    answers: Answers, features: Mapping[str, Made], terms: Mapping[str, Made]
) -> dict[str, Made]:
    """A feature for each fact that a term of the reward often adds up to by an episode's end."""
    closing, found = np.asarray(answers.rows["closing"]), dict[str, Made]()
    written = [{*operands(made.column)} for made in features.values() if made.how == "formula"]
    sums = [(x, term) for x in features for term in terms if features[x] == terms[term]]
    facts = [x for x, made in features.items() if made.how == "fact" and not made.of_actions]
    for fact, (paid, term) in product(facts, sums):
        kind, name = answers.features[fact].type, f"{fact}_left"
        is_number = pa.types.is_floating(kind) or pa.types.is_integer(kind)
        if not is_number or name in features or name in found or {fact, paid} in written:
            continue
        amount, so_far = (np.asarray(answers.features[x], float) for x in (fact, paid))
        settled = closing & np.isclose(so_far + answers.terms[term], amount, 1e-3, 0)
        often = (
            len(np.unique(amount[settled])) >= FEWEST and settled.sum() >= PAID_OFF * closing.sum()
        )
        if often and features[paid].how == "sum" and (so_far > 0).sum() >= FEWEST:
            found[name] = Made(how="formula", column=renamed("a - b", {"a": fact, "b": paid}))
            answers.features[name] = pa.array(amount - so_far, from_pandas=True)
    return found
