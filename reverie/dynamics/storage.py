"""Worlds on disk."""

from pathlib import Path

import numpy as np
import torch

from reverie.dataset.spec import Spec
from reverie.dynamics.behaviour import ActionCode
from reverie.dynamics.columns import Columns
from reverie.dynamics.recurrent import Recurrent, Sizes
from reverie.dynamics.support import Support
from reverie.dynamics.worlds import Facts, Worlds
from reverie.runtime.artifacts import load_artifact, save_artifact

SIMULATOR, JUDGES = "simulator", "judges"
"""The names of the worlds that were fitted on the training episodes, and on the test episodes."""
NETWORKS = ("behaviour", "rows", "payoffs")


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
    save_artifact(folder, name, description, arrays)


def load_worlds(folder: Path, name: str) -> Worlds:
    description, arrays = load_artifact(folder, name)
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
