"""What is measured on the logs once, and is the same for every world."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

LARGEST = float(np.finfo(np.float32).max)
"""Stands for no bound, and for a missing value, since stored arrays are finite."""


class Statistics(nn.Module):
    """Named arrays, held as buffers so that they are stored and moved to a device together."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        for name, values in arrays.items():
            values = np.asarray(values)
            kind = torch.float32 if values.dtype.kind == "f" else None
            self.register_buffer(name, torch.tensor(values, dtype=kind))


def distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and which of them each row is. Many times quicker than `axis=0`."""
    values = np.ascontiguousarray(values + values.dtype.type(0))  # −0 and 0 are one value
    packed = values.view(f"V{values.shape[1] * values.itemsize}")[:, 0]
    _, firsts, codes = np.unique(packed, return_index=True, return_inverse=True)
    return values[firsts], codes
