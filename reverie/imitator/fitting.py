"""Fitting scikit-learn's histogram GBDT to the logged actions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from reverie.dataset.columns import in_chunks
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import MANY_ACTIONS, DiscreteActions, Spec
from reverie.dataset.split import Part
from reverie.imitator.forest import NEVER, Forest, as_probabilities, softmax, tree_inputs
from reverie.imitator.groups import Imitated, group_actions
from reverie.runtime.seeding import derive, generator
from reverie.runtime.settings import Count, Positive, Settings

MOST_TREES = 3000
"""A round of boosting grows a tree for each action, so many actions get fewer rounds."""
MOST_NUMBERS = 40_000_000
"""Rows times inputs. Every level of every tree makes a pass over them."""
SMALLEST_PROBABILITY = 1e-6
CACHED_NUMBERS, FEWEST_ROWS = 2**18, 1024
"""Every tree makes a pass over a block of inputs, which is faster if that stays in the cache."""


class ImitatorParams(Settings):
    trees: Count = 100
    """boosting rounds at most; it stops when validation stops improving"""
    depth: Count = 8
    """of each tree"""
    learning_rate: Positive = 0.1
    """shrinkage of each tree"""
    max_rows: Count = 200_000
    """larger logs are sampled down to this many training rows"""


class Imitation(NamedTuple):
    forest: Forest
    probabilities: np.ndarray  # [positions, actions], or groups of them: see `at_positions`
    rows: int
    """How many it was fitted on."""


def can_imitate(spec: Spec) -> bool:
    return spec.actions.kind != "continuous" and spec.image is None


def fit_imitator(episodes: Episodes, params: ImitatorParams, seed: int) -> Imitation:
    if episodes.candidates is not None or episodes.spec.actions.size <= MANY_ACTIONS:
        return _fit(episodes, params, seed)
    group = group_actions(episodes, params.max_rows, seed)
    actions = DiscreteActions(labels=tuple(range(group.max() + 1)))
    spec = episodes.spec.model_copy(update={"actions": actions})
    coarse = replace(episodes, spec=spec, action=group[episodes.action], legal=None)
    forest, probabilities, rows = _fit(coarse, params, seed)
    counts = np.bincount(episodes.action[episodes.steps(Part.TRAINING)], minlength=len(group))
    share = (counts + 1e-9) / np.bincount(group, counts + 1e-9)[group]
    baseline = forest.baseline[group] + np.log(share)
    return Imitation(replace(forest, baseline=baseline, group=group), probabilities, rows)


def _fit(episodes: Episodes, params: ImitatorParams, seed: int) -> Imitation:
    rng, parametric = generator(seed, "imitator"), episodes.candidates is not None
    inputs_per_step = episodes.spec.actions.size if parametric else 1
    rows = min(params.max_rows, MOST_NUMBERS // episodes.observation.shape[1])
    budget = max(1, rows // inputs_per_step)
    training, validation = (
        _examples(episodes, np.sort(rng.permutation(episodes.repeated(steps))[:budget]))
        for steps in map(episodes.steps, (Part.TRAINING, Part.VALIDATION))
    )
    classes = np.unique(training[1])
    model = _boost(training, validation, params, seed) if len(classes) > 1 else None
    # With two classes there is one score: the second's log odds against the first.
    scored = np.zeros(1, int) if parametric else classes[1:] if len(classes) == 2 else classes
    baseline = np.full(1 if parametric else episodes.spec.actions.size, NEVER)
    baseline[scored if parametric else classes] = 0

    def probabilities(rows: slice) -> np.ndarray:
        """As `Forest.probabilities`, through sklearn's compiled predictor."""
        legal, candidates = episodes.options(rows)
        inputs = tree_inputs(episodes.observation[rows], candidates)
        scores = np.tile(baseline, (len(inputs), 1))
        if model is not None:
            scores[:, scored] = model.decision_function(inputs).reshape(len(inputs), -1)
        return as_probabilities(scores, legal, candidates)

    inputs_per_block = max(FEWEST_ROWS, CACHED_NUMBERS // training[0].shape[1])
    block = max(1, inputs_per_block // inputs_per_step)
    everywhere = in_chunks(probabilities, len(episodes.reward), block)
    return Imitation(_as_arrays(model, baseline, scored), everywhere, len(training[1]))


def imitation_scores(episodes: Episodes, probabilities: Imitated) -> dict[str, dict[str, float]]:
    """Accuracy and log loss on training and test steps, and those of the majority guess on test."""
    training, test = episodes.steps(Part.TRAINING), episodes.steps(Part.TEST)
    size = episodes.spec.actions.size
    prior = np.log1p(np.bincount(episodes.action[training], minlength=size))

    def score(steps: np.ndarray, majority: bool = False) -> dict[str, float]:
        def per_step(rows: slice) -> np.ndarray:
            at = steps[rows]
            chances, action = probabilities[at], episodes.action[at]
            if majority:
                legal, _ = episodes.options(at)
                chances = softmax(np.broadcast_to(prior, chances.shape), legal)
            chance = chances[np.arange(len(at)), action].clip(SMALLEST_PROBABILITY)
            return np.stack([chances.argmax(1) == action, -np.log(chance)], 1)

        accuracy, log_loss = (
            in_chunks(per_step, len(steps), 2**22 // size).mean(0, np.float64).tolist()
        )
        return {"accuracy": accuracy, "log_loss": log_loss}

    return {"training": score(training), "held_out": score(test), "majority": score(test, True)}


def _examples(episodes: Episodes, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """States and their actions; or legal (state, candidate) pairs and whether each was chosen."""
    legal, candidates = episodes.options(steps)
    inputs, action = tree_inputs(episodes.observation[steps], candidates), episodes.action[steps]
    if candidates is None:
        return inputs, action
    chosen = action[:, None] == np.arange(candidates.shape[1])
    legal = np.ones_like(chosen) if legal is None else legal
    return inputs[legal.ravel()], chosen[legal].astype(int)


def _boost(
    training: tuple[np.ndarray, np.ndarray],
    validation: tuple[np.ndarray, np.ndarray],
    params: ImitatorParams,
    seed: int,
) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier  # seconds that a skip need not pay

    classes = np.unique(training[1])
    known = np.isin(validation[1], classes)
    held_out = {"X_val": validation[0][known], "y_val": validation[1][known]} if known.any() else {}
    model = HistGradientBoostingClassifier(
        max_iter=max(1, min(params.trees, MOST_TREES // len(classes))),
        max_depth=params.depth,
        learning_rate=params.learning_rate,
        l2_regularization=1.0,
        early_stopping=bool(held_out),
        n_iter_no_change=5,
        random_state=derive(seed, "imitator") % 2**32,
    )
    return model.fit(*training, **held_out)


def _as_arrays(model: Any, baseline: np.ndarray, scored: np.ndarray) -> Forest:
    """sklearn has no public view of its trees; a test holds these to its predictions."""
    if model is None:
        none = np.zeros(0, int)
        return Forest(
            baseline, none, none, none, np.zeros(0), none.reshape(0, 2), np.zeros(0), np.array(0)
        )
    trees = [tree.nodes for round_ in model._predictors for tree in round_]
    sizes = [len(tree) for tree in trees]
    roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(trees)
    children = np.stack([nodes["left"], nodes["right"]], 1) + np.repeat(roots, sizes)[:, None]
    leaves = np.flatnonzero(nodes["is_leaf"])
    children[leaves] = leaves[:, None]
    baseline = baseline.copy()
    baseline[scored] = model._baseline_prediction.ravel()
    return Forest(
        baseline=baseline,
        roots=roots,
        outputs=np.resize(scored, len(trees)),
        feature=nodes["feature_idx"].astype(np.int64),
        threshold=nodes["num_threshold"].copy(),
        children=children,
        value=nodes["value"].copy(),
        depth=np.array(nodes["depth"].max(), np.int64),
    )
