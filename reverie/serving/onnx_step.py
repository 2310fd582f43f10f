"""All that a policy does in one step, as a torch module with no Python between its operations."""

import math

import torch
from torch import Tensor, nn

from reverie.algos.settings import ActingSettings
from reverie.dataset.spec import ContinuousActions
from reverie.imitator.forest import RESOLUTION, Forest
from reverie.policy import acting
from reverie.policy.agent import Agent


class PolicyStep(nn.Module):
    """`Policy.decide` on encoded rows. Its memory is the carry, the last action, and the waits
    of its guardrails."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.memory, self._learner, self._actions = agent.memory, agent.learner, agent.spec.actions
        self._widths = [agent.memory.carry_width, agent.memory.encoder.action_width]
        self._guard, self._advantages = agent.guard, agent.advantages if agent.is_priced else None
        self._widths.append(agent.guard.width if agent.guard else 0)
        if self._advantages:  # What is built on first use must not be built in a trace.
            _ = self._advantages.worth(torch.zeros(1, agent.memory.width)), self._advantages.prices
        self._threshold = getattr(agent.learner.settings, "bcq_threshold", 0)
        self.trees = Trees(agent.imitator) if agent.imitator and self._threshold else None
        self._draws = getattr(agent.learner.settings, "acting", "greedy") != "greedy"
        offsets = [feature.offset for feature in agent.spec.features]
        self._offsets = torch.tensor(
            offsets, dtype=torch.float64 if any(offsets) else torch.float32
        )

    def examples(self, rows: int, slots: int) -> dict[str, Tensor]:
        """The inputs that this policy takes. Parametric actions come in so many `slots`."""
        spec, actions = self.memory.encoder.spec, self._actions
        inputs = {
            "observation": torch.zeros(rows, *spec.image, dtype=torch.uint8)
            if spec.image
            else torch.zeros(rows, len(spec.features), dtype=self._offsets.dtype),
            "memory": torch.zeros(rows, sum(self._widths)),
            "reward": torch.zeros(rows),
        }
        if actions.kind == "discrete":
            inputs["legal"] = torch.ones(rows, actions.size, dtype=torch.bool)
        elif actions.kind == "parametric":
            inputs["legal"] = torch.ones(rows, slots, dtype=torch.bool)
            inputs["candidates"] = torch.zeros(rows, slots, len(actions.features))
        if self._guard and self._guard.needs_clock:
            inputs["elapsed"] = torch.zeros(rows)
        return inputs | ({"draw": torch.zeros(rows)} if self._draws else {})

    @property
    def outputs(self) -> list[str]:
        return ["action", "next_memory", *["probabilities"] * (self._actions.kind != "continuous")]

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        encoder, actions = self.memory.encoder, self._actions
        carry, previous, waits = inputs["memory"].split_with_sizes(self._widths, 1)
        observation, reward = inputs["observation"].flatten(1), inputs["reward"]
        if self._offsets.dtype == torch.float64:
            observation = (observation - self._offsets).float()
        state, carry = self.memory.step(carry, observation, previous, reward)
        if isinstance(actions, ContinuousActions):
            low, high = torch.tensor(actions.low), torch.tensor(actions.high)
            unit = self._learner.prefer(state[None])[0]
            action = actions.nearest(torch, (low + (unit + 1) / 2 * (high - low)).clamp(low, high))
            return action, torch.cat([carry, encoder.action(action)], 1)

        legal, candidates = inputs["legal"], inputs.get("candidates")
        if guard := self._guard:
            waits = guard.waited(waits, inputs.get("elapsed", torch.ones_like(reward)))
            legal = legal & guard.allowed(waits, observation)
        chances = self._probabilities(state, legal, candidates)
        action = acting.pick(chances, inputs["draw"]) if self._draws else chances.argmax(1)
        memory = torch.cat([carry, encoder.action(action, candidates)], 1)
        if guard and guard.width:
            memory = torch.cat([memory, guard.used(waits, action)], 1)
        # A graph cannot refuse. Where nothing is legal it gives a position that no action has.
        return torch.where(legal.any(1), action, torch.ones_like(legal).sum(1)), memory, chances

    def _probabilities(self, state: Tensor, legal: Tensor, candidates: Tensor | None) -> Tensor:
        settings, encoder = self._learner.settings, self.memory.encoder
        assert isinstance(settings, ActingSettings)
        features = None if candidates is None else encoder.action_features(candidates)[None]
        liked = acting.Preferences(torch, self._learner.prefer(state[None], features)[0], settings)
        if self.trees is not None:
            imitated = self.trees(state, candidates)
            liked = liked._replace(imitated=imitated, log_threshold=math.log(self._threshold))
        if self._advantages:
            legal = liked.affordable(legal, self._advantages.worth(state), self._advantages.prices)
        return liked.chances(legal)


class Trees(nn.Module):
    """The imitator's log probabilities, [rows, actions], up to a constant in each row."""

    def __init__(self, forest: Forest) -> None:
        super().__init__()
        self._depth = int(forest.depth)
        self._group = None if forest.group is None else torch.tensor(forest.group)
        self._roots, self._feature, self._children = (
            torch.tensor(each).long().flatten()
            for each in (forest.roots, forest.feature, forest.children)
        )
        self._threshold, self._value, self._baseline, self._belongs = (
            torch.tensor(each).double()
            for each in (forest.threshold, forest.value, forest.baseline, forest.belongs)
        )

    def forward(self, state: Tensor, candidates: Tensor | None) -> Tensor:
        state = (state * RESOLUTION).round() / RESOLUTION
        if candidates is None:
            return self._scores(state)
        pairs = torch.cat([state[:, None].expand(-1, candidates.shape[1], -1), candidates], 2)
        return -nn.functional.softplus(-self._scores(pairs)[..., 0])

    def _scores(self, inputs: Tensor) -> Tensor:
        inputs, node = inputs.double(), self._roots.expand(*inputs.shape[:-1], -1)
        for _ in range(self._depth):
            above = inputs.gather(-1, self._feature[node]) > self._threshold[node]
            node = self._children[2 * node + above.long()]
        sums = self._value[node] @ self._belongs
        return (self._baseline + (sums if self._group is None else sums[..., self._group])).float()
