import numpy as np
import pytest
import torch

from reverie import ReverieError
from reverie.dataset.conditions import Condition
from reverie.dataset.spec import DiscreteActions, Feature, Spec

SPEC = Spec(
    features=(
        Feature(name="open balance", path=("open balance",)),
        Feature(name="plan", path=("plan",), kind="categorical", levels=("free", "in or out")),
        Feature(name="opted_in", path=("opted_in",), kind="boolean"),
        Feature(name="meter", path=("meter",), offset=1e9),
    ),
    actions=DiscreteActions(labels=(0, 1)),
)
ROWS = np.array([[0.1, 0, 0, 1], [50, 1, 1, 2], [80, 2, 1, 3]], np.float32)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("open balance < 50", [1, 0, 0]),
        ("`open balance` <= 0.1 or not opted_in", [1, 0, 0]),
        ("10 < open balance / 2 <= 25", [0, 1, 0]),
        ("plan == 'in or out' and opted_in == true", [0, 1, 0]),
        ('plan not in ("free", "in or out")', [0, 0, 1]),
        ("meter > 1000000001", [0, 1, 1]),
    ],
)
def test_a_condition_holds_in_arrays_and_tensors_alike(text, holds):
    condition = Condition(text, SPEC)
    assert condition(ROWS).tolist() == condition(torch.tensor(ROWS)).tolist() == holds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("balanse < 50", "balanse is no feature"),
        ("plan == free", "Text goes in quotes"),
        ("plan == 'fre'", "no level of plan"),
        ("plan > 0", "plan is a category"),
        ("meter = 3", "is not a condition"),
        ("meter('x')", "is not a condition"),
        ("1 < 2", "names no feature"),
    ],
)
def test_what_cannot_be_checked_is_refused(text, message):
    with pytest.raises(ReverieError, match=message):
        Condition(text, SPEC)
