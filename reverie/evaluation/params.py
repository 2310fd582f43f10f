"""What is reported, and which rules are judged beside the policy."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from reverie.dataset.aim import AimParams
from reverie.runtime.settings import Count, Settings


class RuleParams(Settings):
    always: Any = None
    function: Annotated[str, Field(pattern=r"^rules:\w+$")] | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.always is None) == (self.function is None):
            raise ValueError("a rule is {always: ACTION} or {function: rules:NAME}")
        return self


class EvaluateParams(AimParams):
    episodes: Count | None = None
    """test episodes for each seed, if there is a simulator; null is 100, or 10 for a planner"""
    baseline: str = "data/baseline"
    """a policy to compare with: its folder, or a git tag or commit; an empty folder is none"""
    rules: dict[str, RuleParams] | None = {}  # noqa: RUF012 (pydantic copies it)
    """your own, by name: {always: ACTION}, or {function: "rules:NAME"} from rules.py"""
    tree: bool | None = None
    """distil the policy into a small tree, and judge it; null does if there is no simulator"""
    ship: Literal["network", "tree"] = "network"
    """what data/policy holds: network or tree"""
    gif: bool = False
    """record an episode as data/evaluate/episode.gif"""
