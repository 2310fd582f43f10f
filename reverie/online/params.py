"""The settings of the online loop, and of the two stages that run it."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from reverie.runtime.settings import (
    Count,
    Index,
    NonNegative,
    Positive,
    Real,
    Settings,
    Share,
    Switch,
)

APEX_PRIORITY = 0.6


class BudgetParams(Settings):
    steps: Count | None = 100_000
    """in the simulator, warm-up included"""
    episodes: Count | None = None
    """finished"""
    updates: Count | None = None
    """gradient steps"""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not (self.steps or self.episodes or self.updates):
            raise ValueError("set at least one of steps, episodes and updates")
        return self


class ReplayParams(Settings):
    capacity: Count = 200_000
    """positions kept; the oldest give way"""
    prioritised: Share | None = None
    """exponent of a transition's error in its chance; 0 is uniform; null is 0, or 0.6 for Ape-X"""
    correction: Share = 0.5
    """exponent of the importance weights that undo that bias"""


class ExplorationParams(Settings):
    kind: Literal["epsilon", "softmax", "gaussian", "own"] | None = None
    """epsilon, softmax, gaussian, or the actor's own noise; null suits the learner"""
    schedule: Literal["constant", "linear", "multiplicative"] = "linear"
    """how the amount falls: constant, linear or multiplicative"""
    start: NonNegative = 1.0
    """the epsilon, temperature, or deviation as a share of half the range"""
    floor: NonNegative = 0.05
    """the least that it falls to"""
    steps: Count = 10_000
    """over which it falls to the floor, if linear; or halves, if multiplicative"""
    burst_every: Count | None = None
    """steps between bursts of random actions"""
    burst_steps: Count = 100
    """length of a burst"""


class ProbeParams(Settings):
    every: Count = 2500
    """steps between evaluations"""
    episodes: Count = 20
    """played in each, on environments of their own"""
    steps: Count | None = None
    """instead, play whole episodes until this many steps"""
    epsilon: Share = 0.0
    """exploration while evaluating"""


class ApeXParams(Settings):
    actors: Count | None = None
    """how many share the lanes; null is the plain loop"""
    evaluators: Count = 2
    """how many take turns to evaluate; a score is known that many evaluations later"""
    pull_every: Count = 400
    """an actor's own steps between pulls of the weights"""
    send_every: Count = 50
    """an actor's own steps between deliveries to the learner"""
    epsilon: Share = 0.4
    """actor i of n explores by epsilon ^ (1 + alpha i / (n - 1)), in place of the schedule"""
    alpha: NonNegative = 7.0
    """0 has every actor explore alike"""

    def amounts(self) -> list[float]:
        """How much each actor explores."""
        actors = self.actors or 0
        return [self.epsilon ** (1 + self.alpha * i / max(actors - 1, 1)) for i in range(actors)]


class LoopParams(Settings):
    budget: BudgetParams = BudgetParams()
    """learning stops at the first of these"""
    lanes: Count = 8
    """environments stepped together"""
    update_interval: Count = 32
    """steps between rounds of updates"""
    updates_per_step: Positive = 0.25
    """gradient steps for each step in the simulator"""
    apex: ApeXParams = ApeXParams()
    """actors and evaluators of their own, on the cluster if there is one"""
    replay: ReplayParams = Field(default=ReplayParams(), validate_default=True)
    """the buffer"""
    exploration: ExplorationParams = ExplorationParams()
    """while learning"""
    evaluation: ProbeParams = ProbeParams()
    """while learning; the best policy found is the one saved"""
    score_bar: Real | None = None
    """the evaluation score that solves the task; null is the environment's own"""
    stop_when_solved: bool = True
    """or else go on to the end of the budget"""
    test_episodes: Count = 50
    """for the final scores"""

    @field_validator("replay")
    @classmethod
    def _apex_prioritises(cls, replay: ReplayParams, info: ValidationInfo) -> ReplayParams:
        if replay.prioritised is None and info.data.get("apex", ApeXParams()).actors:
            return replay.model_copy(update={"prioritised": APEX_PRIORITY})
        return replay

    @model_validator(mode="after")
    def _each_actor_has_a_lane(self) -> Self:
        if (self.apex.actors or 0) > self.lanes:
            raise ValueError(f"each of apex.actors needs a lane, so raise lanes from {self.lanes}")
        return self


class LoggingParams(Settings):
    from_episode: Index = 0
    """start logging once this many episodes are over"""
    from_score: Real | None = None
    """and an evaluation has reached this"""
    extra_episodes: Index = 0
    """logged by the frozen policy, once learning has stopped"""
    while_learning: bool = True
    """false logs the extra episodes alone"""


class BehaviourParams(Settings):
    run: Switch = ()
    """[on] adds this stage; point logs.path at data/behaviour/logs to learn from it"""
    policy: str = "data/behaviour_policy"
    """a saved policy to log instead of learning one; an empty folder is none"""
    memory: Literal["none", "stack"] = "none"
    """none, or a stack of 4 steps"""
    warm_up: Count = 1000
    """random steps, from which features and rewards take their scale"""
    logging: LoggingParams = LoggingParams()
    """which episodes become logs"""
    loop: LoopParams = LoopParams()
    """the online loop"""
    algo: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """its own learner; null is the algorithm's default, and constraints are off"""


class FinetuneParams(Settings):
    run: Switch = ()
    """[on] adds this stage"""
    learning_rate: Positive | None = None
    """null is the offline learner's starting rate"""
    keep_constraints: bool = False
    """go on with BCQ, the support penalty, and the CQL or cloning term"""
    warm_up: Index = 0
    """random steps before the policy takes over"""
    loop: LoopParams = LoopParams(
        budget=BudgetParams(steps=20_000), exploration=ExplorationParams(start=0.1)
    )
    """the online loop"""

    @field_validator("loop", mode="before")
    @classmethod
    def _keeps_its_own_defaults(cls, loop: Any) -> Any:
        """Where params.yaml names only some of the loop's keys."""
        if not isinstance(loop, dict):
            return loop
        own = cls.model_fields["loop"].default.model_dump(include={"budget", "exploration"})
        given = {key: loop.get(key, {}) for key in own}
        return loop | {k: own[k] | x if isinstance(x, dict) else x for k, x in given.items()}
