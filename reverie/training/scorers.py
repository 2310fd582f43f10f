"""What can be said of a learner from the validation episodes, without playing any."""

import numpy as np
import torch

from reverie.dataset.spec import ContinuousActions
from reverie.dataset.split import Part
from reverie.imitator.mask import allowed
from reverie.nets.device import CPU
from reverie.policy.agent import Agent
from reverie.runtime.seeding import generator
from reverie.training.experience import Experience

SAMPLE_STEPS, SAMPLE_NUMBERS = 2000, 2_000_000


def held_out_scores(agent: Agent, experience: Experience) -> dict[str, np.ndarray]:
    """Each is [members]. Values are in the reward's own units, with any boost and penalty in."""
    data, actions, members = experience.data, agent.spec.actions, agent.members
    most = min(SAMPLE_STEPS, SAMPLE_NUMBERS // (agent.memory.width + actions.size))
    drawn = data.episodes.draw(
        Part.VALIDATION,
        round(most * agent.sample_share),
        generator("scorers"),
    )
    episodes, positions = data.episodes.take(drawn), data.episodes.positions(drawn)
    steps, complete, at = episodes.steps(), episodes.complete_steps(), np.tile(positions, members)
    state, logged = data.reader(CPU)(torch.from_numpy(at)), data.episodes.action[at]
    legal, candidates = data.episodes.options(at)
    imitated = None if data.imitated is None else data.imitated[at]

    def by_member(values: np.ndarray) -> np.ndarray:
        return values.reshape(members, -1)

    if isinstance(actions, ContinuousActions):
        unit = agent.prefer(state)
        chosen = actions.from_unit(unit)
        agreement = 1 - np.abs(unit - actions.to_unit(logged)).mean(1) / 2
    else:
        probabilities = agent.probabilities(state, legal, candidates, imitated)
        chosen, agreement = probabilities.argmax(1), probabilities[np.arange(len(at)), logged]
    scores = {"agreement": by_member(agreement)[:, steps].mean(1)}

    q, v = agent.value(state, logged, candidates), agent.value(state, chosen, candidates)
    if q is None or v is None:
        return scores
    q, v = by_member(q), by_member(v)
    penalty = (
        agent.learner.setup.column("support_penalty").numpy(force=True) * experience.reward_size
    )
    reward = experience.reward[positions] - penalty * data.support_penalty[positions]
    error = reward + experience.discounts[positions] * np.roll(v, -1, 1) - q
    worth = agent.learner.settings.gamma ** episodes.step_numbers()[steps]
    return scores | {
        "td_error": np.square(error[:, complete]).sum(1) / max(1, len(complete)),
        "mean_value": v[:, steps].mean(1),
        "initial_value": v[:, episodes.starts].mean(1),
        "discounted_advantage": (q - v)[:, steps] @ worth / len(episodes),
    }


def removed_share(experience: Experience, threshold: float) -> float:
    """The share of the legal actions, over the training states, that BCQ removes."""
    data = experience.data
    if data.imitated is None:
        return 0.0
    most = min(100_000, 10 * SAMPLE_NUMBERS // data.episodes.spec.actions.size)
    rows = experience.rows[:: len(experience.rows) // most + 1]
    imitated, legal = data.imitated[rows], data.episodes.legal
    options = np.ones(imitated.shape, bool) if legal is None else legal[rows]
    return float(1 - allowed(imitated, options, threshold).sum() / options.sum())
