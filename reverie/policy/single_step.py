"""A greedy agent's step for one observation, in a fraction of the general path's time."""

import math
from functools import partial

import numpy as np
import torch

from reverie.dataset.spec import ContinuousActions
from reverie.imitator.forest import tree_inputs
from reverie.nets.guest import as_guest
from reverie.nets.trace import Trace
from reverie.policy import acting
from reverie.policy.agent import Agent


class SingleStep:
    """Computes on fixed memory, so it serves one thread at a time."""

    @as_guest()
    @torch.inference_mode(False)  # whose tensors could not be written to outside it
    def __init__(self, agent: Agent) -> None:
        memory, encoder = agent.memory, agent.memory.encoder
        self._agent, self._actions = agent, agent.spec.actions
        self._threshold = getattr(agent.learner.settings, "bcq_threshold", 0)
        widths = [memory.carry_width, encoder.action_width]
        inputs = (
            torch.zeros(1, sum(widths)),
            torch.zeros(1, len(agent.spec.features)),
            torch.zeros(1),
        )
        recalled, observation, reward = inputs

        def forward() -> tuple[torch.Tensor, ...]:
            carry, previous = recalled.split_with_sizes(widths, 1)
            state, carry = memory.step(carry, observation, previous, reward)
            return state, carry, agent.learner.prefer(state[None])[0]

        with torch.no_grad():
            with Trace() as self._trace:
                outputs = forward()
            for each in inputs:
                each += torch.arange(each.numel()).cos().abs() + 1
            self._trace()
            self.is_faithful = all(
                map(partial(torch.allclose, atol=1e-4, rtol=1e-3), outputs, forward())
            )
            """Whether the trace gave what torch does, on other numbers than it was made with."""
        self._recalled, self._observation, self._reward = (each.numpy() for each in inputs)
        self._state, self._carry, self._scores = (each.detach().numpy() for each in outputs)
        self._everything = np.ones(self._actions.size, bool)
        if not isinstance(self._actions, ContinuousActions):
            self._encoded = agent.encode(np.arange(self._actions.size), None).numpy()

    @staticmethod
    def suits(agent: Agent) -> bool:
        learner, spec = agent.learner, agent.spec
        plain = spec.image is None and spec.actions.kind != "parametric" and agent.members == 1
        greedy = getattr(learner.settings, "acting", "greedy") == "greedy"
        on_cpu = learner.setup.placement.device.type == "cpu"
        plain &= agent.guard is None and not agent.is_priced
        return plain and greedy and on_cpu and learner.recordable and SingleStep(agent).is_faithful

    def __call__(
        self, recalled: np.ndarray, observation: np.ndarray, reward: float, legal: np.ndarray | None
    ) -> tuple[np.ndarray | np.intp, np.ndarray]:
        """The action, and what to recall next: the carry, then that action encoded."""
        self._recalled[0], self._observation[0], self._reward[0] = recalled, observation, reward
        if self._trace.calls_torch:
            with as_guest(), torch.no_grad():
                self._trace()
        else:
            self._trace()
        if isinstance(self._actions, ContinuousActions):
            actions = self._actions.from_unit(self._scores)
            with as_guest():
                action, encoded = actions[0], self._agent.encode(actions, None).numpy()[0]
        else:
            action = self._best(legal)
            encoded = self._encoded[action]
        return action, np.concatenate([self._carry[0], encoded])

    def _best(self, legal: np.ndarray | None) -> np.intp:
        imitator, options = self._agent.imitator, self._everything if legal is None else legal
        if imitator is not None and self._threshold:
            imitated = imitator.row_scores(tree_inputs(self._state[0], None))
            least, best = math.log(self._threshold), self._scores.argmax()
            if legal is None and imitated[best] >= imitated[imitated.argmax()] + least:
                return best  # the usual case, which spares several calls
            options = acting.options(np, options, imitated, least)
        return acting.best(np, self._scores[0], options)
