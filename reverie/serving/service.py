"""The policy behind HTTP. It keeps no episode's state: the caller sends back each `memory`."""

import base64
import json
import uuid
from datetime import UTC, datetime
from typing import IO, Any, NamedTuple

import numpy as np
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, ConfigDict, FiniteFloat
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from reverie.dataset.rows import RowReader
from reverie.policy import Policy
from reverie.policy.arguments import WrongArgument, checking
from reverie.policy.deployed import Decisions

MOST_BYTES = 2**20
NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


class Arrival(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    memory: str | None = None
    """What the episode's last answer held. Null starts an episode."""
    reward: FiniteFloat | None = None
    """What the last action earned."""
    outcomes: dict[str, FiniteFloat] = {}
    """Its other results, such as cost, for the log."""


class Question(Arrival):
    observation: Any
    """The features by column name, or a list of them in order."""
    legal: Any = None
    """The labels of the actions that are allowed, or a mask over them all."""
    candidates: list[list[FiniteFloat]] | None = None
    """For a policy that picks among candidates: each one's features."""
    taken: Any = None
    """The action that was really taken at the last step, if someone overrode the policy."""
    episode: str | int | None = None
    """An id for the log, read when an episode starts. By default one is made up."""


class Ending(Arrival):
    memory: str
    reward: FiniteFloat
    terminated: bool = True
    """False if the episode was only cut short."""


class Answer(BaseModel):
    action: Any
    propensity: float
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
        return cls(
            memory, int(step or 0), name or str(uuid.uuid4() if episode is None else episode)
        )


def create_app(
    policy: Policy, explore: float = 0.0, log: IO[str] | None = None, most_bytes: int = MOST_BYTES
) -> FastAPI:
    """The handlers never wait, so one thread serves them all, and the log's lines stay whole."""
    app = FastAPIOffline(
        title="Reverie",
        redoc_url=None,
        telemetry=NO_TELEMETRY,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=most_bytes)
    service = _Service(policy, explore, log)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "policy": policy.fingerprint.hex()}

    @app.post("/decide")
    async def decide(question: Question) -> Answer:
        """The action for one step of one episode."""
        return service.answer([question])[0]

    @app.post("/decide/batch")
    async def decide_batch(questions: list[Question]) -> list[Answer]:
        """The same for many episodes at once. If one question is at fault, none is answered."""
        try:
            return service.answer(questions)
        except WrongArgument as error:
            raise service.located(questions) or error from None

    @app.post("/end", status_code=204)
    async def end(ending: Ending) -> None:
        """Give the log an episode's last reward."""
        flags = {"terminated": ending.terminated, "truncated": not ending.terminated}
        service.write([_row(ending, Token.read(ending.memory)) | flags])

    @app.exception_handler(WrongArgument)
    async def wrong(_: Request, error: WrongArgument) -> Response:
        return _refusal([{"loc": ["body", error.argument], "msg": str(error)}])

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return _refusal([*error.errors()])

    return app


class _Service:
    def __init__(self, policy: Policy, explore: float, log: IO[str] | None) -> None:
        self._policy, self._explore, self._log = policy, explore, log
        self._reader = RowReader(policy.spec)

    def answer(self, questions: list[Question]) -> list[Answer]:
        tokens = [Token.read(each.memory, each.episode) for each in questions]
        answers = []
        for token, action, chance, memory in zip(
            tokens, *self._decide(questions, tokens), strict=True
        ):
            place = f".{token.step + 1}.{token.episode}" if self._log else ""
            action = action.tolist() if isinstance(action, np.ndarray) else action
            packed = base64.b64encode(memory.to_bytes()).decode() + place
            answers.append(Answer(action=action, propensity=chance, memory=packed))
        if self._log:
            self.write([*map(self._logged, questions, tokens, answers)])
        return answers

    def located(self, questions: list[Question]) -> RequestValidationError | None:
        """The first fault, with the number of its question."""
        for index, question in enumerate(questions):
            try:
                self._decide([question], [Token.read(question.memory)])
            except WrongArgument as error:
                fault = {"loc": ["body", index, error.argument], "msg": str(error)}
                return RequestValidationError([fault])
        return None

    def write(self, rows: list[dict[str, Any]]) -> None:
        if self._log:
            self._log.write("".join(json.dumps(row) + "\n" for row in rows))
            self._log.flush()

    def _decide(self, questions: list[Question], tokens: list[Token]) -> Decisions:
        def column(name: str) -> list[Any] | None:
            values = [getattr(each, name) for each in questions]
            return values if any(value is not None for value in values) else None

        for question in questions if self._log else ():
            with checking("taken"):
                if question.taken is not None:
                    raise ValueError("the log already holds the policy's action for that step")
            with checking("reward"):
                if question.memory is not None and question.reward is None:
                    raise ValueError("the log needs what the last action earned")
        return self._policy.decide(
            [each.observation for each in questions],
            [each.memory for each in tokens],
            column("reward"),
            **{name: column(name) for name in ("legal", "candidates", "taken")},
            explore=self._explore,
        )

    def _logged(self, question: Question, token: Token, answer: Answer) -> dict[str, Any]:
        names = (feature.name for feature in self._policy.spec.features)
        seen = dict(zip(names, self._reader.values(question.observation), strict=False))
        options = {name: x for name in ("legal", "candidates") if (x := getattr(question, name))}
        action = answer.action if isinstance(answer.action, dict) else {"action": answer.action}
        return seen | _row(question, token) | options | action | {"propensity": answer.propensity}


def _row(arrival: Arrival, token: Token) -> dict[str, Any]:
    """A reward comes with the next request, so it stands a row late, and its name says so."""
    now = datetime.now(UTC).isoformat()
    place = {"episode": token.episode, "step": token.step, "timestamp": now}
    return (
        arrival.outcomes
        | place
        | {"late_reward": arrival.reward, "terminated": False, "truncated": False}
    )


def _refusal(faults: list[dict[str, Any]]) -> Response:
    """Without the input, which may not even be valid JSON."""
    shown = [
        {"loc": each["loc"], "msg": each["msg"], "type": each.get("type", "value_error")}
        for each in faults
    ]
    return Response(json.dumps({"detail": shown}), 422, media_type="application/json")
