"""Learners on disk."""

from dataclasses import asdict
from pathlib import Path

import torch

from reverie.algos.learner import Learner, Member, Problem, Setup
from reverie.algos.registry import find_algorithm
from reverie.runtime.artifacts import Artifact, Stored
from reverie.simulator.storage import load_worlds, save_worlds


def _add_masked(stored: Stored) -> Stored:
    """Version 1 did not say. A policy's other files may: see `Policy.needs_legal`."""
    stored.description["problem"]["masked"] = False
    return stored


LEARNER, WORLDS = Artifact("learner", migrations=(_add_masked,)), "worlds"


def save_learner(folder: Path, learner: Learner, resumable: bool = True) -> None:
    """Unless it is to be `resumable`, optimisers and target networks are left out."""
    description = {
        "algorithm": learner.name,
        "continuous": learner.continuous,
        "problem": asdict(learner.setup.problem),
        "members": [
            {"seed": member.seed, "settings": member.settings.model_dump(mode="json")}
            for member in learner.setup.members
        ],
    }
    arrays = {
        name: tensor.numpy(force=True)
        for name, tensor in learner.state().items()
        if resumable or name.endswith(".weights")
    }
    if learner.setup.worlds is not None:
        save_worlds(folder, WORLDS, learner.setup.worlds)
    LEARNER.save(folder, description, arrays)


def load_learner(folder: Path) -> Learner:
    """On the CPU, wherever it was trained."""
    description, arrays = LEARNER.load(folder)
    algorithm = find_algorithm(description["algorithm"], description["continuous"], "learner")
    members = [
        Member(member["seed"], algorithm.Settings.model_validate(member["settings"]))
        for member in description["members"]
    ]
    worlds = load_worlds(folder, WORLDS) if algorithm.plans else None
    learner = algorithm(Setup(Problem(**description["problem"]), members, worlds=worlds))
    return learner.load({name: torch.tensor(array) for name, array in arrays.items()})
