"""Restock a shop's perishable goods each morning, for four weeks.

Demand runs in quiet and busy spells that no single day's row reveals: only the run of sales does.
"""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

ORDERS = {"none": 0, "small": 6, "large": 16}
STORES = {"city": 1.3, "suburb": 1.0, "village": 0.7}  # how much each kind sells
QUIET, BUSY, SPELL_ENDS = 3.0, 12.0, 0.07
PRICE, UNIT_COST, DELIVERY, SPOILS, SHELF = 3.0, 1.5, 2.0, 0.3, 30
THERMOMETER_FAILS, DAYS = 0.15, 28


class Shop(gym.Env):
    metadata = gym.Env.metadata | {
        "action_names": tuple(ORDERS),
        "level_names": {"store": tuple(STORES)},
    }

    def __init__(self) -> None:
        self.action_space = gym.spaces.Discrete(len(ORDERS))
        self.observation_space = gym.spaces.Dict(
            stock=gym.spaces.Box(0, SHELF, ()),
            store=gym.spaces.Discrete(len(STORES)),
            temperature=gym.spaces.Box(-np.inf, np.inf, ()),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self._store = int(self.np_random.integers(len(STORES)))
        self._busy = self.np_random.random() < 0.5
        self._stock = int(self.np_random.integers(8))
        return self._morning(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        rng, order = self.np_random, list(ORDERS.values())[action]
        shelf = min(SHELF, self._stock + order)
        weather = 1 + 0.03 * (self._temperature - 15)
        rate = (BUSY if self._busy else QUIET) * list(STORES.values())[self._store] * weather
        sold = min(shelf, int(rng.poisson(max(rate, 0))))
        waste = int(rng.binomial(shelf - sold, SPOILS))
        self._stock = shelf - sold - waste
        self._busy ^= rng.random() < SPELL_ENDS
        profit = PRICE * sold - UNIT_COST * order - DELIVERY * (order > 0)
        return self._morning(), profit, False, False, {"waste": waste}

    def _morning(self) -> dict[str, Any]:
        self._temperature = round(self.np_random.normal(15, 6), 1)
        reading = np.nan if self.np_random.random() < THERMOMETER_FAILS else self._temperature
        return {
            "stock": np.array(self._stock, np.float32),
            "store": self._store,
            "temperature": np.array(reading, np.float32),
        }


def logging_policy(stock: float) -> list[float]:
    """The shopkeepers' chance of each order: mostly a small one, or none if the shelf is full."""
    return [0.7, 0.25, 0.05] if stock > 8 else [0.1, 0.75, 0.15]


Order = Callable[[dict[str, Any], float | None], str]
"""Gives a morning's order, from its row and the last day's profit."""


def _surely(chosen: str) -> list[float]:
    return [float(name == chosen) for name in ORDERS]


def write_logs(
    path: Path,
    episodes: int,
    seed: int,
    first: int = 0,
    unfinished: bool = False,
    manager: Callable[[int], Order | None] = lambda _: None,
) -> None:
    """The CSV that shopkeepers who follow their habit would leave behind.

    Ids count from `first`. `unfinished` runs stop at a morning whose order is still to be made.
    A `manager` may take over any run, given its id.
    """
    env, rng = gym.make("reverie/Shop-v0"), np.random.default_rng(seed)
    columns = "episode step store stock temperature action propensity reward waste"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns.split(), lineterminator="\n")
        writer.writeheader()
        for episode in range(first, first + episodes):
            morning, _ = env.reset(seed=int(rng.integers(2**63)))
            day, over, profit, order = 0, False, None, manager(episode)
            while not over:
                stock, reading = int(morning["stock"]), float(morning["temperature"])
                row = {"episode": episode, "step": day, "store": list(STORES)[morning["store"]]}
                row |= {"stock": stock, "temperature": f"{reading:.1f}".replace("nan", "")}
                if unfinished and day == episode % DAYS:
                    writer.writerow(row)
                    break
                chances = logging_policy(stock) if order is None else _surely(order(row, profit))
                action = rng.choice(len(ORDERS), p=chances)
                morning, earned, _, over, info = env.step(action)
                profit = float(earned)
                row |= {"action": list(ORDERS)[action], "propensity": chances[action]}
                writer.writerow(row | {"reward": profit, "waste": info["waste"]})
                day += 1
