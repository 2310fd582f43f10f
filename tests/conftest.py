import sys

import pytest


@pytest.fixture(autouse=True)
def seeded_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
