"""Settings that several algorithms share. An algorithm's own stand in its file."""

from typing import Annotated, Literal

from pydantic import Field

from reverie.runtime.settings import Count, NonNegative, Positive, Real, Settings, Share

PER_MEMBER = {
    "bcq_threshold",
    "support_penalty",
    "cql_weight",
    "bc_weight",
    "critic_bc_weight",
    "kl_weight",
    "tau",
    "expectile",
    "advantage_temperature",
}
"""Settings in which the members of one population may differ."""


class AlgoSettings(Settings):
    gamma: Share = 0.99
    """the discount, for training only; null aims at what evaluate.gamma judges"""
    batch_size: Count = 256
    """rows in a minibatch"""
    hidden: tuple[Count, ...] = (64, 64)
    """layer widths"""
    learning_rate: Positive = 2e-3
    """at the start; it decays to zero along a cosine"""
    optimiser: Literal["adam", "rmsprop", "sgd"] = "adam"
    """adam, rmsprop or sgd"""
    weight_decay: NonNegative = 0.0
    """decoupled, as in AdamW"""
    accumulate: Count = 1
    """minibatches averaged into one optimiser step"""
    clip_gradient: Positive | None = None
    """the longest that a member's gradient may be"""


class CriticSettings(AlgoSettings):
    layer_norm: bool = False
    """LayerNorm in the critics, which bounds the values that they give to unlogged actions"""


class ValueSettings(CriticSettings):
    """For algorithms that learn what actions are worth."""

    support_penalty: NonNegative = 0.0
    """cost of leaving the logged states; 0 is off"""
    n_step: Count = 1
    """logged rewards to add up before bootstrapping"""
    discount_by_gap: bool = False
    """discount by gamma to the power of the logged time gap"""
    reward_scale: Positive | None = None
    """multiplies rewards; by default, to a mean size of 0.1"""
    reward_clip: Positive | None = None
    """clip rewards to plus or minus this, before scaling"""
    critics: Count = 2
    """value networks in each learner"""
    combine: Literal["min", "mean"] = "min"
    """how the critics' values are joined: min or mean"""
    shared_encoder: bool = False
    """the critics share every layer but the last"""
    bootstrap: Annotated[Share, Field(gt=0)] = 1.0
    """share of the transitions that each critic learns from"""
    tau: Annotated[Share, Field(gt=0)] = 0.02
    """how far the target network moves at each update"""
    target_period: Count | None = None
    """instead, copy it whole every so many updates"""


class ActingSettings(Settings):
    """For algorithms with discrete actions."""

    acting: Literal["greedy", "epsilon", "softmax"] = "greedy"
    """how the policy picks: greedy, epsilon or softmax"""
    epsilon: Share = 0.05
    """chance of a random action, when acting is epsilon"""
    temperature: Positive = 1.0
    """divides the values, when acting is softmax"""


class QSettings(ValueSettings, ActingSettings):
    """For Q-learners with discrete or parametric actions."""

    bcq_threshold: Share = 0.3
    """allow action a where p(a) / max p reaches this; 0 is off"""
    cql_weight: NonNegative = 0.02
    """conservatism: pushes down the value of unlogged actions"""
    double: bool = True
    """the online network picks the target's action"""
    dueling: bool = False
    """learn a state's value and each action's advantage apart"""
    sarsa: bool = False
    """back up the logged next action instead of the best"""
    reward_boost: dict[str | int, Real] = {}  # noqa: RUF012 (pydantic copies it)
    """added to the reward of each named action"""
    support_penalty: NonNegative = 1.0
    critics: Count = 1
    tau: Annotated[Share, Field(gt=0)] = 0.05


class WeightedActorSettings(ValueSettings):
    """For algorithms that imitate the logged actions, the better ones more."""

    advantage_temperature: Positive = 4.0
    """in deviations of the advantage; lower imitates only the best"""
