"""The table that was read, put in order as `Episodes`."""

import numpy as np

from reverie.dataset.columns import in_chunks
from reverie.dataset.durations import EARLIEST_DATE
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Feature, Spec
from reverie.logs.checks.leaks import find_baselines
from reverie.logs.checks.pooled import find_hidden_causes
from reverie.logs.formats.tools import refuse_unknown_scale
from reverie.logs.names import fits, vouched_for
from reverie.logs.reading import design
from reverie.logs.reading.blanks import BLANK_REWARD
from reverie.logs.reading.choices import read_choices, read_propensity
from reverie.logs.reading.continuing import cut, is_continuing
from reverie.logs.reading.encoding import Encoding
from reverie.logs.reading.ends import find_ends
from reverie.logs.reading.frames import Frames
from reverie.logs.reading.grouping import group_rows
from reverie.logs.reading.kinds import encode_features
from reverie.logs.reading.layout import Layout
from reverie.logs.reading.lingering import refuse_lingering_ends
from reverie.logs.reading.repeats import check_repeats
from reverie.logs.reading.settings import check_names
from reverie.logs.reading.spaces import BLANK
from reverie.logs.reading.table import Table
from reverie.logs.reading.times import in_units
from reverie.runtime.errors import ReverieError

BLOCK_VALUES = 2**20


def assemble(table: Table, simulator: Spec | None) -> tuple[Episodes, np.ndarray | None]:
    """With each one's period, if they are the pieces of a continuing task."""
    params = table.params
    horizon = params.max_steps or (simulator.horizon if simulator else None)
    refuse_lingering_ends(table)
    check_names(table)
    layout, periods = _lay_out(table, horizon)
    if not horizon and (table.stated.get("limit") or 0) >= layout.lengths.max():
        horizon = table.stated["limit"]
    table.report.pace = _pace(table, layout)
    refuse_unknown_scale(table.stated, params)
    choices = read_choices(table, layout, simulator.actions if simulator else None)
    encoding = encode_features(table, layout, simulator)
    originals, spellings = encoding.originals(table, layout)
    if simulator and len(simulator.features) == len(encoding.features):
        table.report.observation_guessed = False
    frames = table.frames
    observation, final_known = (
        _pictures(frames, layout) if frames else _observation(table, layout, encoding)
    )
    if table.candidates:  # The final observation is of no use without its candidates.
        final_known = layout.closed & (table.candidates.counts[layout.rows[layout.ends]] > 0)
    episodes = Episodes(
        spec=Spec(
            features=encoding.features,
            actions=choices.space,
            image=frames.shape if frames else None,
            horizon=horizon,
            decimal=params.decimal,
        ),
        ids=layout.ids,
        lengths=layout.lengths,
        terminated=layout.terminated,
        final_known=final_known,
        observation=observation,
        action=choices.action,
        reward=_results(table, layout, table.roles.get("reward"), table.columns["reward"]),
        propensity=read_propensity(table, layout, choices),
        legal=choices.legal,
        candidates=choices.candidates,
        gap=gaps_of(table, layout),
        time=layout.place(table.columns["time"][layout.steps]) if "time" in table.columns else None,
        outcomes={name: _results(table, layout, name, v) for name, v in table.outcomes.items()},
        policy_id=design.policy_ids(table, layout),
        cluster=design.clusters(table, layout),
        weight=design.weights(table, layout),
        originals=originals,
        spellings=spellings,
        guessed=_guessed(table, encoding.features),
        continuing=periods is not None,
    )
    terms = {name: values[layout.steps] for name, values in table.terms.items()}
    undeclared = {
        name: x
        for name, x in terms.items()
        if name not in table.outcomes and not fits(params.ignore, name)
    }
    table.report.doubts += find_baselines(episodes, undeclared)
    hidden = encoding.hidden(table, layout.rows[episodes.starts])
    table.report.doubts += find_hidden_causes(episodes, hidden)
    return episodes, periods


def _guessed(table: Table, features: tuple[Feature, ...]) -> tuple[str, ...]:
    if not table.report.observation_guessed:
        return ()
    return tuple(
        feature.name for feature in features if not vouched_for(feature, table.params.known_before)
    )


def _lay_out(table: Table, horizon: int | None) -> tuple[Layout, np.ndarray | None]:
    acted = table.actions.taken()
    if "closing" in table.columns:
        closing = table.columns["closing"]
        rewarded = closing & acted & (np.nan_to_num(table.columns["reward"]) != 0)
        if rewarded.any() and not (table.params.late_rewards or table.params.columns.closing):
            name = table.roles.single["closing"]
            raise table.fault(
                rewarded.argmax(),
                "closing",
                f"this row has an action and a reward. If it is a step, set logs.columns.done: "
                f"{name}. If it holds only the final observation, as in RLDS, set "
                f"logs.columns.closing: {name}.",
            )
        table.report.unused["closing_row"] += int(rewarded.sum()) * (not table.params.late_rewards)
        acted &= ~closing
    groups = group_rows(table, acted, horizon)
    check_repeats(table, groups)
    continuing = is_continuing(table, groups, horizon)
    layout = Layout.of(groups, find_ends(table, groups, acted, horizon, continuing))
    if not len(layout.lengths):
        raise ReverieError(f"{table.params.path} has no row with both an action and a reward.")
    if (idle := ~acted[layout.steps]).any():
        problem = "the action is empty, which only an episode's last row may be."
        raise table.fault(layout.steps[idle.argmax()], "action", f"{problem} {BLANK}")
    return cut(table, layout, horizon) if continuing else (layout, None)


