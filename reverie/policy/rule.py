"""A user's rule as an actor, and the checks that what is judged is the rule that they wrote."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.originals import Originals, Values, remedy
from reverie.dataset.spec import ContinuousActions, Spec
from reverie.envs.rollout import Choice, Follower, Situation
from reverie.policy.acting import draw
from reverie.policy.rule_frame import Rows, to_actions, to_frame
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import generator

if TYPE_CHECKING:
    import pandas as pd

MOST_ILLEGAL, FEWEST_STEPS = 0.05, 1000
"""A learned simulator now and then forbids an action where the logs never would. A legal one is
then drawn, but at no more than this share of the steps."""


@dataclass(frozen=True, eq=False)
class Rule:
    """One action, or a function from a DataFrame to each row's action, or to chances.

    The frame holds the features under their own names and with their own values; `step`,
    `previous_action` and `previous_reward`, the last two missing on a first step; and, if the logs
    say what was legal, a flag `legal.ACTION` for each action.
    """

    spec: Spec
    decide: Callable[["pd.DataFrame"], Any] | Any
    originals: Originals | None = None
    as_written: frozenset[str] = frozenset()
    """The features that it reads as they were logged, such as "yes" for True."""

    def follow(self, lanes: int, rng: np.random.Generator) -> Follower:
        actions = self.spec.actions
        continuous = isinstance(actions, ContinuousActions)
        step, illegal = np.zeros(lanes, int), list[float]()
        previous = np.zeros((lanes, actions.size) if continuous else lanes, int)

        def act(now: Situation) -> Choice:
            nonlocal step, previous
            step = np.where(now.first, 0, step + 1)
            values = self._originals.imagined(now.observation)
            decided = self._decided(Rows(values, step, previous, now.reward, now.legal))
            illegal.append(_is_illegal(decided, now.legal).mean())
            if sum(illegal) > MOST_ILLEGAL * max(len(illegal), FEWEST_STEPS / lanes):
                raise self._illegal(decided, now.legal, "in the episodes that it leads to")
            if continuous:
                choice = Choice(decided, np.ones(lanes))
            else:
                choice = draw(self._chances(decided, now.legal), rng)
            previous = choice.action
            return choice

        return act

    def decisions(self, episodes: Episodes) -> np.ndarray:
        decided = self._decided(self._logged(episodes))
        if isinstance(self.spec.actions, ContinuousActions):
            return decided
        return self._chances(decided, episodes.legal)

    def tried_on(self, logs: Episodes) -> Self:
        """Ready to be judged on these logs. It is run on them all, so that a mistake shows now."""
        rule = replace(self, originals=Originals.of(logs))._in_its_own_spelling(next(logs.chunks()))
        rule._check_by_row(rule._logged(next(logs.chunks())))
        for chunk in logs.chunks():
            decided, steps = rule._decided(rule._logged(chunk)), chunk.steps()
            legal, _ = chunk.options(steps)
            if _is_illegal(decided[steps], legal).any():
                raise rule._illegal(decided[steps], legal, "at some logged steps")
            rule._check_values(chunk, imagined=logs.lengths.max() > 1)
        return rule

    def _in_its_own_spelling(self, logs: Episodes) -> Self:
        """`rows.member == "yes"` needs the flag as it was logged, and `~rows.member` as a boolean.
        In the other form each would run too, and take no notice of the column."""
        flags = {each.name for each in self.spec.features if each.kind == "boolean"}
        words = {name for name, spellings in logs.spellings.items() if spellings}
        names, rows, runs = flags | logs.spellings.keys(), self._logged(logs), []
        for written in dict.fromkeys(map(frozenset, (names, words, ()))) if names else ():
            with suppress(Exception):
                rule = replace(self, as_written=written)
                runs.append((rule, rule._decided(rows)))
        if all(np.array_equal(decided, runs[0][1]) for _, decided in runs):
            return runs[0][0] if runs else self
        return max((rule for rule, _ in runs), key=lambda rule: len(rule._heeded(rows, names)))

    def _check_by_row(self, rows: Rows) -> None:
        """On half of the rows, shuffled, it must act much as on all. A median of them does."""
        half = generator("by row").permutation(len(rows.step))[::2]
        decided = self._decided(rows)[half]
        again = self._decided(rows)[half], self._decided(rows.take(half))
        noise, altered = (self._differences(decided, each, 0.05) for each in again)
        varied = self._differences(decided, np.roll(decided, 1, 0), 0.05)
        if altered > noise + 0.1 * varied + 2 * np.sqrt(varied):
            raise ReverieError(
                "The rule's action for a row depends on the other rows of its frame, which are of "
                "many episodes and in no order. Log what it needs of the past as a column."
            )

    def _check_values(self, logs: Episodes, imagined: bool) -> None:
        """The rule must not turn on a value that it would not be given."""
        features = {feature.name: feature for feature in self.spec.features}
        lost = [
            name
            for (name, feature), held in zip(features.items(), logs.observation.T, strict=False)
            if name not in logs.originals
            and (feature.plausible or (feature.levels and (held == len(feature.levels)).any()))
        ]
        if lost and (names := self._heeded(self._logged(logs), lost)):
            raise ReverieError(
                f"The rule reads {names[0]}, whose rare or wild values this dataset did not keep. "
                "Import the logs again."
            )
        if not (imagined and logs.originals):
            return
        rows = self._logged(logs)
        drawn = self._logged(replace(logs, originals={})).values
        changes = {name: {name: drawn[name]} for name in logs.originals}
        if self._turns_on(rows, {"all": drawn}):
            name = next(iter(self._turns_on(rows, changes) or changes))
            raise ReverieError(
                f"The rule tells values of {name} apart that the learned simulator does not. "
                f"{remedy(features[name])}."
            )

    def _heeded(self, rows: Rows, names: Iterable[str]) -> list[str]:
        """Those of these features that the rule goes by."""
        order, values = generator("heeded").permutation(len(rows.step)), rows.values
        shuffled = {x: {x: values[x]._replace(numbers=values[x].numbers[order])} for x in names}
        return self._turns_on(rows, shuffled)

    def _turns_on(self, rows: Rows, changes: Mapping[str, dict[str, Values]]) -> list[str]:
        """The changes that alter its actions, beyond what a rule that draws lots alters itself."""
        decided = self._decided(rows)
        noise, *altered = (
            self._differences(decided, self._decided(rows._replace(values=rows.values | change)))
            for change in ({}, *changes.values())
        )
        return [x for x, n in zip(changes, altered, strict=True) if n > noise + 6 * np.sqrt(noise)]

    def _differences(self, ours: np.ndarray, theirs: np.ndarray, share: float = 1e-3) -> int:
        """Amounts and chances count if they are this share of their range apart."""
        actions = self.spec.actions
        span = np.subtract(actions.high, actions.low) if actions.kind == "continuous" else 1
        return int((abs(ours - theirs) > share * span).sum())

    def _logged(self, episodes: Episodes) -> Rows:
        # A closing position that the logs leave blank is no row that a rule should have to read.
        at = np.arange(len(episodes.reward))
        at[episodes.ends[~episodes.final_known]] -= 1
        history = (
            episodes.step_numbers(),
            np.roll(episodes.action, 1, 0),
            np.roll(episodes.reward, 1),
        )
        return Rows(self._originals.logged(episodes), *history, episodes.legal).take(at)

    def _decided(self, rows: Rows) -> np.ndarray:
        """As `to_actions`, for every row."""
        given, frame = self.decide, None
        if callable(self.decide):
            frame = to_frame(rows, self.spec, self.as_written)
            given = self._called(frame)
        decided = to_actions(given, frame, self.spec.actions)
        return np.broadcast_to(decided, (len(rows.step), *decided.shape[1:])).copy()

    def _called(self, frame: "pd.DataFrame") -> Any:
        try:
            return self.decide(frame)
        except (AttributeError, KeyError) as error:
            if isinstance(error, AttributeError) and error.obj is frame:
                name = error.name
            elif isinstance(error.__cause__, KeyError) and isinstance(error.args[0], str):
                name = error.args[0]  # as pandas raises it
            else:
                raise
            raise ReverieError(
                f"The rule reads {name}, which is no feature. If the logs have that column, list "
                "it in logs.columns.observation."
            ) from error

    def _chances(self, decided: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        wanted = decided
        if decided.ndim == 1:
            wanted = decided[:, None] == np.arange(self.spec.actions.size)
        if legal is not None:
            wanted = np.where(_is_illegal(decided, legal)[:, None], legal, wanted)
        return wanted / wanted.sum(1, keepdims=True)

    def _illegal(self, decided: np.ndarray, legal: np.ndarray | None, where: str) -> ReverieError:
        assert legal is not None
        actions, row = self.spec.actions, _is_illegal(decided, legal).argmax()
        place = decided[row] if decided.ndim == 1 else (decided[row] * ~legal[row]).argmax()
        label = actions.labels[place] if actions.kind == "discrete" else place
        return ReverieError(
            f"The rule's action {label} is not legal {where}, by logs.columns.legal. Have the rule "
            f'say what to do then, as in np.where(rows["legal.{label}"], {label!r}, another).'
        )

    @property
    def _originals(self) -> Originals:
        return self.originals or Originals(self.spec)


def _is_illegal(decided: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    if legal is None:
        return np.zeros(len(decided), bool)
    if decided.ndim > 1:
        return (decided * ~legal).any(1) & legal.any(1)
    return ~legal[np.arange(len(decided)), decided] & legal.any(1)
