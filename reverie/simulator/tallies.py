"""The features that a timeline made, which the worlds compute as it did.

Of each kind of event, the worlds draw how many came in a step. Only if any did, they also draw
when the last one was and what it held. The rest follows.

| a feature | after a step |
| --- | --- |
| a count of an action, or the time since it | follows from the action and the step's length |
| the time since an event, or its last value | goes on as it was, unless one came |
| a sum | gains the last value for each event that came, and a drawn remainder |
| a window | adds up the recent steps, with each one's events spread evenly over it |
| arithmetic | is worked out |
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from reverie.dataset.arithmetic import calculate, operands
from reverie.dataset.spec import Made, Spec, position

JUST_UNDER, MOST_LAGS = 1 - 1e-5, 32


class Tallies(nn.Module):
    """All of it follows from the spec, so none is stored. Each table has a row for a feature."""

    chosen: Tensor  # [features, 2]: its column, and the action that it counts
    since_chosen: Tensor
    since: Tensor  # [features, 2]: its column, and that of the count of its events
    last: Tensor
    sums: Tensor  # [features, 3]: and that of their last value
    windows: Tensor  # [features, 3]: its column, and its places in `totals` and `spans`
    totals: Tensor
    """The columns that windows are taken of."""
    spans: Tensor
    instant: Tensor  # [totals]: whether it is of actions, which come at a step's very start
    whole: Tensor  # [windows]
    offset: Tensor  # [features]

    def __init__(self, spec: Spec | None = None) -> None:
        super().__init__()
        features = spec.features if spec else ()
        places = {each.made: i for i, each in enumerate(features) if each.made}
        labels = getattr(spec.actions, "labels", ()) if spec else ()

        def beside(made: Made, **changes: object) -> int | None:
            return places.get(made.model_copy(update=changes))

        def counter(made: Made) -> int | None:
            if made.of_actions:
                return None if made.kind is None else position(labels, made.kind)
            return beside(made, how="count", column="")

        def table(how: str, of_actions: bool, *others: Callable[[Made], int | None]) -> np.ndarray:
            plain = (
                x for x in places if (x.how, x.of_actions, x.window) == (how, of_actions, None)
            )
            rows = [[places[made], *(other(made) for other in others)] for made in plain]
            return np.array([row for row in rows if None not in row], int).reshape(
                -1, 1 + len(others)
            )

        windowed = {
            x: total for x in places if x.window and (total := beside(x, window=None)) is not None
        }
        totals = {total: made.of_actions for made, total in windowed.items()}
        spans = sorted({float(made.window or 0) for made in windowed})
        windows = [
            [places[x], [*totals].index(i), spans.index(x.window or 0)] for x, i in windowed.items()
        ]
        arrays = {
            "chosen": table("count", True, counter),
            "since_chosen": table("since", True, counter),
            "since": table("since", False, counter),
            "last": table("last", False, counter),
            "sums": table("sum", False, counter, lambda made: beside(made, how="last")),
            "windows": np.array(windows, int).reshape(-1, 3),
            "totals": np.array([*totals], int),
            "spans": np.array(spans, np.float32),
            "instant": np.array([*totals.values()], bool),
            "whole": np.array([made.how == "count" for made in windowed], bool),
            "offset": np.array([each.offset for each in features], np.float32),
        }
        for name, values in arrays.items():
            self.register_buffer(name, torch.from_numpy(values), persistent=False)
        self._names = {each.name: place for place, each in enumerate(features)}
        self.formulas = {
            place: made.column
            for made, place in places.items()
            if made.how == "formula" and self._names.keys() >= {*operands(made.column)}
        }
        self.counts = [place for made, place in places.items() if made.how == "count"]
        self.gated = [x for name in ("since", "last", "sums") for x in arrays[name][:, 0].tolist()]
        """The columns that are drawn only at steps with an event."""
        exact = (arrays[name][:, 0].tolist() for name in ("chosen", "since_chosen", "windows"))
        self.exact = [*(x for each in exact for x in each), *self.formulas]

    def __bool__(self) -> bool:
        return bool(self.gated or self.exact)

    def lags(self, gaps: np.ndarray) -> int:
        """How many steps of these lengths the longest window may hold."""
        if not len(self.spans):
            return 0
        return min(MOST_LAGS, int(float(self.spans.max()) / max(np.quantile(gaps, 0.02), 1e-9)) + 1)

    def drawn(self, row: Tensor, following: Tensor) -> tuple[Tensor, Tensor]:
        """[..., gated]: each one's remainder in a logged step, and whether it was drawn there."""
        since, last, sums = (following[..., x[:, 0]] for x in (self.since, self.last, self.sums))
        left = sums - self._summed(row, following)
        left = left.where(left.abs() > 1e-5 * sums.abs(), 0)  # float32's rounding
        counters = torch.cat([self.since, self.last, self.sums[:, :2]])[:, 1]
        return torch.cat([since, last, left], -1), (following - row)[..., counters] > 0

    def settle(
        self,
        row: Tensor,
        action: Tensor,
        gap: Tensor,
        past: Tensor,
        following: Tensor,
        drawn: Tensor,
    ) -> Tensor:
        """The next row with its tallies, given its counts of events and the `drawn` remainders."""
        following, came, gap = following.clone(), following - row > 0, gap[..., None]
        column, taken = self.chosen.T
        following[..., column] = row[..., column] + action[..., taken]
        column, taken = self.since_chosen.T
        following[..., column] = row[..., column] * (1 - action[..., taken]) + gap
        column, counter = self.since.T
        recently = drawn[..., column].minimum(gap)
        following[..., column] = recently.where(came[..., counter], row[..., column] + gap)
        column, counter = self.last.T
        following[..., column] = drawn[..., column].where(came[..., counter], row[..., column])
        column, counter, _ = self.sums.T
        following[..., column] = (
            self._summed(row, following) + drawn[..., column] * came[..., counter]
        )
        if len(self.windows):
            following[..., self.windows[:, 0]] = self._windows(row, gap[..., 0], past, following)
        for place, formula in self.formulas.items():
            read = {
                x: following[..., self._names[x]] + self.offset[self._names[x]]
                for x in operands(formula)
            }
            value = calculate(formula, read) - self.offset[place]
            following[..., place] = value.where(value.isfinite(), torch.nan)
        return following

    def expected(self, row: Tensor, following: Tensor, drawn: Tensor, luck: Tensor) -> Tensor:
        """The next row's counts and sums, had each kind of event come its mean number of times."""
        column, counter, last = self.sums.T
        came, following = (following - row)[..., counter] > 0, following - luck
        each = (drawn[..., last] + self.offset[last]).nan_to_num(0)
        added = (following - row)[..., counter] * each + drawn[..., column] * came
        following[..., column] = row[..., column] + added
        return following

    def remember(self, row: Tensor, gap: Tensor, past: Tensor, following: Tensor) -> Tensor:
        """[..., lags, 1 + totals]: how long ago each recent step began, and what it added."""
        if not len(self.windows):
            return past
        added = (following - row)[..., self.totals].nan_to_num(0)
        latest = nn.functional.pad(added, (1, 0))[..., None, :]
        past = torch.cat([latest, past[..., :-1, :]], -2)
        past[..., 0] += gap.nan_to_num(1)[..., None]
        return past

    def _summed(self, row: Tensor, following: Tensor) -> Tensor:
        column, counter, last = self.sums.T
        each = (following[..., last] + self.offset[last]).nan_to_num(0)
        return row[..., column] + (following - row)[..., counter] * each

    def _windows(self, row: Tensor, gap: Tensor, past: Tensor, following: Tensor) -> Tensor:
        """What a window holds from before the episode began leaves it at an even pace."""
        column = self.windows[:, 0]
        (held, room), (holds, left) = map(
            self._held, (past, self.remember(row, gap, past, following))
        )
        earlier = row[..., column] + self.offset[column] - held
        total = holds + earlier * left / room.clamp(min=1e-9)
        return total.round().clamp(min=0).where(self.whole, total) - self.offset[column]

    def _held(self, past: Tensor) -> tuple[Tensor, Tensor]:
        """[..., windows]: what each holds of these steps, and how far back beyond them it goes."""
        began, added = past[..., None, :, 0], past[..., 1:]
        ended, spans = nn.functional.pad(began[..., :-1], (1, 0)), self.spans[:, None]
        spread = ((spans - ended) / (began - ended).clamp(min=1e-9)).clamp(0, 1) @ added
        held = ((began < JUST_UNDER * spans).float() @ added).where(self.instant, spread)
        _, total, span = self.windows.T
        return held[..., span, total], (self.spans[span] - began[..., -1]).clamp(min=0)
