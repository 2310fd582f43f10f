"""Observations that are pictures: grey, or with their channels first or last."""

import numpy as np

MOST_CHANNELS = 4


def channels_first(images: np.ndarray) -> np.ndarray:
    """[images, channels, height, width]."""
    if images.ndim == 3:
        return images[:, None]
    return (
        np.moveaxis(images, -1, 1)
        if images.shape[-1] <= MOST_CHANNELS < images.shape[1]
        else images
    )
