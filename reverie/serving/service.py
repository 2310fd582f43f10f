"""The policy behind HTTP. It keeps no episode's state: the caller sends back each `memory`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from reverie.policy import Decisions, Policy
from reverie.policy.advice import Advice
from reverie.policy.arguments import WrongArgument
from reverie.serving.decision_log import Conflict, DecisionLog
from reverie.serving.journal import LogFault, Row
from reverie.serving.messages import Answer, Ending, Question, Token
from reverie.serving.pooling import Pooling

MOST_BYTES = 2**20
NO_TELEMETRY = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)


def create_app(
    policy: Policy, explore: float = 0.0, log: Path | None = None, most_bytes: int = MOST_BYTES
) -> FastAPI:
    """The handlers are coroutines, so one thread serves them all and the policy needs no lock."""
    app = FastAPIOffline(
        title="Reverie",
        redoc_url=None,
        telemetry=NO_TELEMETRY,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=most_bytes)
    decisions = DecisionLog(log, policy) if log else None
    service = _Service(policy, explore, decisions)
    pooling = Pooling(service.answer)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """A 503 while the log cannot be written."""
        if decisions:
            decisions.probe()
        return {"status": "ok", "policy": policy.fingerprint.hex()}

    @app.post("/decide")
    async def decide(question: Question) -> Answer:
        """The action for one step of one episode."""
        return await pooling.answer(question)

    @app.post("/decide/batch", response_model=list[Answer])
    async def decide_batch(questions: list[Question]) -> Any:
        """The same for many episodes at once. If one question is at fault, none is answered."""
        try:
            return service.answer(questions)
        except Conflict as error:
            return _refused(error, error.index)
        except WrongArgument as error:
            return service.located(questions) or _refused(error)

    @app.post("/end", status_code=204)
    async def end(ending: Ending) -> None:
        """Give the log an episode's last reward."""
        token = Token.read(ending.memory)
        if decisions:
            decisions.ended(ending, token)

    @app.exception_handler(WrongArgument)
    async def wrong(_: Request, error: WrongArgument) -> Response:
        return _refused(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return _refusal([*error.errors()], 422)

    @app.exception_handler(LogFault)
    async def unlogged(_: Request, error: LogFault) -> Response:
        return JSONResponse({"status": "failing", "detail": str(error)}, 503)

    return app


class _Service:
    def __init__(self, policy: Policy, explore: float, log: DecisionLog | None) -> None:
        self._policy, self._explore, self._log = policy, explore, log

    def answer(self, questions: list[Question]) -> list[Answer]:
        tokens, rows, ((labels, propensities, memories), advice_on) = self._decide(questions)
        drawn = [*map(_plain, labels)]
        given = [*zip(drawn, propensities.tolist(), strict=True)]
        if self._log:
            given = self._log.decided(tokens, rows, given)
        answers, advice = [], advice_on([action for action, _ in given])
        for index, (action, chance) in enumerate(given):
            memory, offered = memories[index], questions[index].candidates
            lead, other, reason = (each[index] for each in advice)
            if action != drawn[index]:  # a retry, whose first answer stands
                memory = self._policy.having_taken(memory, offered[action] if offered else action)
            packed = tokens[index].following(memory.to_bytes(), self._log is not None)
            why = {"advantage": None if np.isnan(lead) else float(lead), "runner_up": _plain(other)}
            answers.append(
                Answer(action=action, propensity=chance, **why, reason=reason, memory=packed)
            )
        return answers

    def located(self, questions: list[Question]) -> Response | None:
        """The first fault, with the number of its question."""
        for index, question in enumerate(questions):
            try:
                self._decide([question])
            except WrongArgument as error:
                return _refused(error, index)
        return None

    def _decide(
        self, questions: list[Question]
    ) -> tuple[list[Token], list[Row], tuple[Decisions, Callable[[Sequence[Any]], Advice]]]:
        """Nothing is logged yet."""

        def column(name: str) -> list[Any] | None:
            values = [getattr(each, name) for each in questions]
            return values if any(value is not None for value in values) else None

        tokens = [Token.read(each.memory, each.episode) for each in questions]
        decisions = self._policy.deliberate(
            [each.observation for each in questions],
            [each.memory for each in tokens],
            column("reward"),
            **{name: column(name) for name in ("legal", "candidates", "taken", "at")},
            explore=self._explore,
        )
        return tokens, [*map(self._log.asked, questions, tokens)] if self._log else [], decisions


def _plain(action: Any) -> Any:
    return action.tolist() if isinstance(action, np.ndarray) else action


def _refused(error: WrongArgument, *place: int) -> Response:
    fault = {"loc": ["body", *place, error.argument], "msg": str(error)}
    return _refusal([fault], 409 if isinstance(error, Conflict) else 422)


def _refusal(faults: list[dict[str, Any]], status: int) -> Response:
    """Without the input, which may not even be valid JSON."""
    shown = [
        {"loc": each["loc"], "msg": each["msg"], "type": each.get("type", "value_error")}
        for each in faults
    ]
    return Response(json.dumps({"detail": shown}), status, media_type="application/json")
