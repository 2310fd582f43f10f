"""Fitting the world model, and scoring it on held-out episodes."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.memory.encoder import Encoder
from reverie.memory.memories import Memory, RecurrentMemory
from reverie.memory.params import HistoryParams, WorldModelParams
from reverie.memory.pixels import PixelMemory, fit_frame_encoder
from reverie.memory.sequences import summaries
from reverie.memory.world_model import Losses, Prediction, WorldModel
from reverie.nets.adam import Adam, cosine_decay
from reverie.nets.device import CPU, one_thread
from reverie.nets.guest import Seeded
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.deadline import Pace, share_of_time
from reverie.runtime.errors import ReverieError
from reverie.runtime.progress import progress, record
from reverie.runtime.seeding import derive, generator

TRAINING_STEPS, HELD_OUT_STEPS = 300_000, 8_000
HELD_OUT_NUMBERS, SAMPLE_BYTES = 2_000_000, 2**26
FEWEST_ROUNDS, LONGEST_ROUND = 10, 200
FEW_WEIGHTS = 50_000


class Fit(NamedTuple):
    model: WorldModel
    curve: list[dict[str, float]]
    """Validation losses after each round."""


class Learned(NamedTuple):
    model: WorldModel
    curve: list[dict[str, float]]
    pixels: PixelMemory | None
    """For images, whose codes are all that the model knows."""

    @property
    def memory(self) -> Memory:
        return self.pixels or self.model.memory


def training_sample(episodes: Episodes, seed: int) -> Episodes:
    steps = min(TRAINING_STEPS, SAMPLE_BYTES // max(1, episodes.observation[0].nbytes))
    return episodes.sample(Part.TRAINING, steps, generator(seed, "memory"))


def learn_memory(
    episodes: Episodes,
    params: WorldModelParams,
    history: HistoryParams,
    seed: int,
    device: torch.device = CPU,
    checkpoints: Checkpoints | None = None,
) -> Learned:
    """A world model, behind an encoder if the observations are images."""
    if episodes.spec.image is None:
        return Learned(*fit_world_model(episodes, params, history, seed, device, checkpoints), None)
    with share_of_time(0.5):
        frames = fit_frame_encoder(training_sample(episodes, seed), params.updates, seed, device)
    fit = fit_world_model(frames.encode(episodes), params, history, seed, device, checkpoints)
    return Learned(*fit, PixelMemory(episodes.spec, frames, fit.model.memory))


def fit_world_model(
    episodes: Episodes,
    params: WorldModelParams,
    history: HistoryParams,
    seed: int,
    device: torch.device = CPU,
    checkpoints: Checkpoints | None = None,
) -> Fit:
    """Train on the training episodes, and keep the weights that did best on validation."""
    training = training_sample(episodes, seed)
    steps = min(HELD_OUT_STEPS, HELD_OUT_NUMBERS // max(1, len(episodes.spec.features)))
    validation = episodes.sample(Part.VALIDATION, steps, generator(seed, "memory"))
    model = _untrained(training, params, history, seed).to(device)
    _wall_off_reward_units(model.memory.lstm)
    encoder, weights = model.memory.encoder, list(model.parameters())
    tokens, actions = encoder.tokens(training), encoder.logged_actions(training)
    outcomes, optimiser = model.outcomes(training), Adam(weights)
    emphasis = list(params.weights.model_dump().values())

    def update(at: np.ndarray, summary: Tensor, done: int, number: int) -> None:
        losses = model.losses(model(tokens[at], summary, actions[at]), outcomes.at(at))
        gradients = torch.autograd.grad(torch.stack(losses) @ summary.new_tensor(emphasis), weights)
        optimiser.step(
            gradients, params.learning_rate * cosine_decay(done / params.updates), number
        )

    def snapshot() -> list[np.ndarray]:
        return [tensor.numpy(force=True).copy() for tensor in learned]

    def restore(arrays: list[np.ndarray]) -> None:
        for tensor, array in zip(learned, arrays, strict=True):
            tensor.detach().copy_(torch.tensor(array))

    def total(row: dict[str, float]) -> float:
        return float(np.dot(emphasis, [row[name] for name in Losses._fields]))

    checkpoints = checkpoints or Checkpoints()
    learned = [*weights, *optimiser.means, *optimiser.squares]
    state = checkpoints.load("rounds") or {"last": snapshot(), "best": None, "curve": []}
    restore(state["last"])
    curve, rounds = state["curve"], max(FEWEST_ROUNDS, params.updates // LONGEST_ROUND)
    pace, skipped = Pace(), 0
    small = sum(each.numel() for each in weights) < FEW_WEIGHTS
    with one_thread(small), progress("world model", params.updates) as advance:
        for share in np.array_split(np.arange(params.updates), min(rounds, params.updates))[
            len(curve) :
        ]:
            batches = summaries(
                model.memory, tokens, training, params, generator(seed, "memory", share[0])
            )
            for done in share.tolist():
                if done and pace.is_behind((done + 1) / params.updates):
                    skipped += 1
                else:
                    update(*next(batches), done, done + 1 - skipped)
            losses = held_out_losses(model, validation)
            if not math.isfinite(total(losses)):
                raise ReverieError("The world model diverged. Lower world_model.learning_rate.")
            state["last"] = snapshot()
            if total(losses) <= min(map(total, curve), default=math.inf):
                state["best"] = state["last"]
            curve.append({"update": done + 1, **losses})
            record("validation", done + 1, losses)
            advance(len(share))
            if checkpoints.due():
                checkpoints.save("rounds", state)
    restore(state["best"])
    model.requires_grad_(False)
    model.memory.calibrate(training)
    return Fit(model.to(CPU), curve)


@torch.no_grad()
def predict_steps(model: WorldModel, episodes: Episodes) -> Prediction:
    steps, memory = episodes.steps(), model.memory
    return model.predict(
        memory.embed(episodes)[steps], memory.encoder.logged_actions(episodes)[steps]
    )


def held_out_losses(model: WorldModel, episodes: Episodes) -> dict[str, float]:
    outcome = model.outcomes(episodes).at(episodes.steps())
    return _plain(model.losses(predict_steps(model, episodes), outcome))


def trivial_losses(model: WorldModel, training: Episodes, episodes: Episodes) -> dict[str, float]:
    """The losses of a predictor that knows only the training data's averages."""
    seen = model.outcomes(training).at(training.steps())
    outcome = model.outcomes(episodes).at(episodes.steps())
    counts = seen.levels.sum(0) + 1
    totals = torch.zeros_like(counts).index_add(0, model.level_block, counts)[model.level_block]
    standard = torch.zeros_like(outcome.innovation)[:, None]
    nothing = torch.zeros_like(outcome.reward)
    guess = Prediction(
        log_weights=nothing[:, None],
        means=standard,
        log_sigmas=standard,
        level_log_probabilities=(counts / totals).log(),
        reward=nothing,
        end_logit=nothing + seen.terminated.mean().logit(eps=1e-6),
    )
    return _plain(model.losses(guess, outcome))


