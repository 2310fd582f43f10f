"""The `rules.py` of the benchmarks' workspaces."""

import numpy as np


def tickets(rows):
    """For Retention: call about an open ticket, and email every fourth week."""
    return np.where(rows.x5 > 0, 4, rows.step % 4 == 3)
