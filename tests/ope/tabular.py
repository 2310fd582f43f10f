"""A small random decision process, whose values are known exactly."""

import numpy as np

from tests.pipeline import make_episodes

STATES, ACTIONS, HORIZON, GAMMA = 3, 2, 5, 0.9


class Tabular:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.moves = rng.dirichlet(np.ones(STATES), (STATES, ACTIONS))
        self.ending = rng.uniform(0, 0.3, (STATES, ACTIONS))
        self.reward = rng.normal(size=(STATES, ACTIONS))
        self.logging = rng.dirichlet(np.full(ACTIONS, 20), STATES)
        self.policy = 0.15 + 0.7 * np.eye(ACTIONS)[self.reward.argmax(1)]
        self.value = self.value_of(self.policy)

    def q_of(self, policy):
        """By the number of steps left."""
        q = [np.zeros((STATES, ACTIONS))]
        for _ in range(HORIZON):
            onward = self.moves @ (policy * q[-1]).sum(1)
            q.append(self.reward + GAMMA * (1 - self.ending) * onward)
        return q

    def value_of(self, policy):
        return (policy * self.q_of(policy)[-1]).sum(1).mean()

    def episodes(self, count, rng):
        def draw(chances):
            return (chances.cumsum(1) > rng.random((count, 1))).argmax(1)

        states, actions = [rng.integers(STATES, size=count)], []
        for _ in range(HORIZON + 1):
            actions.append(draw(self.logging[states[-1]]))
            states.append(draw(self.moves[states[-1], actions[-1]]))
        states, actions = np.transpose(states[:-1]), np.transpose(actions)
        ends = (rng.random(states.shape) < self.ending[states, actions])[:, :HORIZON]
        lengths = np.where(ends.any(1), ends.argmax(1) + 1, HORIZON)
        rewards = self.reward[states, actions] + rng.normal(0, 0.5, states.shape)
        kept = np.arange(HORIZON + 1) <= lengths[:, None]
        return make_episodes(
            [each[:length] for each, length in zip(rewards, lengths, strict=True)],
            terminated=ends.any(1),
            observation=states[kept][:, None],
            action=actions[kept],
            propensity=self.logging[states, actions][kept],
        )