def _untrained(
    training: Episodes, params: WorldModelParams, history: HistoryParams, seed: int
) -> WorldModel:
    encoder = Encoder.fit(training, history.previous_reward)
    with Seeded(derive(seed, "world model")) as seeded, torch.no_grad():
        memory = RecurrentMemory(encoder, history.window, params.hidden, params.layers)
        model = WorldModel(memory, params.gaussians)
        # Units start with time scales from one step to a sequence (Tallec and Ollivier 2018).
        draws = torch.rand(params.hidden, generator=seeded.generator)
        spans = draws**2 * math.log(params.sequence_length)
        for _, _, bias, _ in memory.lstm.all_weights:
            input_gate, forget_gate, _, _ = bias.chunk(4)
            input_gate.copy_(-spans / 2)
            forget_gate.copy_(spans)
    model.fit_innovations(training)
    return model


def _wall_off_reward_units(lstm: nn.LSTM) -> None:
    """Cut the connections between the LSTM's two halves, and keep them cut.

    Only the reward loss reaches the first half. In shared units the likelihood's gradient, or a
    clock that predicts the end, drowns the reward's, and what the reward depends on is forgotten.
    """
    side = (
        torch.arange(lstm.hidden_size, device=lstm.all_weights[0][0].device) < lstm.hidden_size // 2
    )
    within = side.repeat(4)[:, None] == side
    between_units = [w for n, w in lstm.named_parameters() if "weight" in n and n != "weight_ih_l0"]
    for weights in between_units:
        weights.detach().mul_(within)
        weights.register_hook(within.mul)


def _plain(losses: Losses) -> dict[str, float]:
    return {name: float(loss) for name, loss in losses._asdict().items()}
