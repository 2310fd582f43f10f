"""Worlds on disk."""

from pathlib import Path

import numpy as np
import torch

from reverie.dataset.spec import Spec
from reverie.runtime.artifacts import Artifact, Stored
from reverie.simulator.behaviour import ActionCode
from reverie.simulator.columns import Columns
from reverie.simulator.recurrent import Recurrent, Sizes
from reverie.simulator.support import Support
from reverie.simulator.worlds import Facts, Worlds

SIMULATOR, JUDGES = "simulator", "judges"
"""The names of the worlds that were fitted on the training episodes, and on the test episodes."""
NETWORKS = ("behaviour", "rows", "payoffs")


def worlds_format(name: str) -> Artifact:
    """Every ensemble is stored alike, under a name that says what it is for."""
    return Artifact(name, migrations=(_rename_novelty_cost,))


def _rename_novelty_cost(stored: Stored) -> Stored:
    stored.arrays["facts.novelty_cost"] = stored.arrays.pop("facts.stake")
    return stored


def save_worlds(folder: Path, name: str, worlds: Worlds) -> None:
    networks = {key: getattr(worlds, key) for key in NETWORKS}
    parts = {
        "columns": worlds.columns.state_dict(),
        "code": worlds.code.state_dict(),
        "support": worlds.support.state_dict(),
        "facts": worlds.facts._asdict(),
        "weights": {key: network.weights for key, network in networks.items()},
    }
    arrays = {f"{part}.{k}": v.numpy() for part, each in parts.items() for k, v in each.items()}
    # Stored arrays are finite, so a missing value is kept as a flag.
    starts = arrays["facts.starts"]
    arrays["variation"] = worlds.variation.numpy()
    arrays |= {"facts.starts": np.nan_to_num(starts), "missing.starts": np.isnan(starts)}
    description = {
        "spec": worlds.spec.model_dump(mode="json"),
        "outcomes": worlds.outcomes,
        "sizes": {key: network.sizes for key, network in networks.items()},
    }
    worlds_format(name).save(folder, description, arrays)


def load_worlds(folder: Path, name: str) -> Worlds:
    description, arrays = worlds_format(name).load(folder)
    arrays["facts.starts"] = np.where(arrays["missing.starts"], np.nan, arrays["facts.starts"])

    def part(prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    spec = Spec.model_validate(description["spec"])
    return Worlds(
        spec,
        tuple(description["outcomes"]),
        Columns(part("columns.")),
        ActionCode(spec.actions, part("code.")),
        Support(part("support.")),
        Facts(**{key: torch.tensor(values) for key, values in part("facts.").items()}),
        torch.tensor(arrays["variation"]),
        *(
            Recurrent(Sizes(*description["sizes"][key]), torch.tensor(arrays[f"weights.{key}"]))
            for key in NETWORKS
        ),
    )
