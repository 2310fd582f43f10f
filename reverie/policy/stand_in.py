"""The logging policy's stand-in: the worlds' model of it, as an actor."""

from dataclasses import dataclass

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.envs.rollout import Choice, Follower, Situation
from reverie.policy.acting import draw
from reverie.runtime.seeding import generator
from reverie.simulator.behaviour import Cloning, LoggingPolicy, replay
from reverie.simulator.noise import Noise
from reverie.simulator.rows import Rows
from reverie.simulator.worlds import Worlds


@dataclass(frozen=True, eq=False)
class StandIn:
    worlds: Worlds

    def follow(self, lanes: int, rng: np.random.Generator) -> Follower:
        worlds, code, actions = self.worlds, self.worlds.code, self.worlds.spec.actions
        noise = Noise(int(rng.integers(2**63)))
        earlier = worlds.blank_row(torch.zeros(lanes, len(worlds.spec.features)))
        memory, taken = (
            torch.zeros(1, lanes, worlds.behaviour.sizes.memory),
            torch.zeros(lanes, code.size),
        )

        def act(now: Situation) -> Choice:
            nonlocal earlier, memory, taken
            first, row = torch.tensor(now.first), worlds.blank_row(torch.tensor(now.observation))
            worlds.earned(row)[:, 0, 0] = torch.tensor(now.reward).masked_fill(first, torch.nan)
            going = ~first[:, None]
            seen = torch.cat([worlds.encoding.encode(row, earlier, first), taken * going], 1)[None]
            earlier, memory = row, worlds.behaviour.step(memory * going, seen)
            legal = torch.tensor(True if now.legal is None else now.legal)
            logging_policy = LoggingPolicy(code, worlds.behaviour.head(memory, seen), legal)
            if isinstance(actions, ContinuousActions):
                unit = logging_policy.draw(noise)[0]
                taken = code.encode(unit)
                return Choice(actions.from_unit(unit.numpy()), np.full(lanes, np.nan))
            choice = draw(logging_policy.expected()[0].numpy(), rng)
            taken = code.encode(torch.from_numpy(choice.action))
            return choice

        return act

    def decisions(self, episodes: Episodes) -> np.ndarray:
        worlds, actions, rng = self.worlds, self.worlds.spec.actions, generator("stand-in")
        encoded = worlds.encoding.of_logs(Rows.of(episodes, worlds.layout))
        cloning = Cloning.of(worlds.code, encoded, episodes, rng)
        logging_policy = replay(worlds.behaviour, cloning, episodes)
        if isinstance(actions, ContinuousActions):
            return actions.from_unit(logging_policy.draw(Noise(0))[0].numpy())
        return logging_policy.expected()[0].numpy()
