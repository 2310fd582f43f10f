"""The one online loop: act, remember, update, and now and then evaluate."""

import logging
import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.envs.adapter import EnvAdapter
from reverie.envs.rollout import Choice, Situation, Step, play
from reverie.nets.device import one_thread
from reverie.online.exploration import Explorer
from reverie.online.params import LoggingParams
from reverie.online.recorder import Recorder
from reverie.online.trainer import OnlineTrainer
from reverie.online.validation import validation_score
from reverie.policy.agent import Tracker
from reverie.policy.playing import play_episodes
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.errors import ReverieError
from reverie.runtime.progress import progress, record
from reverie.runtime.seeding import derive, generator

log = logging.getLogger(__name__)

RECENT_EPISODES = 20


@dataclass
class Tally:
    steps: int = 0
    episodes: int = 0
    recent: list[float] = field(default_factory=list)
    """The last few returns, exploration included."""
    curve: list[dict[str, float]] = field(default_factory=list)
    """A row for each evaluation."""
    solved_at: int | None = None

    @property
    def best_score(self) -> float:
        return max((row["score"] for row in self.curve), default=-math.inf)

    def count(self, returns: np.ndarray, steps: int) -> None:
        self.steps, self.episodes = self.steps + steps, self.episodes + len(returns)
        self.recent = (self.recent + returns.tolist())[-RECENT_EPISODES:]


class Probe(NamedTuple):
    """How things stood when an evaluation began."""

    step: int
    figures: dict[str, float]
    snapshot: dict[str, Any]


