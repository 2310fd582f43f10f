"""Ape-X (Horgan et al. 2018): actors and evaluators on workers, and the one learner here.

Each actor plays a share of the lanes, and the learner takes their steps side by side, as if from
one vector environment. Actors play ahead while it learns, but by a fixed number of rounds and not
freely as in the paper, so that `updates_per_step` holds and a run can be repeated to the byte.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reverie.algos.ppo import OnPolicyLearner
from reverie.envs.rollout import Step
from reverie.envs.spread import shares, side_by_side
from reverie.online.actors import ApeXActor, Blueprint, Evaluator, Lived, weights_of
from reverie.online.loop import OnlineLoop, Probe
from reverie.online.replay import NOWHERE
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive
from reverie.runtime.workers import Host, InProcess, Promise, Worker, surviving

ROUNDS_AHEAD = 2


class Post:
    """A worker and its queue of requests. If it dies, a new one is asked all that it left."""

    def __init__(self, start: Callable[[Any], Worker], method: str) -> None:
        """`start` is given the post's last answer, or None."""
        self._start, self._method, self._last = start, method, None
        self._worker, self._asked = start(None), deque[tuple[tuple[Any, ...], Promise]]()

    def ask(self, *arguments: Any) -> None:
        self._asked.append((arguments, self._worker.ask(self._method, *arguments)))

    def answer(self) -> Any:
        """To the oldest request."""
        self._last = surviving(lambda: self._asked[0][1](), self._replace)
        self._asked.popleft()
        return self._last

    def close(self) -> None:
        self._worker.stop()

    def _replace(self) -> None:
        self._worker.stop()
        self._worker, unanswered, self._asked = self._start(self._last), self._asked, deque()
        for arguments, _ in unanswered:
            self.ask(*arguments)


class ApeXLoop(OnlineLoop):
    def learn(self) -> None:
        if isinstance(self.agent.learner, OnPolicyLearner):
            raise ReverieError(
                f"{self.agent.learner.name} learns only from its newest policy, which Ape-X's "
                "actors do not have. Set loop.apex.actors to null, or change the algorithm."
            )
        self._host: Host = self.view.simulator.cluster or InProcess()
        self._blueprint = Blueprint.of(self.view, self.trainer)
        self._probes, self._evaluators = deque[Probe](), deque[Post]()
        try:
            for _ in range(self.params.apex.evaluators):
                self._evaluators.append(Post(self._start_evaluator, "score"))
            super().learn()
        finally:
            for evaluator in self._evaluators:
                evaluator.close()

    def _experience(self) -> Generator[tuple[Tensor, Step], None, None]:
        amounts = self.params.apex.amounts()
        actors = [
            Post(partial(self._start_actor, share, amount), "play")
            for share, amount in zip(shares(self.params.lanes, len(amounts)), amounts, strict=True)
        ]
        try:
            for lived in self._rounds(actors):
                self._losses = lived.loss
                yield torch.from_numpy(lived.state), lived.step
        finally:
            for actor in actors:
                actor.close()

    def _rounds(self, actors: list[Post]) -> Iterator[Lived]:
        """The actors' steps, side by side. They are not asked to play past the step budget."""
        lanes, budget, asked = self.params.lanes, self.params.budget.steps, deque[range]()
        length = -(-self.params.apex.send_every * len(actors) // lanes)
        while True:
            newest = self._host.publish(weights_of(self.agent.learner))
            while len(asked) < ROUNDS_AHEAD:
                now = self.tally.steps + lanes * sum(map(len, asked))
                stop = now + lanes * length
                # The loop takes one more step than it uses, to find that it is done.
                clock = range(now, min(stop, budget + lanes) if budget else stop, lanes)
                if not clock and asked:
                    break
                asked.append(clock or range(now, now + 1))
                for actor in actors:
                    actor.ask(asked[-1], newest)
            asked.popleft()
            deliveries = [actor.answer()[:-1] for actor in actors]
            yield from map(side_by_side, zip(*deliveries, strict=True))

    def _remember(self, state: Tensor, step: Step) -> None:
        super()._remember(state, step)
        at = self.trainer.replay.completed
        if self.params.replay.prioritised and (whole := at != NOWHERE).any():
            self.trainer.replay.reprioritise(at[whole], self._losses[whole])

    def _evaluate(self) -> None:
        """Hand the weights to the next evaluator, once it has reported on the last that it had."""
        if len(self._probes) == len(self._evaluators):
            self._hear_evaluator()
        evaluator = self._evaluators[len(self._probes)]
        self._probes.append(self._probe())
        evaluator.ask(self.tally.steps, self._host.publish(weights_of(self.agent.learner)))

    def _conclude(self) -> None:
        super()._conclude()
        while self._probes:
            self._hear_evaluator()

    def _hear_evaluator(self) -> None:
        self._report(self._probes.popleft(), self._evaluators[0].answer())
        self._evaluators.rotate(-1)

    def _exploration(self) -> float:
        return float(np.mean(self.params.apex.amounts()))

    def _start_actor(self, share: slice, amount: float, last: list[Lived] | None) -> Worker:
        seed = derive(self._seed, "actor", share.start, self.tally.steps)
        lanes, spare = share.stop - share.start, last[-1] if last else None
        return self._host.start(
            ApeXActor, self._blueprint, lanes, amount, self.explorer.warm_up, seed, spare
        )

    def _start_evaluator(self, last: float | None) -> Worker:
        return self._host.start(Evaluator, self._blueprint, self._seed)
