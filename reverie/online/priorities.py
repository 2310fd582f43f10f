"""Drawing positions in proportion to their priorities (Schaul et al. 2016)."""

import numpy as np

WIDTH = 128


class Priorities:
    """Held in rows, with each row's sum: a draw searches the sums, and then one row."""

    def __init__(self, capacity: int) -> None:
        self.values = np.zeros((-(-capacity // WIDTH), WIDTH))
        self._sums = np.zeros(len(self.values))

    def __getitem__(self, at: np.ndarray) -> np.ndarray:
        return self.values.ravel()[at]

    def __setitem__(self, at: np.ndarray, priorities: np.ndarray | float) -> None:
        self.values.ravel()[at] = priorities
        rows = np.unique(at // WIDTH)
        self._sums[rows] = self.values[rows].sum(1)

    def find(self, quantiles: np.ndarray) -> np.ndarray:
        """The positions at which the running total passes these shares, in [0, 1), of the whole."""
        running = self._sums.cumsum()
        wanted = quantiles * running[-1]
        row = np.searchsorted(running, wanted, side="right")
        within = self.values[row].cumsum(-1)
        left = (wanted - (running - self._sums)[row]).clip(0, np.nextafter(within[..., -1], 0))
        return row * WIDTH + (within > left[..., None]).argmax(-1)
