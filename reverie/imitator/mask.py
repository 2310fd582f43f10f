"""The action filter of discrete BCQ (Fujimoto, Conti, Ghavamzadeh and Pineau 2019)."""

import numpy as np

SHORT = 32


def allowed(
    probabilities: np.ndarray, legal: np.ndarray | None, threshold: float | np.ndarray
) -> np.ndarray:
    """The legal actions a with p(a) / max p ≥ threshold: all of them at 0, the likeliest at 1.

    The maximum is over legal actions alone, so one is always left. All shapes are [..., actions].
    """
    if legal is None and probabilities.shape[-1] > SHORT:
        return probabilities >= threshold * probabilities.max(-1, keepdims=True)
    if legal is None:
        # numpy reduces a short last axis row by row, many times more slowly than a leading one.
        likeliest = np.ascontiguousarray(np.moveaxis(probabilities, -1, 0)).max(0)
        return probabilities >= threshold * likeliest[..., None]
    return legal & allowed(probabilities * legal, None, threshold)
