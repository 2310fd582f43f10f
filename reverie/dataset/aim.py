"""What a return is: how much later rewards count, and for how long any do."""

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from reverie.runtime.discount import Discount
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import Positive, Settings, Share

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from reverie.dataset.episodes import Episodes

Array = TypeVar("Array", "np.ndarray", "Tensor")

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
USUAL_DISCOUNT = 0.99


class Aim(NamedTuple):
    """`Aim(0.999, "day", 30)` counts the rewards of the decisions in an episode's first 30 days,
    and each day 0.999 times as much as the one before."""

    gamma: float = 1.0
    per: str = "step"
    horizon: float | None = None
    logged_in: str = "step"
    """The unit of the logs' gaps."""

    @property
    def is_plain(self) -> bool:
        """Whether a discount for each step says it all."""
        return self.per == "step" and self.horizon is None

    def duration(self, gap: Array) -> Array:
        """Of steps with these gaps."""
        if self.per == "step":
            return gap * 0 + 1
        return gap * (SECONDS[self.logged_in] / SECONDS[self.per])

    def counts(self, elapsed: Array) -> Array:
        """Whether a decision at this time lies within the horizon, rounding apart."""
        return elapsed < (self.horizon or float("inf")) * (1 - 1e-6)

    def worth(self, elapsed: Array) -> Array:
        return self.gamma**elapsed * self.counts(elapsed)

    def elapsed(self, episodes: "Episodes") -> "np.ndarray":
        """[positions]: the time since each one's episode began."""
        if self.per == "step" or episodes.gap is None:
            steps = episodes.step_numbers()
            return steps * self.duration(steps * 0.0 + 1)
        duration = self.duration(episodes.gap.astype(float))
        total = duration.cumsum() - duration
        return total - episodes.spread(total[episodes.starts])

    def is_over(self, episodes: "Episodes") -> "np.ndarray":
        """Whether each was followed until no further reward counts."""
        return ~self.counts(self.elapsed(episodes)[episodes.ends])

    def returns(self, episodes: "Episodes", reward: "np.ndarray | None" = None) -> "np.ndarray":
        reward = episodes.reward if reward is None else reward
        return episodes.returns(1, reward * self.worth(self.elapsed(episodes)))

    def for_logs(self, logs: "Episodes") -> "Aim":
        unit = logs.reading.get("time_unit")
        if self.per != "step" and not unit:
            raise ReverieError(
                f"evaluate.per is {self.per}, but the time between these logs' steps is not known. "
                "Set logs.time_unit and logs.columns.time."
            )
        return self._replace(logged_in=unit or "step")

    @property
    def discount(self) -> Discount:
        return Discount(self.gamma, self.per, self.horizon)


class AimParams(Settings):
    gamma: Share | None = None
    """the discount of the gain; null is none, or 0.99 for a task that never ends"""
    per: Literal["step", "second", "minute", "hour", "day", "week"] = "step"
    """what gamma and horizon count: step, or with logs.time_unit, second ... week"""
    horizon: Positive | None = None
    """count only the rewards of the decisions before this; null is all"""

    def aim(self, logs: "Episodes") -> Aim:
        """Unless a discount is asked for, episodes that end are judged in plain totals."""
        endless = logs.continuing and self.horizon is None
        gamma = (USUAL_DISCOUNT if endless else 1.0) if self.gamma is None else self.gamma
        return Aim(gamma, self.per, self.horizon).for_logs(logs)