class OnlineLoop:
    """Leaves the learner at its best evaluation, and its logs in `folder`."""

    def __init__(
        self,
        view: EnvAdapter,
        trainer: OnlineTrainer,
        logging: LoggingParams,
        folder: Path,
        seed: int,
        checkpoints: Checkpoints,
        warm_up: int = 0,
    ) -> None:
        self.view, self.trainer = view, trainer
        self.agent, self.params = trainer.agent, trainer.params
        self._logging, self._seed, self._checkpoints = logging, seed, checkpoints
        self.explorer = Explorer(self.agent, self.params.exploration, warm_up)
        self.tally, self._best, counts = Tally(), self.agent.learner.snapshot(), (0, 0, 0)
        if saved := checkpoints.load("online"):
            trainer.restore(saved["trainer"])
            self.tally, self._best, counts = Tally(**saved["tally"]), saved["best"], saved["logs"]
        self.resumed = saved is not None
        self.recorder = Recorder(folder, self.agent.spec, self.params.lanes, counts)
        self._loss, self._returns = 0.0, np.zeros(self.params.lanes)
        self._probed_at = self.tally.curve[-1]["step"] if self.tally.curve else 0

    def count_in(self, episodes: Episodes) -> None:
        """Steps that were played before the loop began, such as the warm-up."""
        if self._wants_logs():
            self.recorder.write(episodes)
        self.tally.count(episodes.returns(), episodes.transitions)

    def learn(self) -> None:
        tally, trainer, every = self.tally, self.trainer, self.params.evaluation.every
        rng, shown = generator(self._seed, "updates", tally.steps), 0.0
        if not tally.curve:
            self._evaluate()
        with (
            one_thread(trainer.learner.is_small),
            progress("online", 1, plain=False) as advance,
            closing(self._experience()) as steps,
        ):
            for state, step in steps:
                solved = tally.solved_at is not None and self.params.stop_when_solved
                if solved or (spent := self._spent()) >= 1:
                    break
                advance(spent - shown)
                shown, self.recorder.on = spent, self._wants_logs()
                self._remember(state, step)
                self._update(rng)
                if tally.steps // every > self._probed_at // every:
                    self._evaluate()
                if self._checkpoints.due():
                    self._save()
        self._conclude()
        self.recorder.abandon()
        self._save()
        trainer.learner.restore(self._best)

    def log_frozen(self, episodes: int) -> None:
        """Play exactly this many more, with exploration and without learning."""
        recorder, left = self.recorder, episodes
        recorder.on = True
        with progress("logging", max(1, episodes)) as advance:
            for _, step in self._play("frozen") if episodes else ():
                starting = step.situation.first & (step.situation.first.cumsum() <= left)
                left -= starting.sum()
                advance(starting.sum())
                recorder.add(step, starting)
                if not left and not recorder.under_way:
                    break
        recorder.flush()

    def score(self, exploring: bool) -> np.ndarray:
        """Returns on test episodes."""
        episodes, make_actor = self.params.test_episodes, self._actor if exploring else None
        played = play_episodes(self.agent, self.view, episodes, self._seed, "test", make_actor)
        return played.returns()[0]

    def _actor(self, lanes: int, rng: np.random.Generator) -> Tracker:
        def choose(state: Tensor, now: Situation) -> Choice:
            return self.explorer.choose(state, now, self.tally.steps, rng)

        return Tracker(self.agent, lanes, choose)

    def _experience(self) -> Generator[tuple[Tensor, Step], None, None]:
        return self._play("online")

    def _play(self, purpose: str) -> Generator[tuple[Tensor, Step], None, None]:
        lanes, key = self.params.lanes, (self._seed, purpose, self.tally.steps)
        actor = self._actor(lanes, generator(*key))
        with self.view.simulator.open(lanes) as envs:
            for step in play(envs, self.view, actor, [derive(*key, lane) for lane in range(lanes)]):
                yield actor.state, step

    def _remember(self, state: Tensor, step: Step) -> None:
        self.recorder.add(step)
        self._returns = np.where(step.situation.first, 0, self._returns) + step.reward
        over = step.terminated | step.truncated
        self.tally.count(self._returns[over], int((~step.closing).sum()))
        self.trainer.observe(state, step)

    def _update(self, rng: np.random.Generator) -> None:
        allowed = (self.params.budget.updates or math.inf) - self.trainer.updates
        if losses := self.trainer.learn(rng, allowed):
            self._loss = float(losses[-1].mean())
        if not math.isfinite(self._loss):
            raise ReverieError(
                f"Learning diverged at step {self.tally.steps}. Lower the learning_rate."
            )

    def _spent(self) -> float:
        """The share of the tightest budget that is used up."""
        tally, budget = self.tally, self.params.budget
        used = (tally.steps, tally.episodes, self.trainer.updates)
        limits = (budget.steps, budget.episodes, budget.updates)
        return max(count / limit for count, limit in zip(used, limits, strict=True) if limit)

    def _wants_logs(self) -> bool:
        wanted, tally = self._logging, self.tally
        scored = wanted.from_score is None or tally.best_score >= wanted.from_score
        return wanted.while_learning and tally.episodes >= wanted.from_episode and scored

    def _exploration(self) -> float:
        return self.explorer.amount(self.tally.steps)

    def _evaluate(self) -> None:
        score = validation_score(self.agent, self.view, self.params, self._seed, self.tally.steps)
        self._report(self._probe(), score)

    def _conclude(self) -> None:
        if self.tally.steps > self._probed_at:
            self._evaluate()

    def _probe(self) -> Probe:
        self._probed_at, recent = self.tally.steps, self.tally.recent
        figures = {"loss": self._loss, "exploration": self._exploration()}
        if recent:
            figures |= {
                "recent_mean": float(np.mean(recent)),
                "recent_min": min(recent),
                "recent_max": max(recent),
            }
        return Probe(self.tally.steps, figures, self.agent.learner.snapshot())

    def _report(self, probe: Probe, score: float) -> None:
        tally, row = self.tally, {"score": score, **probe.figures}
        if score >= tally.best_score:
            self._best = probe.snapshot
        if (bar := self.params.score_bar) is None:
            bar = self.view.simulator.threshold
        if bar is not None and score >= bar and tally.solved_at is None:
            tally.solved_at = probe.step
        tally.curve.append({"step": probe.step, **row})
        record("online", probe.step, row)
        figures = ", ".join(f"{name} {value:.4g}" for name, value in row.items())
        log.info("step %s: %s", f"{probe.step:,}", figures)

    def _save(self) -> None:
        self.recorder.flush()
        state = {
            "trainer": self.trainer.snapshot(),
            "tally": asdict(self.tally),
            "best": self._best,
        }
        self._checkpoints.save("online", state | {"logs": self.recorder.counts})
