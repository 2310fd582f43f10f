"""`reverie.decide`. It is apart from the other calls, so as to import nothing that trains."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from reverie.nets.guest import as_guest
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import Share, parse
from reverie.serving.batch import decide_open
from reverie.serving.sources import read_source
from reverie.timeline.snapshot import Asked

if TYPE_CHECKING:
    import pandas as pd


@as_guest()
def decide(
    policy: Policy,
    source: Any,
    *,
    at: Any = None,
    episodes: Iterable[Any] | None = None,
    capacity: Mapping[Any, int] | None = None,
    explore: float = 0.0,
    trial: str | None = None,
) -> "pd.DataFrame":
    """Today's work list: each episode's id, action, propensity, advantage, runner_up and reason.

    Args:
        policy: What `fit` or `Policy.load` returned.
        source: Anything that `read_logs` takes. It is read as the policy's own logs were. In flat
            logs, each open episode ends in a row with a blank action.
        at: For a warehouse, the time to decide at. By default it is the latest in the tables.
        episodes: The ids to decide on, in the order wanted. By default, all that are open.
        capacity: The most of each scarce action today, including what the logs show to be used
            already. Other actions keep the policy's own. `{}` lifts every ceiling.
        explore: The share of actions to draw at random, so that later logs can be learnt from.
        trial: The name of a trial. This adds each episode's `arm`, and leaves the control's blank.
    """
    if not isinstance(policy, Policy):
        raise ReverieError(f"Pass a reverie.Policy, not a {type(policy).__name__}.")
    if isinstance(episodes, str):
        raise ReverieError("episodes must be a list of ids.")
    explore, wanted = parse(Share, explore, "explore"), None if episodes is None else [*episodes]
    reading = policy.provenance.reading if policy.provenance else {}
    logs = read_source(policy, source, reading, Asked(at, wanted or ()))
    return decide_open(policy, logs, explore, trial, wanted=wanted, capacity=capacity).to_pandas()
