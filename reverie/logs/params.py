"""Where the logs are, and whatever about them the files cannot say for themselves."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, model_validator

from reverie.dataset.durations import Duration
from reverie.dataset.spec import Label
from reverie.runtime.settings import Count, Real, Settings

SNAPSHOT = Path("data/snapshot")
"""Where a workspace keeps what it has read from `url`."""
NAMED_PASSWORD = re.compile(r"(?<![^?&;\s])\w*password=('[^']*'|[^&]*)&?", re.IGNORECASE)
USERS_PASSWORD = re.compile(r"(://[^:@]*):([^@]*(?:@[^@?]*)*)(?=@)")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _dated(value: Any) -> Any:
    return str(value) if isinstance(value, date) else value


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-z][\w+]+://", text))


def passwords_in(url: str) -> list[str]:
    of_user = (secret for _, secret in USERS_PASSWORD.findall(NAMED_PASSWORD.sub("", url)))
    return [*filter(None, [*NAMED_PASSWORD.findall(url), *of_user])]


def without_password(url: str) -> str:
    """Also of what is no URL to Reverie, since a message may repeat it."""
    shorter = USERS_PASSWORD.sub(r"\1", NAMED_PASSWORD.sub("", url))
    return url if shorter == url else shorter.rstrip("?& ")


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("it must name a time zone, such as UTC or America/Chicago") from None


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("it must name an encoding, such as cp1252 or utf-16") from None
    return name


# YAML reads a column called 3 as a number, and one name is easier to type than a list of one.
Name = Annotated[str, BeforeValidator(_text)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
Bounds = Annotated[tuple[Real, ...], BeforeValidator(_listed)]


class ColumnsParams(Settings):
    """Null recognises a column by its usual names. An empty name says that there is none."""

    episode: Name | Names | None = None
    """the episode's id, or a list; here and below, null recognises it and '' is none"""
    step: Name | None = None
    """the step's number, which orders an episode's rows"""
    time: Name | None = None
    """a timestamp, which orders rows that have no step, and episodes"""
    observation: Names | None = None
    """feature columns, as names or patterns such as obs_*; [] is none"""
    action: Names | None = None
    """the action taken; several columns make a vector, or a dict if any is a choice"""
    reward: Name | None = None
    """the reward that followed: a column, or arithmetic such as revenue - cost"""
    terminated: Name | None = None
    """true where the episode truly ended"""
    truncated: Name | None = None
    """true where the episode was cut short"""
    done: Name | None = None
    """true where the episode ended, for either reason"""
    start: Name | None = None
    """true on an episode's first row"""
    closing: Name | None = None
    """true on a row that is no step, and holds only the final observation"""
    next_observation: Names | None = None
    """the features after the action, in the order of observation"""
    propensity: Name | None = None
    """the logged action's probability, or a list over all actions"""
    legal: Name | None = None
    """the allowed actions, as a mask or a list of labels; or a flag, true where all are"""
    next_legal: Name | None = None
    """the actions allowed at the next step; none of them marks an end"""
    candidates: Name | None = None
    """a list of action feature vectors; the action is an index into it"""
    policy_id: Name | None = None
    """which policy logged the episode"""
    cluster: Name | None = None
    """episodes that share it are not independent: a site, a household"""
    weight: Name | None = None
    """how many episodes each one stands for, where the logs are a sample"""


class StageParams(Settings):
    """One of the decisions that share a row."""

    observation: Names = ()
    """the columns that became known since the decision before"""
    action: Name
    """the column of this decision"""


class TableParams(Settings):
    """A table of facts has a key, and one of events a time. The decisions need neither."""

    query: str | None = None
    """the table is this query over the source's tables"""
    key: Names = ()
    """facts are joined by this; with a time too, the row that held at each decision"""
    starts: Name | None = None
    """in the episodes' own table: when each began"""
    ends: Name | None = None
    """and when it ended; blank while it is open"""
    time: Name | None = None
    """when each event became known"""
    by: Name | None = None
    """the column that names each event's kind"""
    dates_only: bool | None = None
    """true counts each row at the end of its day; null does so if only the decisions have hours"""

    @model_validator(mode="after")
    def _has_one_role(self) -> Self:
        if (self.starts or self.ends) and (self.time or not self.key):
            raise ValueError("a table with starts or ends needs a key, and no time")
        if self.by and (self.key or not self.time):
            raise ValueError("a table with by holds events, so it needs a time and no key")
        return self


