"""An episode's id and clock, found by their shape: the id repeats, and the clock never does in it.

The first rows cannot show that, since an export by week has each id once in them. So a pass of
its own reads just the columns that could be either.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from reverie.dataset.values import name_key
from reverie.logs.names import CALENDAR, LIKE_AN_ID, STREAM, fits, role_of
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Cells
from reverie.logs.reading.features import contents
from reverie.logs.reading.ids import Ids, combined
from reverie.logs.reading.roles import FLAGS, Roles
from reverie.logs.reading.times import Times, evenness
from reverie.runtime.errors import ReverieError

MOST_CELLS, MOST_COLUMNS, SAMPLE = 12_000_000, 24, 10_000
FEWEST_REPEATS, FEWEST_IDS, LONGEST_SUSPECT = 20, 10, 50
EVEN = 0.7
"""The share of a clock's steps that are of one size."""
ONE_STEP = "If each row is a decision of its own, set logs.max_steps: 1."


class Shape(NamedTuple):
    columns: dict[str, str | tuple[str, ...]]
    """By role."""
    why: str = ""
    suspect: str | None = None
    """A column that may be an id, though nothing shows it."""
    doubt: str | None = None


class KeyMatch(NamedTuple):
    """How an id and a clock go together. Of two, the greater is the likelier."""

    sure: bool
    evenness: float
    together: float
    """The share of the id's rows that directly follow another of its own."""


def find_shape(
    batches: Iterable[Mapping[str, Cells]],
    sample: Mapping[str, Cells],
    roles: Roles,
    params: LogsParams,
) -> Shape:
    has_id = bool(roles.episode) or params.columns.episode is not None
    kinds = {name: kind for name in roles.spare if (kind := _kind(sample[name], params))}
    places = {name: min(place, len(kinds) - place) for place, name in enumerate(kinds)}
    likeliest = sorted(kinds, key=lambda n: (kinds[n] != "dates" and not _id_like(n), places[n]))
    kinds = {name: kind for name, kind in kinds.items() if name in likeliest[:MOST_COLUMNS]}
    by_name = bool(roles.episode) and params.columns.episode is None
    counts = by_name and not roles.get("step") and _counts(sample[roles.episode[0]])
    if params.max_steps == 1 or not kinds or (has_id and roles.clock and not counts):
        return Shape({})
    survey = _Survey(kinds, roles, params)
    # Beside a clock, only the id's own claim is left to check, and the first rows will do.
    if not survey.read(islice(batches, 1) if has_id and roles.clock else batches):
        return Shape({})
    ids = [n for n in kinds if not (kinds[n] == "dates" or CALENDAR.fullmatch(name_key(n)))]
    if counts:
        survey.refuse_shared(roles.episode[0], ids)
    if roles.episode:
        return Shape({}) if roles.clock else survey.clock_of(roles.episode)
    ids = [] if has_id else ids
    return (
        survey.streams(ids)
        or survey.sure_id(ids)
        or survey.likely_id(ids)
        or survey.turns(ids)
        or survey.series()
    )


