"""Returns, less what could be foreseen before their episodes began (Deng et al. 2013).

Arms that were drawn at random foresee the same on average, so this takes noise out of their
difference and leaves its mean alone, however poor the forecast is.
"""

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.policy.agent import Agent

FOLDS, FEWEST, MOST_COVARIATES = 5, 50, 500
TRUST = 10.0
"""The simulator's forecast is scaled by this, so that the ridge hardly shrinks it."""


@torch.no_grad()
def covariates(agent: Agent, episodes: Episodes) -> np.ndarray:
    """[episodes, columns]: each first observation, and the return that the simulator expects."""
    memory, first = agent.memory, torch.from_numpy(episodes.observation[episodes.starts])
    if not len(memory.shown) or memory.image is not None:
        return np.zeros((len(episodes), 0))
    blank = (torch.zeros(len(first), x) for x in (memory.carry_width, memory.encoder.action_width))
    state, _ = memory.step(next(blank), first, next(blank), torch.zeros(len(first)))
    known = state[:, : min(len(memory.shown), MOST_COVARIATES)].numpy()
    if agent.advantages is None:
        return known
    expected = agent.advantages.expected(state).numpy()
    return np.c_[known, TRUST * (expected - expected.mean()) / (expected.std() + 1e-30)]


def adjusted(returns: np.ndarray, known: np.ndarray, arm: np.ndarray) -> np.ndarray:
    """Each forecast comes from a ridge regression on other episodes, and knows no `arm`."""
    from sklearn.linear_model import RidgeCV

    if len(returns) < FEWEST or not known.shape[1]:
        return returns
    fold, foreseen = np.arange(len(returns)) % FOLDS, np.zeros(len(returns))
    for own in (fold == each for each in range(FOLDS)):
        means = np.bincount(arm[~own], returns[~own]) / np.bincount(arm[~own]).clip(1)
        model = RidgeCV(np.logspace(0, 6, 7))
        fitted = model.fit(known[~own], returns[~own] - means[1 * arm[~own]]).predict(known[~own])
        foreseen[own] = model.predict(known[own]).clip(fitted.min(), fitted.max())
    return returns - foreseen