class LogsParams(Settings):
    path: str = "data/logs"
    """a file or folder of logs, read when collect.source is logs"""
    url: str | None = None
    """a live database, such as postgresql://reader@host/sales; see snapshot.run"""
    columns: ColumnsParams = ColumnsParams()
    """which column is which; `reverie inspect FILE` shows what is recognised"""
    tables: dict[Name, TableParams] = {}  # noqa: RUF012
    """a warehouse's facts and events, by name; `reverie inspect` proposes them"""
    query: str | None = None
    """SQL that gives a row for each decision"""
    features: dict[Name, str] = {}  # noqa: RUF012
    """more features of a warehouse, by arithmetic: {balance: amount - payments.paid}"""
    windows: Annotated[tuple[Duration, ...], BeforeValidator(_listed)] | None = None
    """events are also counted over these lengths of time; null is 7d and 28d"""
    every: Duration | None = None
    """a decision falls due this often from each episode's start, such as 7d"""
    until: Annotated[Real | str, BeforeValidator(_dated)] | None = None
    """the cut-off; null is the latest time in the tables"""
    follow_up: Duration | None = None
    """how long after its end an episode's events still count; null is for ever"""
    stages: tuple[StageParams, ...] = ()
    """for a row with several decisions: a list of {observation, action}, in the order taken"""
    max_steps: Count | None = None
    """the time limit; null takes the simulator's; 1 makes each row a decision of its own"""
    ends: Literal["terminal", "timeout"] | None = None
    """what an end is when the logs do not say: terminal or timeout"""
    current: Name | None = None
    """the value of policy_id that is in use now; the gain over it is then reported too"""
    ignore: Names = ()
    """columns that are never features, as names or patterns"""
    outcomes: Names = ()
    """other results of a step, such as cost: estimated, never features"""
    known_before: Names = ()
    """features that were known before the decision, whatever a check suspects"""
    categorical: Names = ()
    """features that are categories though they look like numbers"""
    numeric: Names = ()
    """features that must be numbers; any other value is an error"""
    min_level_count: Count = 5
    """a category's levels seen in fewer rows are pooled as one"""
    max_levels: Count = 100
    """a category keeps at most this many levels, the commonest"""
    images: bool | None = None
    """whether arrays of uint8 with two or three axes are images; null is from 32 pixels a side"""
    actions: Literal["discrete", "continuous"] | None = None
    """discrete or continuous; null goes by the simulator, else the values"""
    action_low: Bounds | None = None
    """lower bounds of continuous actions; null is the least logged"""
    action_high: Bounds | None = None
    """upper bounds of continuous actions; null is the greatest logged"""
    normalize_actions: bool | None = None
    """for RLlib's logs: true if it scaled those bounds to -1 and 1, as it does by default"""
    empty_action: Label | dict[Name, Label] | None = None
    """what a blank action stands for, such as 0 or none; or a value for each column"""
    fallback_action: Label | None = None
    """the one action allowed where a legal flag is false; null is the one logged there"""
    empty_reward: Real | Literal["unknown"] | None = None
    """what a blank reward stands for, such as 0; unknown leaves such last steps out"""
    late_rewards: bool = False
    """true if each reward was logged one row after its action"""
    time_unit: Literal["second", "minute", "hour", "day", "week"] | None = None
    """measure gaps between steps by timestamp, in second ... week"""
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """of times that name none, such as America/Chicago"""
    decimal: Literal[".", ","] | None = None
    """the decimal mark in text files; null recognises it"""
    date_format: str | None = None
    """such as %d/%m/%Y, for dates that could be read in two ways"""
    sheets: Names = ()
    """of an Excel workbook, read in this order; needed where several hold logs"""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """of text files; null is UTF-8"""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.action_low is None) != (self.action_high is None):
            raise ValueError("action_low and action_high must be set together")
        if self.normalize_actions and self.action_low is None:
            raise ValueError("normalize_actions needs the environment's action_low and action_high")
        if self.url and passwords_in(self.url):
            raise ValueError("take the password out of url, and set PGPASSWORD in its place")
        return self
