"""What the outputs of a world's second network mean: whether a step ends, and what it pays."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

NEARLY_SURE = 1e-4


class Payoffs(NamedTuple):
    end: Tensor  # the log odds that the episode ends
    shares: Tensor  # [..., 2 × signals]: of their stakes, if it goes on and if it ends

    @staticmethod
    def width(signals: int, deadline: bool) -> int:
        return 1 + 4 * signals + deadline * (1 + 2 * signals)

    @classmethod
    def of(cls, outputs: Tensor, stakes: Tensor, end_odds: Tensor, overdue: Tensor | None) -> Self:
        """`overdue` is the chance that a deadline passes, which the outputs may correct.

        An episode may then end by itself or by the deadline, and each has its own mean.
        """
        signals = stakes.shape[-1] // 2
        own, by_deadline = outputs.tensor_split([cls.width(signals, False)], -1)
        end, shares = own[..., 0] + end_odds, _as_shares(own[..., 1:], stakes)
        if overdue is None:
            return cls(end, shares)
        late = overdue.logit(NEARLY_SURE) + by_deadline[..., 0]
        by_itself, running_out = logsigmoid(end), logsigmoid(-end) + logsigmoid(late)
        lasting = logsigmoid(-end) + logsigmoid(-late)
        going_on, ending = shares.chunk(2, -1)
        overdue_ending = _as_shares(by_deadline[..., 1:], stakes[..., signals:])
        ending = ending.lerp(overdue_ending, (running_out - by_itself).sigmoid()[..., None])
        return cls(by_itself.logaddexp(running_out) - lasting, torch.cat([going_on, ending], -1))


def _as_shares(outputs: Tensor, stakes: Tensor) -> Tensor:
    """Outputs are a part that grows with the stake, then any part that does not, such as a fee."""
    growing, fixed = outputs.tensor_split([stakes.shape[-1]], -1)
    return growing + fixed / stakes if fixed.shape[-1] else growing
