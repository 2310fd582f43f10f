"""Requests that arrive together are answered in one call, which takes little longer than one."""

import asyncio
from collections.abc import Callable
from functools import cached_property

from reverie.policy.arguments import WrongArgument
from reverie.serving.journal import LogFault
from reverie.serving.messages import Answer, Question

MOST_POOLED = 64

Answering = Callable[[list[Question]], list[Answer]]


class Pooling:
    """No request waits for another to come: a pool holds only those that have already arrived."""

    def __init__(self, answering: Answering) -> None:
        self._answering, self._open = answering, _Pool(answering)

    async def answer(self, question: Question) -> Answer:
        if len(self._open.questions) == MOST_POOLED:
            self._open = _Pool(self._answering)
        pool, place = self._open, len(self._open.questions)
        pool.questions.append(question)
        await asyncio.sleep(0)  # The other requests that are ready join the pool here.
        if self._open is pool:
            self._open = _Pool(self._answering)
        return pool.answers[place] if pool.answers else self._answering([question])[0]


class _Pool:
    def __init__(self, answering: Answering) -> None:
        self._answering = answering
        self.questions: list[Question] = []

    @cached_property
    def answers(self) -> list[Answer] | None:
        """None if the pool was refused. Nothing was logged then, so each can be asked alone."""
        try:
            return self._answering(self.questions)
        except (WrongArgument, LogFault):
            return None
