"""What is left of an amount that events pay off, as of a debt, a fine or an order."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pyarrow as pa

from reverie.dataset.arithmetic import renamed
from reverie.dataset.spec import Made
from reverie.logs.names import fits
from reverie.timeline.engine import NUMBERS
from reverie.timeline.leaks import is_among
from reverie.timeline.running import Answers

LEFT = "_left"
PAID_OFF, FEWEST = 0.1, 30
"""The share of the finished episodes that must add up to the amount, and of how many amounts."""


def add_balances(
    answers: Answers, features: Mapping[str, Made], terms: Mapping[str, Made]
) -> dict[str, Made]:
    """A feature for each fact that a term of the reward often adds up to by an episode's end."""
    params, tables = answers.spine.params, answers.spine.tables
    closing, found = np.asarray(answers.rows["closing"]), dict[str, Made]()
    formulas = (name for name, made in features.items() if made.how == "formula")
    written = [np.asarray(answers.features[name], float) for name in formulas]
    sums = [(x, term) for x in features for term in terms if features[x] == terms[term]]
    facts = [
        name
        for name, made in features.items()
        if made.how == "fact" and tables[made.table].kinds[made.column] in NUMBERS
        if not (made.of_actions or is_among(params.categorical, tables[made.table], made.column))
    ]
    for fact, (paid, term) in product(facts, sums):
        name = fact + LEFT
        if features[paid].how != "sum" or name in (*features, *found) or fits(params.ignore, name):
            continue
        amount, so_far = (np.asarray(answers.features[x], float) for x in (fact, paid))
        settled = closing & np.isclose(so_far + answers.terms[term], amount, 1e-3, 0)
        seen = min(len(np.unique(amount[settled])), (so_far > 0).sum())
        often = seen >= FEWEST and settled.sum() >= PAID_OFF * closing.sum()
        if often and not any(np.allclose(x, amount - so_far, equal_nan=True) for x in written):
            found[name] = Made(how="formula", column=renamed("a - b", {"a": fact, "b": paid}))
            answers.features[name] = pa.array(amount - so_far, from_pandas=True)
    return found
