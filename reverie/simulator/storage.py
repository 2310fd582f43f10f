"""Worlds on disk."""

from pathlib import Path

import numpy as np
import torch

from reverie.dataset.spec import Spec
from reverie.runtime.artifacts import Artifact
from reverie.simulator.behaviour import ActionCode
from reverie.simulator.books import Books
from reverie.simulator.columns import Columns
from reverie.simulator.deadline import Deadline
from reverie.simulator.encoding import Encoding
from reverie.simulator.legality import Legality
from reverie.simulator.migrations import MIGRATIONS
from reverie.simulator.recurrent import Recurrent, Sizes
from reverie.simulator.stakes import Stakes
from reverie.simulator.support import Support
from reverie.simulator.tallies import Tallies
from reverie.simulator.worlds import Facts, Worlds

SIMULATOR, JUDGES = "simulator", "judges"
"""The names of the worlds that were fitted on the training episodes, and on the test episodes."""
NETWORKS = ("behaviour", "rows", "payoffs")
PARTS = (
    "encoding",
    "books",
    "deadline",
    "columns",
    "stakes",
    "code",
    "legality",
    "support",
    "facts",
)


def worlds_format(name: str) -> Artifact:
    """Every ensemble is stored alike, under a name that says what it is for."""
    return Artifact(name, migrations=MIGRATIONS)


def save_worlds(folder: Path, name: str, worlds: Worlds) -> None:
    networks = {key: getattr(worlds, key) for key in NETWORKS}
    parts = {key: getattr(worlds, key).state_dict() for key in PARTS}
    parts["weights"] = {key: network.weights for key, network in networks.items()}
    arrays = {
        f"{part}.{key}": values.numpy(force=True)
        for part, each in parts.items()
        for key, values in each.items()
    }
    # Stored arrays are finite, so a missing value is kept as a flag.
    starts = arrays["facts.starts"]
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
        Encoding(part("encoding.")),
        Books(part("books."), Tallies(spec)),
        Deadline(part("deadline.")),
        Columns(part("columns.")),
        Stakes(part("stakes.")),
        ActionCode(spec.actions, part("code.")),
        Legality(part("legality.")),
        Support(part("support.")),
        Facts(part("facts.")),
        *(
            Recurrent(Sizes(*description["sizes"][key]), torch.tensor(arrays[f"weights.{key}"]))
            for key in NETWORKS
        ),
    )
