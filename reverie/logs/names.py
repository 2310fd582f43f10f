"""The names that people and tools give their columns."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from reverie.dataset.arithmetic import operands
from reverie.dataset.spec import Feature
from reverie.dataset.values import name_key
from reverie.logs.params import ColumnsParams, LogsParams
from reverie.runtime.errors import ReverieError, suggestion

# Within a role, the first name present wins. Underscores, spaces and case do not count.
_USUAL = {
    "episode": "episode episode_id eps_id ep_id ep episode_index episode_idx episode_number "
    "episode_num episode_no mdp_id trajectory trajectory_id traj_id traj rollout_id rollout "
    "session_id session sequence_id episode_name",
    "step": "sequence_number step step_id step_index step_idx step_number step_num step_no "
    "time_step transition_number frame_index seq",
    "time": "timestamp datetime event_time logged_at created_at ts date time",
    "action": "action actions act action_id action_taken action_name chosen_action decision arm "
    "treatment",
    "reward": "reward rewards rew late_reward",
    "terminated": "terminated terminateds terminations termination is_terminated is_terminal "
    "terminal terminals not_terminal",
    "truncated": "truncated truncateds truncations truncation is_truncated timeout timeouts "
    "timed_out timelimit.truncated",
    "done": "episode_terminals done dones is_done episode_end episode_done not_done",
    "start": "episode_starts episode_start is_first is_start new_episode",
    "closing": "is_last",
    "propensity": "propensity propensity_score action_prob action_probability pscore "
    "behavior_prob behaviour_prob logging_prob action_logp log_prob logp action_probs "
    "action_probabilities all_action_probabilities",
    "legal": "legal legal_actions legal_mask action_mask possible_actions_mask possible_actions "
    "valid_actions available_actions allowed_actions",
    "next_legal": "next_legal final_legal next_legal_actions next_action_mask next_mask "
    "possible_next_actions_mask possible_next_actions",
    "candidates": "candidates candidate_actions action_candidates",
    "policy_id": "policy_id policy policy_name policy_version logging_policy",
    "cluster": "",  # A column called cluster is more often a customer's segment.
    "weight": "sample_weight sample_weights sampling_weight survey_weight",
}
# These mean something else just as often, so `roles` takes them only where the values agree.
_DOUBTFUL = {
    "episode": "user_id customer_id patient_id player_id game_id run_id user customer patient",
    "step": "t day period round turn week tick",
    "time": "time t",
    "action": "a",
    "reward": "r",
}
USUAL = {role: names.replace("_", "").split() for role, names in _USUAL.items()}
DOUBTFUL = {role: names.replace("_", "").split() for role, names in _DOUBTFUL.items()}

LATE = "latereward"
NEGATED = ("notterminal", "notdone")
LOGARITHMIC = ("actionlogp", "logprob", "logp")
MAY_INCLUDE_TIME_OUTS = ("terminal", "terminals", "notterminal")

LIKE_AN_ID = re.compile(
    r"(.*[_.])?(id|code|key|no|number|uuid|zip|sku)|.*(user|customer|patient)(id)?"
)
LIKE_AN_AMOUNT = re.compile(
    r".*(price|amount|bid|dose|dosage|quantity|qty|budget|cents|setpoint).*"
)
STREAM = re.compile(r"(sub|vec|vector)?_?(env|environment)_?(id|idx|index|no|num|number|rank)?")
"""One of several environments that were played side by side, each for many episodes."""
WEIGHT = re.compile(
    r"(sample|sampling|survey|row|freq|frequency|importance|instance|example)_?(weights?|wt)"
)
"""Some of these may weigh steps for a learner, and not say how episodes were sampled."""
BASELINE = {"before", "baseline", "pre", "prior", "initial", "start", "opening", "prev", "previous"}
COST = re.compile(
    r".*(cost|fee|expense|spend|refund|returns|penalt|cogs|tax|discount|shipping|claim|payout).*"
)
CALENDAR = re.compile(
    r"(.*_)?(year|quarter|month|week|day|date|hour|minute|weekday|dow|time|epoch)(_.*)?"
)
ORDINAL = re.compile(r"first|second|third|initial|final")
ACTION_PART = re.compile(r"(actions?|act)[_.\[]?\d+\]?")
OBSERVATION = re.compile(
    r"(obs|observations?)([_.\[/].+|\d+)?|(state_features?|states?)[_.\[]?\d+]?"
)
ABOUT_THE_OBSERVATION = re.compile(r"(obs|observation)_(date|time|timestamp|id|count|number)")
OBSERVATION_IF_NESTED = re.compile(r"state_features|states?|features|context")
NEXT = re.compile(r"(?:next|(?:new|final)(?=[_.]?(?:obs|state)))[_.]?(.+)|(.+)_next")
NEVER_FEATURES = {
    "a row number": re.compile(r"unnamed:_\d+|_?index(_level_\d+_)?|row(_id|_number)?|id"),
    "known only after the action": re.compile(
        r"next[_.](obs|state|action|reward).*|new_obs|returns?(_to_go)?|episode_(returns?|length)"
        r"|(total|cumulative)_reward|value_targets|advantages|vf_preds|q_values?|action_dist_inputs"
    ),
    "bookkeeping": re.compile(
        r"infos?([./].+)?|metrics|time_diff|ds|unroll_id|agent_index|split|reverie_log"
    ),
}


@lru_cache(maxsize=2**15)
def squeezed(name: str) -> str:
    return name_key(name).replace("_", "")


def are_numbered(names: Iterable[str]) -> bool:
    """Whether they differ only by a number, as x_0 and x_1 do."""
    return len({re.sub(r"\d+", "", name_key(name)) for name in names}) == 1


def matching(patterns: Iterable[str], names: Collection[str]) -> list[str]:
    """The names that the patterns stand for, in the patterns' order. An exact name comes first."""
    found: list[str] = []
    for pattern in patterns:
        found += [pattern] if pattern in names else (n for n in names if fits((pattern,), n))
    return list(dict.fromkeys(found))


