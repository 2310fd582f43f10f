"""The memories. Each embeds logged episodes in bulk, and live ones a step at a time.

The state at step t holds observation t and what came before it, never action t or reward t.
Between live steps a memory needs only its *carry*, a vector that is zero when an episode starts.
A live step counts rows by `shape[0]`, since `len` would fix their number in an export.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from reverie.dataset.columns import CHUNK_ROWS
from reverie.dataset.episodes import Episodes
from reverie.memory.encoder import Encoder, bounded

DEFAULT_STACK = 4
SEGMENT = 32
SMALLEST_SCALE = 0.05
CHUNK_NUMBERS = 2**23


class Memory(nn.Module, ABC):
    width: int
    carry_width: int
    numbers: int
    """How many leading entries of a state are measured quantities, and so have a distance."""
    image: tuple[int, int, int] | None = None
    """The shape of a state that is made of pixels."""
    recordable = True
    """Whether `step` takes the same steps for any numbers, and is small enough to gain by that."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    @property
    def shared(self) -> "Memory":
        """The pipeline's memory, which is the one that is stored. A learner's own may wrap it."""
        return self

    @property
    def needs_reward(self) -> bool:
        return self.encoder.uses_reward and self.carry_width > 0

    @property
    def chunk_positions(self) -> int:
        """How many positions to embed at a time."""
        return min(CHUNK_ROWS, CHUNK_NUMBERS // (self.width + self.encoder.spec.actions.size) + 1)

    @property
    def past(self) -> tuple[int, ...]:
        """The entries of a state that tell of earlier steps, and not of the observation."""
        return ()

    @property
    def shown(self) -> Tensor:
        """The feature whose present value each of a state's leading entries tells of."""
        return torch.zeros(0, dtype=torch.int64)

    @property
    def may_be_missing(self) -> slice:
        """The entries of a carry that can be NaN."""
        return slice(0)

    @abstractmethod
    def embed(self, episodes: Episodes) -> Tensor:
        """[positions, width]."""

    @abstractmethod
    def step(
        self, carry: Tensor, observation: Tensor, action: Tensor, reward: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The state and the new carry, given the encoded action and the reward that led here."""

    def replay(self, episodes: Episodes) -> Iterator[tuple[np.ndarray, Tensor]]:
        """As `embed`, by live steps: for each age, the positions that have it and their states."""
        tensor, at = self.encoder.tensor, episodes.starts
        carry, ends = torch.zeros(len(at), self.carry_width), episodes.ends
        actions, rewards = self.encoder.logged_actions(episodes), tensor(episodes.reward).float()
        while len(at):
            state, carry = self.step(
                carry, tensor(episodes.observation[at]), actions[at - 1], rewards[at - 1]
            )
            yield at, state
            going = np.flatnonzero(at < ends)
            at, ends, carry = at[going] + 1, ends[going], carry[torch.from_numpy(going)]

    def embed_by_steps(self, episodes: Episodes) -> Tensor:
        states = torch.zeros(len(episodes.reward), self.width)
        for at, state in self.replay(episodes):
            states[at] = state
        return states

    # A memory whose states are too large to keep whole overrides the rest.

    def embed_for_storage(self, episodes: Episodes) -> np.ndarray:
        return self.for_storage(self.embed(episodes))

    def for_storage(self, state: Tensor) -> np.ndarray:
        """What a table or a replay buffer keeps of each state."""
        return state.numpy(force=True)

    def recall(self, stored: Tensor, previous: np.ndarray, at: Tensor) -> Tensor:
        """The states at some positions of what was stored."""
        return torch.embedding(stored, at)

    def condense(self, state: Tensor) -> Tensor:
        """The state in few enough numbers for the estimators."""
        return state


class NoMemory(Memory):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.numbers, self.carry_width = encoder.numbers, 0
        self.width = max(1, encoder.numbers + encoder.indicators)

    @property
    def shown(self) -> Tensor:
        encoder = self.encoder
        return torch.cat([encoder.numeric, encoder.level_feature, encoder.missing_feature])

    def embed(self, episodes: Episodes) -> Tensor:
        return self._state(self.encoder.tensor(episodes.observation))

    def step(
        self, carry: Tensor, observation: Tensor, action: Tensor, reward: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self._state(observation), carry

    def _state(self, observation: Tensor) -> Tensor:
        encoder = self.encoder
        state = torch.cat(
            [bounded(encoder.standardise(observation)), encoder.indicate(observation)], 1
        )
        return state if state.shape[1] else state.new_zeros(state.shape[0], 1)


class TokenMemory(Memory):
    """A memory of tokens. Its carry is `[steps so far, the last numbers, what it recalls]`."""

    def __init__(self, encoder: Encoder, recall_width: int) -> None:
        super().__init__(encoder)
        self.numbers = 2 * encoder.numbers
        self._carried = [1, encoder.numbers, recall_width]
        self.carry_width = sum(self._carried)

    def step(
        self, carry: Tensor, observation: Tensor, action: Tensor, reward: Tensor
    ) -> tuple[Tensor, Tensor]:
        age, before, recalled = carry.split_with_sizes(self._carried, 1)
        token = self.encoder.token(observation, before, action, reward, age.sign())
        state, recalled = self._absorb(token, recalled, age)
        return state, torch.cat([age + 1, self.encoder.standardise(observation), recalled], 1)

    @property
    def past(self) -> tuple[int, ...]:
        numbers, shown = self.encoder.numbers, self.numbers + self.encoder.indicators
        return (*range(numbers, self.numbers), *range(shown, self.width))

    @property
    def shown(self) -> Tensor:
        numeric, encoder = self.encoder.numeric, self.encoder
        return torch.cat([numeric, numeric, encoder.level_feature, encoder.missing_feature])

    @property
    def may_be_missing(self) -> slice:
        return slice(1, 1 + self.encoder.numbers)

    @abstractmethod
    def _absorb(self, token: Tensor, recalled: Tensor, age: Tensor) -> tuple[Tensor, Tensor]: ...


class StackMemory(TokenMemory):
    """The last few tokens, newest first, with zeros before the episode's start."""

    def __init__(self, encoder: Encoder, window: int | None) -> None:
        self.window = window or DEFAULT_STACK
        super().__init__(encoder, (self.window - 1) * encoder.token_width)
        self.width = self.window * encoder.token_width

    def embed(self, episodes: Episodes) -> Tensor:
        tokens, age = self.encoder.tokens(episodes), self.encoder.tensor(episodes.step_numbers())
        lags = range(self.window)
        return torch.cat([tokens.roll(lag, 0) * (age >= lag)[:, None] for lag in lags], 1)

    def _absorb(self, token: Tensor, recalled: Tensor, age: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.cat([token, recalled], 1)
        return state, state[:, : recalled.shape[1]]


class RecurrentMemory(TokenMemory):
    """The token, and an LSTM's standardised summary of the episode or its last `window` steps."""

    summary_mean: Tensor
    summary_scale: Tensor

    def __init__(self, encoder: Encoder, window: int | None, hidden: int, layers: int) -> None:
        recalled = (window - 1) * encoder.token_width if window else 2 * layers * hidden
        super().__init__(encoder, recalled)
        self.window, self.width = window, encoder.token_width + hidden
        self.lstm = nn.LSTM(encoder.token_width, hidden, layers, batch_first=True)
        self.register_buffer("summary_mean", torch.zeros(hidden))
        self.register_buffer("summary_scale", torch.ones(hidden))

    def embed(self, episodes: Episodes) -> Tensor:
        return self.embed_tokens(self.encoder.tokens(episodes), episodes)

    def embed_tokens(self, tokens: Tensor, episodes: Episodes) -> Tensor:
        return self._state(tokens, self.summarise(tokens, episodes))

    def summarise(self, tokens: Tensor, episodes: Episodes) -> Tensor:
        """The LSTM's raw output at every position."""
        if self.window:
            age = self.encoder.tensor(episodes.step_numbers())
            blocks = torch.arange(len(age), device=age.device).split(2**16 // self.window + 1)
            return torch.cat([self.summarise_windows(tokens, at, age[at]) for at in blocks])
        summary = tokens.new_empty(len(tokens), self.lstm.hidden_size)
        shape = self.lstm.num_layers, len(episodes), summary.shape[1]
        hidden, cell = tokens.new_zeros(shape), tokens.new_zeros(shape)
        longest = int(episodes.lengths.max()) + 1
        for offset in range(0, longest, SEGMENT):
            live = np.flatnonzero(episodes.lengths >= offset)
            wanted = episodes.starts[live, None] + np.arange(offset, min(offset + SEGMENT, longest))
            inside = wanted <= episodes.ends[live, None]
            output, (hidden[:, live], cell[:, live]) = self.lstm(
                tokens[wanted * inside], (hidden[:, live], cell[:, live])
            )
            summary[wanted[inside]] = output[inside]
        return summary

    def summarise_windows(self, tokens: Tensor, at: Tensor, age: Tensor) -> Tensor:
        """The LSTM's output after reading, from a blank state, the window up to each `at`."""
        assert self.window
        reach = age.clamp(max=self.window - 1)
        ahead = torch.arange(self.window, device=at.device)
        output, _ = self.lstm(tokens[torch.minimum((at - reach)[:, None] + ahead, at[:, None])])
        return output[torch.arange(at.shape[0]), reach]

    def calibrate(self, episodes: Episodes) -> None:
        summary = self.summarise(self.encoder.tokens(episodes), episodes)[episodes.steps()]
        self.summary_mean.copy_(summary.mean(0))
        self.summary_scale.copy_(summary.std(0, correction=0).clamp(min=SMALLEST_SCALE))

    def split(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """The token and the raw summary that a state was made from."""
        token, summary = state.tensor_split([self.encoder.token_width], 1)
        return token, summary * self.summary_scale + self.summary_mean

    def _state(self, token: Tensor, summary: Tensor) -> Tensor:
        return torch.cat([token, (summary - self.summary_mean) / self.summary_scale], 1)

    def _absorb(self, token: Tensor, recalled: Tensor, age: Tensor) -> tuple[Tensor, Tensor]:
        if self.window:
            recent = torch.cat([recalled, token], 1)
            at = torch.arange(1, token.shape[0] + 1, device=token.device) * self.window - 1
            summary = self.summarise_windows(recent.view(-1, token.shape[1]), at, age[:, 0].long())
            return self._state(token, summary), recent[:, token.shape[1] :]
        summary, after = token, []
        before = recalled.chunk(2 * self.lstm.num_layers, 1)
        for layer, weights in enumerate(self.lstm.all_weights):
            summary, cell = torch.lstm_cell(summary, before[2 * layer : 2 * layer + 2], *weights)
            after += [summary, cell]
        return self._state(token, summary), torch.cat(after, 1)


def recent(stored: Tensor, previous: np.ndarray, at: Tensor, count: int) -> Tensor:
    """[..., count, width]: rows back from each position. An episode's first repeats before it."""
    places = [at.numpy(force=True)]
    for _ in range(count - 1):
        places.append(previous[places[-1]])
    return torch.embedding(stored, torch.as_tensor(np.stack(places, -1), device=stored.device))