def _observation(table: Table, layout: Layout, encode: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """The observation at every position, and whether each episode's final one is known."""
    now, following = table.now, table.following
    chunk = max(1, BLOCK_VALUES // max(1, now.shape[1]))
    observation = in_chunks(
        lambda part: encode(now.take(layout.rows[part], axis=0)), len(layout.rows), chunk
    )
    known = np.empty(len(layout.lengths), bool)
    for first in range(0, len(known), chunk):
        episodes = slice(first, first + chunk)
        ends = layout.ends[episodes]
        final = np.where(layout.closed[episodes, None], observation[ends], np.float32("nan"))
        if following is not None:
            foretold = encode(following[layout.rows[ends - 1]])
            final = np.where(np.isnan(final).all(axis=1, keepdims=True), foretold, final)
        known[episodes] = ~np.isnan(final).all(axis=1) | (not encode.features)
        observation[ends] = np.where(known[episodes, None], final, 0)
    return observation, known


def _pictures(frames: Frames, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """As `_observation`."""
    chunk, unclosed = BLOCK_VALUES // frames.now.shape[1] + 1, layout.ends[~layout.closed]
    observation = in_chunks(lambda part: frames.now[layout.rows[part]], len(layout.rows), chunk)
    following = frames.following
    observation[unclosed] = 0 if following is None else following[layout.rows[unclosed]]
    return observation, layout.closed | (following is not None)


def _results(table: Table, layout: Layout, name: str | None, values: np.ndarray) -> np.ndarray:
    """A reward or an outcome, at the position of the action that earned it."""
    late = table.params.late_rewards
    rows = layout.rows[1:][layout.is_step[:-1]] if late else layout.steps
    if (empty := np.isnan(values[rows])).any():
        zero = "If it means 0, write 0." if name in table.outcomes else BLANK_REWARD
        advice = f"{zero} If it stands on the next row, set logs.late_rewards."
        raise table.origins.fault(rows[empty.argmax()], name, f"the value is empty. {advice}")
    results = layout.place(values[rows])
    closing = np.nan_to_num(values[layout.rows[layout.ends]]) * layout.closed
    closing *= ~table.actions.taken()[layout.rows[layout.ends]]
    if closing.any() and table.params.stages:
        row = layout.rows[layout.ends[closing.nonzero()[0][0]]]
        raise table.fault(row, "action", f"the row has a result, but an action is empty. {BLANK}")
    if closing.any() and not late:
        results[layout.ends - 1] += closing
        table.report.warnings.append(
            f"{name} has a value on {np.count_nonzero(closing):,} last rows that have no action, "
            "which is added to the step before. If every reward was logged one row late, set "
            f"logs.late_rewards. {BLANK}"
        )
    return results


def gaps_of(table: Table, layout: Layout) -> np.ndarray | None:
    """The last gap of an episode is taken as 1 unless a closing row gives it."""
    if unit := table.params.time_unit:
        clock = in_units(table.columns["time"], unit)
    elif "step" in table.columns:
        clock = table.columns["step"]
    else:
        return None
    gaps = (
        np.nan_to_num(np.diff(clock[layout.rows], append=0), nan=1)
        .clip(-1, 1e30)
        .astype(np.float32)
    )
    gaps[layout.ends[~layout.closed] - 1] = 1
    gaps = gaps[layout.is_step]
    if (back := gaps < 0).any():
        raise table.fault(layout.steps[back.argmax()], "time", "the next step has an earlier time.")
    return None if (gaps == 1).all() else layout.place(gaps)


def _pace(table: Table, layout: Layout) -> dict[str, float]:
    if "time" not in table.columns or not np.nanmax(table.columns["time"]) > EARLIEST_DATE:
        return {}
    days = in_units(table.columns["time"], "day")[layout.rows]
    gaps, began = np.diff(days)[layout.is_step[:-1]], days[layout.ends - layout.lengths]
    later = began[began > np.nanmin(began)]  # Those that start with the logs were there before.
    pace = {"step_days": np.median(gaps[gaps > 0])} if (gaps > 0).any() else {}
    pace["episode_days"] = np.nanquantile(days[layout.ends] - began, 0.99) + pace.get(
        "step_days", 0
    )
    return pace | (
        {"episodes_per_day": len(later) / (later.max() - np.nanmin(began))} if len(later) else {}
    )
