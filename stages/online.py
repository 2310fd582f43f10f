"""What the two online stages write alike."""

from pathlib import Path
from typing import Any

from reverie.dataset.parquet import read_episodes, write_episodes
from reverie.envs.adapter import EnvAdapter
from reverie.online.apex import ApeXLoop
from reverie.online.loop import OnlineLoop
from reverie.online.params import LoggingParams
from reverie.online.trainer import OnlineTrainer
from reverie.ope.scores import Scores
from reverie.policy import Policy
from stages.stage import Stage

CURVES = ("step", "score", "recent_mean", "recent_min", "recent_max", "loss", "exploration")


def draft_logs(stage: Stage) -> Path:
    """Logs grow beside the checkpoints, since DVC deletes a stage's outputs before it runs."""
    assert stage.checkpoints.folder is not None
    return stage.checkpoints.folder / "logs"


def make_loop(
    stage: Stage,
    view: EnvAdapter,
    trainer: OnlineTrainer,
    logging: LoggingParams,
    seed: int,
    warm_up: int = 0,
) -> OnlineLoop:
    if stage.cluster is not None and not trainer.params.apex.actors:
        print(f"To act on the cluster as well as evaluate, set {stage.name}.loop.apex.actors.")
    if trainer.params.apex.actors and not trainer.params.replay.prioritised:
        print(f"Replay is uniform. For Ape-X's, set {stage.name}.loop.replay.prioritised to null.")
    kind = ApeXLoop if trainer.params.apex.actors else OnlineLoop
    return kind(view, trainer, logging, draft_logs(stage), seed, stage.checkpoints, warm_up)


def finish(stage: Stage, loop: OnlineLoop, **extra_returns: float) -> None:
    tally, recorder = loop.tally, loop.recorder
    greedy = loop.score(exploring=False)
    low, high = (min(max(end, greedy.min()), greedy.max()) for end in Scores(greedy).interval())
    returns: dict[str, Any] = {"mean": greedy.mean(), "ci_low": low, "ci_high": high}
    returns |= {"exploring": loop.score(exploring=True).mean(), **extra_returns}
    Policy(loop.agent).save(stage.output / "policy")
    (logs := stage.output / "logs").mkdir()
    if recorder.episodes:
        # The draft's files end wherever a checkpoint fell due, which depends on the clock.
        write_episodes(logs, [read_episodes(recorder.folder)])
    stage.write_metrics(
        {
            "return": returns,
            "steps": tally.steps,
            "episodes": tally.episodes,
            "updates": loop.trainer.updates,
            "solved_at": tally.solved_at,
            "logged": {"episodes": recorder.episodes, "transitions": recorder.transitions},
        }
    )
    stage.write_table("curves", tally.curve, CURVES)
    figures = ", ".join(f"{name} {value:.4g}" for name, value in returns.items())
    print(f"Return after {tally.steps:,} steps: {figures}.")
    print(f"The policy and {recorder.episodes:,} logged episodes are in {stage.output}.")
