"""What the service is asked, and what it answers."""

import base64
import uuid
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from reverie.policy.arguments import checking

Amount = Annotated[FiniteFloat, Field(ge=-1e38, le=1e38)]
"""Logs are learnt from in float32."""


class Arrival(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    memory: str | None = None
    """What the episode's last answer held. Null starts an episode."""
    reward: Amount | None = None
    """What the last action earned."""
    outcomes: dict[str, Amount] = {}
    """Its other results, such as cost, for the log."""


class Question(Arrival):
    observation: Any
    """The features by column name, or a list of them in order."""
    legal: Any = None
    """The labels of the actions that are allowed, a mask over them all, or "all"."""
    candidates: list[list[FiniteFloat]] | None = None
    """For a policy that picks among candidates: each one's features."""
    taken: Any = None
    """The action that was really taken at the last step, if someone overrode the policy."""
    at: str | FiniteFloat | None = None
    """The time, for guardrails with a window. It may also be in the observation, as in the logs."""
    episode: str | int | None = None
    """An id for the log, read when an episode starts. By default one is made up."""


class Ending(Arrival):
    memory: str
    reward: Amount
    terminated: bool = True
    """False if the episode was only cut short."""


class Answer(BaseModel):
    action: Any
    propensity: float
    advantage: float | None
    runner_up: Any
    reason: str
    memory: str


class Token(NamedTuple):
    """A memory as it travels: base64, and then its place in the log if there is one."""

    memory: bytes | None
    step: int
    episode: str

    @classmethod
    @checking("memory")
    def read(cls, text: str | None, episode: str | int | None = None) -> "Token":
        packed, step, name = [*(text or "").split(".", 2), "", ""][:3]
        memory = None if text is None else base64.b64decode(packed, validate=True)
        if step and not (step.isdecimal() and name):
            raise ValueError("it is not whole")
        return cls(
            memory, int(step or 0), name or str(uuid.uuid4() if episode is None else episode)
        )

    def following(self, memory: bytes, logged: bool) -> str:
        return base64.b64encode(memory).decode() + f".{self.step + 1}.{self.episode}" * logged
