"""`Policy.act`'s fast path. Its actions are held to the general path's in test_policy.py."""

import sys

import pytest

from reverie import Policy
from reverie.policy.single_step import SingleStep
from tests.released.measure import RELEASED, SHOP_STEPS


@pytest.fixture
def policy():
    return Policy.load(RELEASED / "cccb7b5/shop/policy")


def test_serving_needs_none_of_torchs_private_parts(policy, monkeypatch):
    monkeypatch.setattr("reverie.nets.recording.can_record", None)
    for name in ("tape", "kernels"):
        monkeypatch.setitem(sys.modules, f"reverie.nets.{name}", None)
    row, memory = SHOP_STEPS[0][0], None
    assert SingleStep.suits(policy.agent)
    for _ in range(4):
        expected = policy.decide([row], [memory], [1]).actions
        action, memory = policy.act(row, memory, 1)
        assert [action] == expected


def test_a_trace_that_misses_a_call_is_not_used(policy, monkeypatch):
    monkeypatch.setattr("reverie.nets.trace.in_numpy", lambda *_, **__: lambda: None)
    assert not SingleStep.suits(policy.agent)
    row = SHOP_STEPS[0][0]
    assert [policy.act(row)[0]] == policy.decide([row]).actions


def test_layers_too_wide_for_numpy_are_repeated_in_torch_without_gradients(policy, monkeypatch):
    monkeypatch.setattr("reverie.nets.tiny.TINY", 0)
    row, memory = SHOP_STEPS[0][0], None
    assert SingleStep.suits(policy.agent)
    for _ in range(4):
        expected = policy.decide([row], [memory], [1]).actions
        action, memory = policy.act(row, memory, 1)
        assert [action] == expected
