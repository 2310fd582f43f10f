import numpy as np
from numpy.testing import assert_allclose

from reverie.algos.tree import Condition
from reverie.evaluation.distilling import echoes
from reverie.evaluation.small_trees import in_words, sentence
from reverie.memory.encoder import Encoder
from reverie.memory.summaries import NEVER, SummaryMemory
from tests.pipeline import make_episodes


def test_each_entry_is_what_its_name_says():
    seen, taken = np.array([[4.0], [6], [11], [0], [7], [0]]), np.array([1, 0, 0, 0, 1, 0])
    logs = make_episodes(
        [[10, 20, 5], [1]], labels=("wait", "call"), observation=seen, action=taken
    )
    memory = SummaryMemory(Encoder.fit(logs, uses_reward=True))
    states = memory.embed(logs).numpy()
    named = {
        x.name: x.offset + x.scale * states[[0, 1, 2, 4], i] for i, x in enumerate(memory.entries)
    }
    expected = {
        "x0": [4, 6, 11, 7],
        "the change in x0": [0, 2, 5, 0],
        "the mean x0 so far": [4, 5, 7, 7],
        "the number of steps so far": [0, 1, 2, 0],
        "the number of times that wait was chosen": [0, 0, 1, 0],
        "the number of times that call was chosen": [0, 1, 1, 0],
        "the number of steps since wait was chosen": [NEVER, NEVER, 1, NEVER],
        "the number of steps since call was chosen": [NEVER, 1, 2, NEVER],
        "the last reward": [0, 10, 20, 0],
        "the mean reward so far": [0, 10, 15, 0],
    }
    assert named.keys() == expected.keys()
    assert_allclose([*named.values()], [*expected.values()], atol=1e-5)
    feature, *_, since, _, _ = memory.entries

    def phrase(entry, threshold, above, longest=np.inf):
        path = [Condition(entry=0, threshold=threshold, above=above)]
        return sentence(in_words(path, [entry], longest))

    assert phrase(since, 3.5, above=True).endswith("call was chosen is 4 or more")
    assert phrase(since, 501, above=True, longest=8).endswith("is none, as it never was")
    assert phrase(since, 501, above=False, longest=900).endswith("is 501 or less")
    assert phrase(feature._replace(optional=True), 0, False) == "x0 is at most 7 (or missing)"


def test_the_mean_of_a_constant_or_a_clock_is_kept_from_the_tree():
    constant, clock = np.repeat([3.0, 8.0], 4), np.tile(np.arange(4.0), 2)
    seen = np.c_[constant, clock, [5, 1, 7, 2, 9, 3, 3, 6]]
    logs = make_episodes([[1, 2, 3], [3, 2, 1]], observation=seen)
    memory = SummaryMemory(Encoder.fit(logs, uses_reward=False))
    dropped = echoes(memory.embed(logs).numpy(), memory.entries)
    assert [memory.entries[i].name for i in dropped] == ["the mean x0 so far", "the mean x1 so far"]