class _Survey:
    def __init__(self, kinds: Mapping[str, str], roles: Roles, params: LogsParams) -> None:
        self._kinds, self._roles, self._params = kinds, roles, params
        self._flag = roles.get("done") or roles.get("terminated")
        self._marked = any(map(roles.get, FLAGS))
        self._codes: dict[str, np.ndarray] = {}
        self._values: dict[str, np.ndarray] = {}
        self._numbered: set[str] = set()
        self._clocks = [roles.clock] if roles.clock else []
        if not (roles.clock or "" in (params.columns.step, params.columns.time)):
            self._clocks = [n for n in kinds if kinds[n] != "labels" and not _id_like(n)]

    def read(self, batches: Iterable[Mapping[str, Cells]]) -> bool:
        """Whether there are rows enough. A fault is left for the true reading to name."""
        ids, rows = {name: Ids() for name in (*self._kinds, *self._roles.episode)}, 0
        clocks = {name: Times(self._params) for name in (*self._clocks, self._flag) if name}
        logs: list[tuple[str, Ids | Times]] = [*ids.items(), *clocks.items()]
        for batch in (each for each in batches if each.keys() >= {*ids, *clocks}):
            for name, log in logs:
                with suppress(ReverieError, pa.ArrowException):
                    log.add(batch[name])
            if (rows := rows + len(batch[name].array)) * len(ids) > MOST_CELLS:
                break
        for name, key in ids.items() if rows > FEWEST_REPEATS else ():
            labels, self._codes[name] = key.finish()
            self._values[name] = self._codes[name]
            if all(str(label)[-1].isdigit() for label in labels[:FEWEST_IDS]):
                self._numbered.add(name)
        for name, clock in clocks.items():
            with suppress(ValueError):
                self._values[name] = np.nan_to_num(clock.finish())
        self._clocks = [name for name in self._clocks if len(self._values.get(name, ())) == rows]
        self._times = [name for name in self._clocks if self._kinds.get(name, "dates") == "dates"]
        self._ticking = [name for name in self._times if _ticks(self._values[name])]
        return {*map(len, self._codes.values())} == {rows}

    def clock_of(self, key: Sequence[str]) -> Shape:
        """A counter that already rises in the files' order stays a feature."""
        for name in self._clocks:
            fit, unit = self._fit(key, name), combined([self._codes[each] for each in key])
            if fit and (name in self._times or (fit.sure and not _rises(unit, self._values[name]))):
                return Shape(
                    self._role(name), f"{name} never repeats in an episode, and orders it."
                )
        return Shape({})

    def refuse_shared(self, name: str, owners: list[str]) -> None:
        """An id that was taken for its name may only count each person's visits."""
        unit = self._codes[name]
        for owner in owners:
            whose, count = self._codes[owner], self._codes[owner].max() + 1
            pair = combined([whose, unit])
            firsts = np.unique(pair, return_index=True)[1]
            shared = np.bincount(unit[firsts] + 1).max() >= max(2, 0.8 * count)
            visits = _stand_together(pair) and pair.max() < len(pair) / 2
            person = self._kinds[owner] == "labels" or _id_like(owner) or _stand_together(whose)
            person &= count > max(FEWEST_IDS, unit.max()) and (
                visits or "session" in name_key(name)
            )
            stream = STREAM.fullmatch(name_key(owner)) and pair.max() > 1.5 * unit.max()
            if shared and (person or stream):
                raise ReverieError(
                    f"{self._params.path}: each {owner} has the same values of {name}, which is "
                    f"then no id. Set logs.columns.episode to {owner} if one {name} leads to the "
                    f"next, or else to [{owner}, {name}]. If it is the id, set it to {name}."
                )

    def streams(self, ids: list[str]) -> Shape | None:
        """Environments that were played side by side: their rows alternate between ends."""
        params = self._params
        marked = self._marked or params.max_steps or params.ends or self._roles.get("step")
        for name in (n for n in ids if STREAM.fullmatch(name_key(n))):
            changes = np.diff(self._codes[name]) != 0
            flags = self._values.get(self._flag or "", np.zeros(len(changes) + 1))
            midway = np.count_nonzero(changes & (flags == np.median(flags))[:-1])
            numbered = (marked and name in self._numbered) or _take_turns(self._codes[name])
            if numbered and 2 * midway > changes.sum() > 2 * self._codes[name].max():
                return Shape({"episode": (name,)}, f"Each {name} has episodes of its own.")
        return None

    def turns(self, ids: list[str]) -> Shape | None:
        """As `streams`, under a name that could also be a feature's."""
        for name in ids if self._marked else ():
            unit = self._codes[name]
            flags = self._values.get(self._flag or "", unit[:0])
            # A counter within episodes of one length also goes round, and they end at its top.
            # Some environments stop before others, which breaks the turns of the later rows.
            ending = unit[flags != np.median(flags)] if len(flags) == len(unit) else unit[:0]
            if _take_turns(unit[: len(unit) // 2]) and len(np.unique(ending)) > 1:
                doubt = (
                    f"the values of {name} take turns from row to row, as if episodes were played "
                    f"side by side. If so, set logs.columns.episode to {name}; if not, to ''"
                )
                return Shape({}, doubt=doubt)
        return None

    def sure_id(self, ids: list[str]) -> Shape | None:
        """One column, or else two. In one even series, any column would fit."""
        pairs = () if self._flag or self._roles.get("step") else combinations(ids[:8], 2)
        for tried in (product(zip(ids), self._clocks), product(pairs, self._times)):
            found = [
                (clock in self._times, fit, tuple(key), clock)
                for key, clock in tried
                if clock not in key and (fit := self._fit(key, clock)) and fit.sure
            ]
            if found and not self._ticking:
                *_, key, clock = max(found)
                why = f"The id is {' with '.join(key)}: it repeats, and {clock} never does in it."
                return Shape({"episode": key, **self._role(clock)}, f"{why} {ONE_STEP}")
        return None

    def likely_id(self, ids: list[str]) -> Shape | None:
        """A column that is called an id, or whose rows stand together, if the ends bear it out."""
        params, time = self._params, next(iter(self._times), None)
        claimed = (params.max_steps or params.ends == "terminal") and not self._roles.get("step")
        for name in sorted(ids, key=lambda name: -self._codes[name].max()):
            unit, count = self._codes[name], self._codes[name].max() + 1
            repeats = FEWEST_IDS <= count <= min(len(unit) - FEWEST_REPEATS, 0.8 * len(unit))
            if not (repeats and (_id_like(name) or _stand_together(unit))):
                continue
            order = np.lexsort((self._values[time], unit) if time else (unit,))
            last = np.append(np.diff(unit[order]) != 0, True)
            flags = self._values.get(self._flag or "", unit[:0])
            ends = flags[order] != np.median(flags) if len(flags) == len(unit) else last
            if (self._flag or claimed) and ends.any() and last[ends].mean() > 0.95:
                why = f"The id is {name}: it repeats as one does, and episodes are said to end."
                return Shape({"episode": (name,), **self._role(time)}, why)
            if len(unit) < LONGEST_SUSPECT * count and not self._ticking:
                return Shape({}, suspect=name)
        return None

    def series(self) -> Shape:
        counters = [
            n for n in self._clocks if _time_like(n, self._params) and _ticks(self._values[n])
        ]
        return Shape(self._role(next(iter(self._ticking + counters), None)))

    def _fit(self, key: Sequence[str], clock: str) -> KeyMatch | None:
        unit = combined([self._codes[name] for name in key])
        return _fit(unit, self._values[clock], clock in self._times)

    def _role(self, clock: str | None) -> dict[str, str | tuple[str, ...]]:
        if clock is None or self._roles.clock:
            return {}
        counts = (
            clock not in self._times and np.median(np.diff(np.unique(self._values[clock]))) == 1
        )
        return {"step" if counts else "time": clock}


def _kind(cells: Cells, params: LogsParams) -> str | None:
    """None for what can be neither an id nor a clock."""
    if pa.types.is_nested(cells.array.type) or fits(
        params.categorical + params.numeric, cells.name
    ):
        return None
    kind = contents(cells)
    if kind == "labels" and _time_like(cells.name, params) and cells.any_match(r"\d"):
        return "dates"
    if kind == "numbers" and role_of(cells.name, params) not in ("step", "time"):
        numbers = cells.plain_numbers()
        return None if numbers is None or (np.floor(numbers) < numbers).any() else kind
    return kind


def _fit(unit: np.ndarray, clock: np.ndarray, is_time: bool) -> KeyMatch | None:
    """None if the clock repeats within the id, or the id hardly repeats."""
    if len(np.unique(unit[:2000] + 1j * clock[:2000])) < 0.99 * len(unit[:2000]):
        return None
    kept = unit % max(1, min(len(unit) // SAMPLE, unit.max() // 20)) == 0
    kept &= clock <= np.quantile(clock[kept], min(1, 2 * SAMPLE / kept.sum()))
    together = float((np.diff(unit) == 0).mean())
    unit, clock = unit[kept], clock[kept]
    gaps, by_chance = (_gaps(u, clock) for u in (unit, np.random.default_rng(0).permutation(unit)))
    ties, even = (gaps == 0).sum(), evenness(gaps)
    if len(gaps) < FEWEST_REPEATS or ties > 0.01 * len(gaps) or not (is_time or even > EVEN):
        return None
    shared = (by_chance == 0).sum() > 10 + 20 * ties
    restarts = (np.diff(clock) < 0).sum() >= FEWEST_IDS and together > 0.5 and _rises(unit, clock)
    sure = np.ptp(unit) > 0 and (shared or (is_time and (even > EVEN or restarts)))
    return KeyMatch(bool(sure), round(even, 2), together)


def _counts(cells: Cells) -> bool:
    """Whether these are whole numbers from 0 or 1."""
    numbers = None if pa.types.is_nested(cells.array.type) else cells.plain_numbers()
    return numbers is not None and (np.floor(numbers) == numbers).all() and numbers.min() in (0, 1)


def _stand_together(codes: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.diff(codes)) <= codes.max())


def _take_turns(codes: np.ndarray) -> bool:
    period = codes.max() + 1
    return bool(
        1 < period < len(codes) / 10
        and (codes[period:] == codes[:-period]).mean() > 0.95
        and np.diff(codes).astype(bool).mean() > 0.95
    )


def _gaps(unit: np.ndarray, clock: np.ndarray) -> np.ndarray:
    order = np.lexsort((clock, unit))
    return np.diff(clock[order])[np.diff(unit[order]) == 0]


def _rises(unit: np.ndarray, clock: np.ndarray) -> bool:
    order = np.argsort(unit, kind="stable")
    return bool((np.diff(clock[order])[np.diff(unit[order]) == 0] > 0).mean() > 0.99)


def _ticks(clock: np.ndarray) -> bool:
    return evenness(np.diff(np.sort(clock))) > EVEN


def _time_like(name: str, params: LogsParams) -> bool:
    return role_of(name, params) in ("step", "time") or bool(CALENDAR.fullmatch(name_key(name)))


def _id_like(name: str) -> bool:
    return bool(LIKE_AN_ID.fullmatch(name_key(name)))
