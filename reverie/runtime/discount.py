"""How a sum over an episode is weighed, as results state it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self


class Discount(NamedTuple):
    gamma: float = 1.0
    per: str = "step"
    horizon: float | None = None

    @property
    def words(self) -> str:
        """What follows a gain, unless it is in plain totals."""
        article = "an" if self.per == "hour" else "a"
        discounted = f", discounted by {self.gamma:g} {article} {self.per}" * (self.gamma != 1)
        if self.horizon is None:
            return discounted
        return (
            f"{discounted}, over the first {self.horizon:g} {self.per}{'s' * (self.horizon != 1)}"
        )

    def as_metrics(self) -> dict[str, Any]:
        if self.per == "step" and self.horizon is None:
            return {"discount": self.gamma}
        return {"discount": self.gamma, "per": self.per, "horizon": self.horizon}

    @classmethod
    def of_metrics(cls, gain: Mapping[str, Any]) -> Self:
        return cls(gain["discount"], gain.get("per", "step"), gain.get("horizon"))
