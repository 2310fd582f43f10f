"""The history that a peer is given: the last few observations, each with the action before it."""

import numpy as np


def coded(actions: np.ndarray, choices: int) -> np.ndarray:
    """[steps, width]: one-hot, or as they are where `choices` is 0."""
    return np.float32(np.eye(choices)[actions] if choices else actions.reshape(len(actions), -1))


def stacked(data: dict, frames: int) -> np.ndarray:
    """For each logged step, oldest first, with zeros before an episode's start."""
    if frames == 1:
        return data["observations"]
    actions = coded(data["actions"], choices_in(data))
    ends = np.flatnonzero(data["terminals"] | data["timeouts"])[:-1] + 1
    before = np.roll(actions, 1, 0)
    before[np.r_[0, ends]] = 0
    episodes = np.split(np.hstack([data["observations"], before]), ends)
    padded = (np.pad(each, [(frames - 1, 0), (0, 0)]) for each in episodes)
    return np.vstack(
        [np.hstack([x[n : len(x) - frames + 1 + n] for n in range(frames)]) for x in padded]
    )


def choices_in(data: dict) -> int:
    return 0 if data["actions"].ndim > 1 else int(data["actions"].max()) + 1


def following(predict, frames: int, choices: int, width: int):
    """The same history for live lanes: a function from their observations to their actions."""
    seen, before = [], None

    def act(observation: np.ndarray) -> np.ndarray:
        nonlocal before
        before = np.zeros((len(observation), width)) if before is None else before
        frame = np.float32(np.hstack([observation, before]) if frames > 1 else observation)
        seen[:] = [*(seen or [0 * frame] * frames)[1:], frame]
        before = coded(action := predict(np.hstack(seen)), choices)
        return action

    return act
