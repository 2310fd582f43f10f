"""Boosted trees that predict the logged action. Continuous actions and images skip them."""

from pathlib import Path

from reverie.dataset.disk import save_array
from reverie.dataset.parquet import read_episodes, stream_episodes
from reverie.imitator.fitting import ImitatorParams, can_imitate, fit_imitator, imitation_scores
from reverie.imitator.forest import PROBABILITIES
from reverie.imitator.groups import at_positions
from stages.stage import Stage, run

EMBEDDED = Path("data/embed")


def main(stage: Stage) -> None:
    params = stage.param("imitator", ImitatorParams)
    if not can_imitate(next(stream_episodes(EMBEDDED)).spec):
        stage.write_metrics({"skipped": True})
        return
    episodes = read_episodes(EMBEDDED)
    forest, probabilities, rows = fit_imitator(episodes, params, stage.seed)
    forest.save(stage.output)
    save_array(stage.output / PROBABILITIES, probabilities)
    imitated = at_positions(forest, probabilities, episodes.legal)
    stage.write_metrics(imitation_scores(episodes, imitated) | {"rows": rows})


if __name__ == "__main__":
    run("imitator", main)
