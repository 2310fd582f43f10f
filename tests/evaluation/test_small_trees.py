import numpy as np

from reverie.evaluation.small_trees import Grower, in_words, sentence, with_counts
from reverie.memory.summaries import Entry


def branches(wanted, leaves):
    rng = np.random.default_rng(0)
    states = np.c_[rng.poisson(2, 4000), rng.uniform(0, 1, 4000)]
    entries = with_counts([Entry("visits", "visits"), Entry("risk", "risk")], states)
    root = Grower(states, 1.0 * wanted(*states.T)[:, None], np.ones(4000), entries, 0.02)
    return [in_words(leaf.path, entries) for leaf in root.grow(leaves).leaves()]


def test_counts_are_whole_and_thresholds_round():
    found = branches(lambda visits, risk: (visits < 2) & (risk > 0.30105), leaves=3)
    assert [*map(sentence, found)] == [
        "visits is 1 or less and risk is at most 0.3",
        "visits is 1 or less and risk is over 0.3",
        "visits is 2 or more",
    ]


def test_a_branch_asks_about_a_column_once():
    found = branches(lambda visits, risk: np.sin(9 * risk) + np.sin(2 * visits), leaves=10)
    asked = [[step["asks"] for step in branch] for branch in found]
    assert len(found) > 4 and all(len(set(each)) == len(each) for each in asked)
    assert any(" to " in sentence(branch) for branch in found)
