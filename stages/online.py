"""What the two online stages write alike."""

import shutil
from pathlib import Path
from typing import Any

from reverie.evaluation.intervals import mean_of
from reverie.online.loop import OnlineLoop
from reverie.policy import Policy
from stages.stage import Stage

CURVES = ("step", "score", "recent_mean", "recent_min", "recent_max", "loss", "exploration")


def draft_logs(stage: Stage) -> Path:
    """Logs grow beside the checkpoints, since DVC deletes a stage's outputs before it runs."""
    assert stage.checkpoints.folder is not None
    return stage.checkpoints.folder / "logs"


def finish(stage: Stage, loop: OnlineLoop, **extra_returns: float) -> None:
    tally, recorder = loop.tally, loop.recorder
    greedy = loop.score(exploring=False)
    low, high = (min(max(end, greedy.min()), greedy.max()) for end in mean_of(greedy).interval())
    returns: dict[str, Any] = {"mean": greedy.mean(), "ci_low": low, "ci_high": high}
    returns |= {"exploring": loop.score(exploring=True).mean(), **extra_returns}
    Policy(loop.agent).save(stage.output / "policy")
    recorder.folder.mkdir(parents=True, exist_ok=True)
    shutil.copytree(recorder.folder, stage.output / "logs")
    stage.write_metrics(
        {
            "return": returns,
            "steps": tally.steps,
            "episodes": tally.episodes,
            "updates": loop.teacher.updates,
            "solved_at": tally.solved_at,
            "logged": {"episodes": recorder.episodes, "transitions": recorder.transitions},
        }
    )
    stage.write_table("curves", tally.curve, CURVES)
    figures = ", ".join(f"{name} {value:.4g}" for name, value in returns.items())
    print(f"Return after {tally.steps:,} steps: {figures}.")
    print(f"The policy and {recorder.episodes:,} logged episodes are in {stage.output}.")