def named(setting: str, patterns: Iterable[str], names: Collection[str], file: str) -> list[str]:
    """As `matching`, where each pattern must match: a column, or the values inside a map."""
    found = []
    for pattern in filter(None, patterns):
        if not (matches := matching([pattern], names) or matching([f"{pattern}.*"], names)):
            hint = suggestion(pattern, list(names)[:50])
            raise ReverieError(f"logs.{setting} names {pattern}, which {file} lacks. {hint}")
        found += in_numbered_order(matches)
    return list(dict.fromkeys(found))


def in_numbered_order(names: list[str]) -> list[str]:
    """x_0, x_1, x_10, x_2 by their numbers. Any other names keep the file's order."""
    if not are_numbered(names):
        return names
    return sorted(names, key=lambda name: [*map(int, re.findall(r"\d+", name))])


def fits(patterns: tuple[str, ...], name: str) -> bool:
    return bool(patterns and _compiled(patterns).match(name_key(name)))


def is_baseline(name: str, others: Iterable[str]) -> bool:
    """Whether it is called the earlier reading of one of the others, as score_before is."""
    words, *theirs = (set(re.split(r"[_.]", name_key(each))) for each in (name, *others))
    return bool(words & BASELINE) and any(words - BASELINE <= x for x in theirs if not x & BASELINE)


def vouched_for(feature: Feature, patterns: tuple[str, ...]) -> bool:
    """To name a list or a map is to name all that it holds."""
    parents = (feature.name[: mark.start()] for mark in re.finditer(r"[.\[]|$", feature.name))
    return any(fits(patterns, name) for name in parents)


def role_of(name: str, params: LogsParams) -> str | None:
    """The role that a column may have, by its name alone."""
    return _role_of(name, params.columns)


def roles_among(names: Iterable[str], params: LogsParams) -> int:
    return len({role_of(name, params) for name in names} - {None})


def names_any(names: Iterable[str], params: LogsParams) -> bool:
    """Whether the settings name one of these as the action or the reward."""
    given = (*(params.columns.action or ()), *operands(params.columns.reward or ""))
    return any(fits(given, name) for name in names)


def dotted_names(params: LogsParams) -> list[str]:
    """The settings' names that may be of a value inside a map."""
    given = [
        x
        for _, value in params.columns
        for x in ([value] if isinstance(value, str) else value or ())
    ]
    names = (*given, *operands(params.columns.reward or ""), *params.outcomes)
    return [name_key(name) for name in names if "." in name]


def holds_labels(name: str, params: LogsParams) -> bool:
    """Whether a column's exact spelling may matter, so that a parser must leave it as text."""
    roles = ("episode", "action", "legal", "next_legal", "policy_id", "cluster")
    listed = (*params.categorical, *(stage.action for stage in params.stages))
    return role_of(name, params) in roles or fits(listed, name)


@lru_cache(maxsize=2**15)  # Asked of every column of every batch.
def _role_of(name: str, columns: ColumnsParams) -> str | None:
    for role, given in columns:
        if given and fits((given, *operands(given)) if isinstance(given, str) else given, name):
            return role
    for table in (USUAL, DOUBTFUL):
        for role, names in table.items():
            if squeezed(name) in names:
                return role
    return None


@lru_cache
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Only * is special: brackets are part of names such as obs[0]."""
    parts = (".*".join(map(re.escape, name_key(pattern).split("*"))) for pattern in patterns)
    return re.compile(f"(?:{'|'.join(parts)})$", re.DOTALL)
