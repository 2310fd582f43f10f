"""Columns of images, which travel beside a batch's Arrow columns as arrays of bytes."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pyarrow as pa

from reverie.dataset.images import channels_first
from reverie.logs.formats.nested import is_binary, is_list
from reverie.logs.params import LogsParams

SIDE = 32


def are_pictures(shape: Sequence[int], dtype: Any, params: LogsParams) -> bool:
    """`shape` is that of one row. Small grids of bytes are as often boards, and stay features."""
    if np.dtype(dtype) != np.uint8 or len(shape) not in (2, 3):
        return False
    return sum(side >= SIDE for side in shape) > 1 if params.images is None else params.images


def from_minari(rows: np.ndarray | pa.Array, shape: Sequence[int]) -> np.ndarray:
    """It keeps each as it is, or flattened, or as a JPEG."""
    if isinstance(rows, pa.Array) and is_binary(rows):
        rows = [np.frombuffer(each, np.uint8) for each in rows.to_pylist()]
    elif isinstance(rows, pa.Array) and is_list(rows):
        rows = rows.to_numpy(zero_copy_only=False)
    return channels_first(np.stack([_decoded(row, shape) for row in rows]))


def _decoded(row: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    from PIL import Image

    if row.size != np.prod(shape):
        row = np.asarray(Image.open(BytesIO(row.tobytes()), formats=["JPEG"]))
    return row.reshape(shape)
