"""How a study was run: which episodes share a cluster, what each stands for, and which policy
logged it."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from reverie.dataset.values import name_key
from reverie.logs.checks.report import listed
from reverie.logs.names import LIKE_AN_ID
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Cells
from reverie.logs.reading.ids import combined
from reverie.logs.reading.layout import Layout
from reverie.logs.reading.roles import Roles
from reverie.logs.reading.table import Table
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive

FEWEST_SHARING, UNLIKELY = 3, 1e-6
"""A suspected cluster has this many episodes on average, which would be this unlikely to share
their action by chance."""


def clusters(table: Table, layout: Layout) -> np.ndarray | None:
    """Hashes, so that a cluster keeps its code as logs grow, and its name is not stored."""
    if "cluster" not in table.columns:
        return None
    codes = _for_each_episode(table, layout, "cluster")
    if (blank := codes < 0).any():
        raise table.fault(_first_rows(layout)[blank.argmax()], "cluster", "the cluster is empty.")
    return np.array([derive("cluster", name) for name in table.names["cluster"].tolist()])[codes]


def weights(table: Table, layout: Layout) -> np.ndarray | None:
    if "weight" not in table.columns:
        return None
    values = table.columns["weight"][layout.steps]
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        raise table.fault(layout.steps[bad.argmax()], "weight", "a weight must be above zero.")
    weight = _for_each_episode(table, layout, "weight")
    return weight if np.ptp(weight) else None


def policy_ids(table: Table, layout: Layout) -> np.ndarray | None:
    """The policy that took each episode's first step."""
    current = table.params.current
    if "policy_id" not in table.columns:
        if current is not None:
            raise ReverieError(
                "logs.current names a version of the logging policy, but no column says which "
                "version logged each episode. Set logs.columns.policy_id."
            )
        return None
    names = np.array([*map(str, table.names["policy_id"].tolist()), ""], object)
    ids = names[table.columns["policy_id"][_first_rows(layout)]]
    if current is not None and current not in ids:
        raise ReverieError(
            f"logs.current is {current}, but no episode began under that policy. Set it to one "
            f"of: {listed(names[:-1].tolist())}."
        )
    return ids


def unstated_cluster(sample: Mapping[str, Cells], roles: Roles, params: LogsParams) -> str | None:
    """A doubt, if whole groups of episodes were given one action, as sites are in some trials.

    A feature that fixes the action needs none, since no other action then has any support.
    """
    columns = [sample.get(name) for name in (*roles.action, *roles.episode)]
    if params.columns.cluster is not None or not all(map(_is_plain, columns)):
        return None
    action = combined([_codes(sample[name]) for name in roles.action])
    episode = np.arange(len(action))
    if roles.episode:
        episode = combined([_codes(sample[name]) for name in roles.episode])
    elif roles.get("step") or roles.get("terminated") or roles.get("done"):
        return None
    episodes, shares = len(np.unique(episode)), np.bincount(action) / max(len(action), 1)
    for name in roles.spare:
        unread = name not in roles.observation or LIKE_AN_ID.fullmatch(name_key(name))
        if not (unread and _is_plain(sample[name]) and len(sample[name].array) == len(action)):
            continue
        group = _codes(sample[name])
        groups = len(np.unique(group))
        if (
            np.count_nonzero(shares) < groups <= episodes / FEWEST_SHARING
            and shares.max() ** (episodes - groups) < UNLIKELY
            and len(np.unique(combined([group, action]))) == groups
            and len(np.unique(combined([group, episode]))) == episodes
        ):
            return (
                f"the action never varies within a value of {name}, as if it was given to whole "
                f"groups. If so, set logs.columns.cluster to {name}; if each episode was decided "
                "on its own, set it to ''"
            )
    return None


def _is_plain(cells: Cells | None) -> bool:
    return cells is not None and not pa.types.is_nested(cells.array.type)


def _codes(cells: Cells) -> np.ndarray:
    return np.unique(cells.distinct(repr)[1], return_inverse=True)[1]


def _first_rows(layout: Layout) -> np.ndarray:
    return layout.rows[layout.ends - layout.lengths]


def _for_each_episode(table: Table, layout: Layout, role: str) -> np.ndarray:
    values = table.columns[role][_first_rows(layout)]
    if (differs := table.columns[role][layout.steps] != values.repeat(layout.lengths)).any():
        problem = (
            f"the {role} changes within an episode, and each must have one. Correct it, or set "
            f"logs.columns.{role} to another column, or to ''."
        )
        raise table.fault(layout.steps[differs.argmax()], role, problem)
    return values
