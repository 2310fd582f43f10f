"""A policy that is damaged, or is called wrongly, says so."""

import copy
import multiprocessing
import pickle
import shutil

import numpy as np
import pytest

from reverie import Policy, ReverieError
from tests.released.measure import RELEASED

ROW = {"ticket": 1, "plan": "plus", "usage": None}
OTHER = RELEASED / "cccb7b5/shop/policy"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "imitator.json").unlink(), "lacks imitator.json"),
        (lambda folder: [f.unlink() for f in folder.glob("imitator.*")], "lacks imitator.json"),
        (lambda folder: shutil.copy(OTHER / "learner.safetensors", folder), "from another run"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "manifest.json is damaged"),
    ],
)
def test_a_folder_that_is_not_as_it_was_saved_does_not_load(damage, message, saved, tmp_path):
    damage(shutil.copytree(saved, tmp_path / "policy"))
    with pytest.raises(ReverieError, match=message):
        Policy.load(tmp_path / "policy")


def test_without_a_manifest_it_loads_unless_half_of_a_part_is_gone(policy, saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "policy", ignore=shutil.ignore_patterns("manifest*"))
    assert Policy.load(folder).act(ROW) == policy.act(ROW)
    (folder / "imitator.json").unlink()
    with pytest.raises(ReverieError, match=r"lacks imitator\.json"):
        Policy.load(folder)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_memory_may_hold_a_missing_feature_but_no_other_nan(bad, policy):
    packed = policy.act(ROW)[1].to_bytes()
    assert np.isnan(np.frombuffer(packed[16:], "f4")).any()
    policy.act(ROW, packed, 1)
    with pytest.raises(ReverieError, match="memory holds NaN"):
        policy.act(ROW, packed[:-4] + np.float32(bad).tobytes(), 1)


@pytest.mark.parametrize(
    "observation", [None, object(), "abc", b"abc", {1, 2, 3}, 3.5, [[], {}, 1], ROW | {"plan": {1}}]
)
def test_an_observation_of_the_wrong_type_is_named(observation, policy):
    for call in (policy.act, lambda each: policy.decide([each])):
        with pytest.raises(ReverieError, match=r"observation|feature"):
            call(observation)


def test_labels_in_one_text_are_named_as_the_cause(policy):
    with pytest.raises(ReverieError, match=r"legal is the one text 'mail\|call'"):
        policy.act(ROW, legal="mail|call")


def explored(policy):
    return policy.decide([ROW] * 60, explore=1).actions


@pytest.mark.filterwarnings("ignore:.*fork")
def test_copies_and_forks_explore_independently_unless_seeded(policy, saved):
    copies = [policy, copy.deepcopy(policy), pickle.loads(pickle.dumps(policy))]
    assert len({tuple(explored(each)) for each in copies}) == 3
    context = multiprocessing.get_context("fork")
    draws = context.SimpleQueue()
    for _ in range(2):
        child = context.Process(target=lambda: draws.put(policy.rng.random()))
        child.start()
        child.join()
    assert draws.get() != draws.get()
    assert explored(Policy.load(saved, seed=1)) == explored(Policy.load(saved, seed=1))
