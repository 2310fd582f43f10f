"""The walk-through as it stands, held to a "yes" that its own trial bears out."""

import tempfile
from pathlib import Path

import pandas as pd

from tests.pages import follow
from tests.stages.workspace import Workspace


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace.create(Path(folder))
        workspace.commit()
        workspace.shell("reverie preset default")
        _, trained, *_, tried = follow("docs/walkthrough.md", workspace)
        logs = pd.read_csv(Path(folder, "trial.csv")).query("propensity == 1")
    waste = logs.waste.sum() / logs.episode.nunique()
    print(trained, tried, f"The policy's waste in the trial: {waste:.3g}", sep="\n")
    assert "Is this policy better than the one that made the logs? Yes." in trained
    assert "Did the policy beat the control? Yes." in tried and "The two disagree" not in tried
    assert waste < 25 * 1.05


if __name__ == "__main__":
    main()
