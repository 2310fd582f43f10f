"""A policy that learnt with legal actions never decides without them."""

import json

import pandas as pd
import pytest

from reverie import Policy, ReverieError
from reverie.policy.manifest import write_manifest
from tests.pipeline import Lab

ROW = {"ticket": 1, "plan": "plus", "usage": 0.5}


@pytest.mark.parametrize("legal", [None, [["mail"], None]])
def test_it_refuses_until_every_observation_has_its_legal_actions(legal, limited):
    with pytest.raises(ReverieError, match="learnt with legal actions"):
        limited.decide([ROW, ROW], legal=legal)
    with pytest.raises(ReverieError, match="learnt with legal actions"):
        limited.act(ROW)


def test_the_caller_may_say_that_all_is_legal(limited):
    assert limited.act(ROW, legal="all")[0] == "call"
    assert limited.decide([ROW, ROW], legal="all").actions == ["call", "call"]
    assert limited.decide([ROW, ROW], legal=[["mail"], "all"]).actions == ["mail", "call"]


def test_a_policy_that_learnt_without_them_needs_none(policy):
    assert policy.act(ROW) == policy.act(ROW, legal="all")


def test_an_environments_mask_counts_and_is_stored(tmp_path):
    Policy(Lab.of("test/Masked-v0", 300).agent({}, 1)).save(tmp_path)
    with pytest.raises(ReverieError, match="learnt with legal actions"):
        Policy.load(tmp_path).act([1.0])


def test_a_policy_of_the_first_format_is_known_by_how_its_logs_were_read(limited, tmp_path):
    limited.save(tmp_path)
    learner = json.loads((tmp_path / "learner.json").read_bytes()) | {"version": 1}
    del learner["problem"]["masked"]
    (tmp_path / "learner.json").write_text(json.dumps(learner))
    (tmp_path / "manifest.json").unlink()
    write_manifest(tmp_path)
    assert Policy.load(tmp_path).needs_legal


def test_an_action_called_all_is_not_taken_for_every_action(policy):
    actions = policy.spec.actions.model_copy(update={"labels": ("all", "half", "none")})
    policy.spec = policy.spec.model_copy(update={"actions": actions})
    with pytest.raises(ReverieError, match="also one of the actions"):
        policy.act(ROW, legal="all")
    assert policy.act(ROW, legal=["all"])[0] == "all"


def test_flags_in_pandas_are_read_by_their_labels_and_not_in_order(limited):
    flags = pd.DataFrame({"none": [1, 0, 0], "mail": [0, 1, 0], "call": [0, 0, 1]})
    assert limited.decide([ROW] * 3, legal=flags[::-1]).actions == ["call", "mail", "none"]
    assert limited.act(ROW, legal=flags.iloc[0])[0] == "none"
    with pytest.raises(ReverieError, match="true or false"):
        limited.act(ROW, legal={"call": "no", "mail": "yes"})
