"""The logs of Vowpal Wabbit, Minari, RLlib, D4RL and ReAgent, as those tools mean them."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

from reverie.runtime.errors import ReverieError
from tests.logs.forms import json_lines


def as_rows(episodes):
    names = [feature.name for feature in episodes.spec.features]
    return [dict(zip(names, row, strict=True)) for row in episodes.observation[episodes.steps()]]


def test_vowpal_wabbits_text_is_read_with_absent_features_as_zero(load):
    text = (
        "2:1.5:0.25 'first| age:30 new |geo:2 km:4 city=Oslo\n1:-1:0.75 | age:40 |geo city=Rome\n"
    )
    episodes = load(text, "train.dat").episodes
    assert as_rows(episodes) == [
        {"age": 30, "new": 1, "geo.km": 8, "geo.city": 0},
        {"age": 40, "new": 0, "geo.km": 0, "geo.city": 1},
    ]
    assert episodes.returns().tolist() == [-1.5, 1]
    assert episodes.propensity[episodes.steps()].tolist() == [0.25, 0.75]
    assert [episodes.spec.actions.label(a) for a in episodes.action[episodes.steps()]] == [2, 1]
    with pytest.raises(ReverieError, match="row 3: this is no whole example"):
        load(text + "1:-1 | age:40\n", "train.dat")


SHARED, OFFERED = (
    {"user": {"age": 30}},
    {"_multi": [{"a": {"topic": "news"}}, {"a": {"topic": "sport", "new": 1}}]},
)
WITH_ACTION_FEATURES = {
    "text": "shared |user age:30\n|a topic=news\n0:-1:0.25 |a topic=sport new\n\n",
    "json": json_lines(
        [
            SHARED
            | OFFERED
            | {"_labelIndex": 1, "_label_Action": 2, "_label_Cost": -1, "_label_Probability": 0.25}
        ]
    ),
    "dsjson": json_lines(
        [
            {
                "_label_cost": -1,
                "_label_probability": 0.25,
                "_label_Action": 2,
                "_labelIndex": 1,
                "a": [2, 1],
                "c": SHARED | OFFERED,
                "p": [0.25, 0.75],
            }
        ]
    ),
}


@pytest.mark.parametrize("form", WITH_ACTION_FEATURES)
def test_vowpal_wabbits_actions_with_features_are_candidates(form, load):
    episodes = load(WITH_ACTION_FEATURES[form] * 2, "logs.txt").episodes
    assert as_rows(episodes) == [{"user.age": 30}] * 2
    assert [name.split(".", 1)[1] for name in episodes.spec.actions.features] == [
        "a.new",
        "a.topic=news",
        "a.topic=sport",
    ]
    assert episodes.candidates[0].tolist() == [[0, 1, 0], [1, 0, 1]]
    assert (episodes.action[0], episodes.reward[0], episodes.propensity[0]) == (1, 1, 0.25)


def minari(folder, observations, actions, spaces, limit=9):
    with h5py.File(folder / "main_data.hdf5", "w") as file:
        columns = {
            **observations,
            **actions,
            "rewards": [1, 2],
            "terminations": [0, 1],
            "truncations": [0, 0],
        }
        for name, column in columns.items():
            file[f"episode_0/{name}"] = column
    spaces = dict(zip(("observation_space", "action_space"), spaces, strict=True))
    metadata = spaces | {"env_spec": {"max_episode_steps": limit}}
    (folder / "metadata.json").write_text(
        json.dumps({k: json.dumps(x) for k, x in metadata.items()})
    )


def test_minaris_metadata_gives_categories_actions_the_limit_and_masks(load, tmp_path):
    masks = [[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 1]]
    spaces = {"type": "Discrete", "n": 500}, {"type": "Discrete", "n": 4, "start": 0}
    minari(tmp_path, {"observations": [7, 300, 12]}, {"actions": [0, 2]}, spaces)
    spec = load(tmp_path, min_level_count=5).episodes.spec
    assert (spec.features[0].levels, spec.actions.size, spec.horizon) == ((7, 12, 300), 4, 9)
    minari(
        tmp_path,
        {"observations": [7, 300, 12]},
        {"actions": [0, 2], "infos/action_mask": masks},
        spaces,
    )
    assert load(tmp_path).episodes.legal.astype(int).tolist() == masks


def test_minaris_dict_of_boxes_is_one_vector_with_its_bounds(load, tmp_path):
    boxes = {
        "turn": {"type": "Box", "low": [-9], "high": [9]},
        "push": {"type": "Box", "low": [0, 0], "high": [3, 4]},
    }
    actions = {"actions/turn": [[-5.0], [5.0]], "actions/push": [[1.0, 2.0], [2.0, 3.0]]}
    minari(
        tmp_path, {"observations": [0.5, 1, 2]}, actions, ({}, {"type": "Dict", "subspaces": boxes})
    )
    episodes = load(tmp_path).episodes
    assert episodes.spec.actions.high == (3, 4, 9)
    assert episodes.action[0].tolist() == [1, 2, -5]


def discrete(*sizes):
    return [{"type": "Discrete", "n": size, "start": 0} for size in sizes]


TUPLE = {"actions/_index_0": [1, 0], "actions/_index_1": [0, 1]}


def test_minaris_tuple_of_choices_is_a_grid_with_its_masks(load, tmp_path):
    spaces = {}, {"type": "Tuple", "subspaces": discrete(3, 2)}
    minari(tmp_path, {"observations": [0.5, 1, 2]}, TUPLE, spaces)
    episodes = load(tmp_path).episodes
    assert (episodes.spec.actions.grid, episodes.action[:2].tolist()) == ((3, 2), [2, 1])
    masks = {
        "infos/action_mask/_index_0": [[0, 1, 1], [1, 0, 0], [1, 1, 1]],
        "infos/action_mask/_index_1": [[1, 0], [1, 1], [1, 1]],
    }
    minari(tmp_path, {"observations": [0.5, 1, 2]}, TUPLE | masks, spaces)
    legal = load(tmp_path).episodes.legal.astype(int)
    assert legal[:2].tolist() == [[0, 0, 1, 0, 1, 0], [1, 1, 0, 0, 0, 0]]


def test_minaris_tuple_of_a_choice_and_an_amount_is_refused_by_name(load, tmp_path):
    parts = [*discrete(3), {"type": "Box", "low": [0], "high": [1]}]
    minari(
        tmp_path, {"observations": [0, 1, 2]}, TUPLE, ({}, {"type": "Tuple", "subspaces": parts})
    )
    with pytest.raises(ReverieError, match="Tuple space with Box and Discrete parts"):
        load(tmp_path)


def test_minaris_metadata_is_read_in_a_zip(load, tmp_path):
    (tmp_path / "data").mkdir()
    minari(tmp_path / "data", {"observations": [0, 1, 2]}, {"actions": [0, 1]}, ({}, *discrete(5)))
    archive = shutil.make_archive(tmp_path / "logs", "zip", tmp_path, "data")
    assert load(tmp_path / archive).episodes.spec.actions.size == 5


def results(episodes):
    steps = episodes.steps()
    return [x[steps].ravel().tolist() for x in (episodes.reward, episodes.propensity)]


def test_vowpal_wabbits_numbers_may_have_exponents(load):
    episodes = load("1:-2.5E+1:25E-2 | x:5E-1\n2:5E-1:7.5e-1 | x:1 x:2\n", "logs.txt").episodes
    assert results(episodes) == [[25, -0.5], [0.25, 0.75]]
    assert as_rows(episodes) == [{"x": 0.5}, {"x": 3}]


def test_vowpal_wabbits_bare_actions_are_the_legal_ones(load):
    episodes = load("1:1:0.5 3 |a x\n2:0:0.5 7|a x:2\n", "logs.vw").episodes
    assert episodes.spec.actions.labels == (1, 2, 3)
    assert episodes.legal[episodes.steps()].tolist() == [[True, False, True], [True] * 3]


EVENT = json.loads(WITH_ACTION_FEATURES["dsjson"])


def test_vowpal_wabbits_skipped_events_are_not_steps(load):
    skipped = EVENT | {"_skipLearn": True, "_label_cost": 0}
    episodes = load(json_lines([skipped, EVENT, EVENT | {"_skipLearn": False}])).episodes
    assert episodes.returns().tolist() == [1, 1]


AMOUNTS = [{"action": action, "cost": -action, "pdf_value": 2.5} for action in (3, 0.5)]


@pytest.mark.parametrize(
    "text",
    [
        "ca 3:-3:2.5 | x:1\nca 0.5:-0.5:2.5 | x:1\n",
        json_lines({"_label_ca": label, "x": 1} for label in AMOUNTS),
        json_lines(
            {"_label_ca": x, "EventId": "e", "Version": "1", "c": {"x": 1}} for x in AMOUNTS
        ),
    ],
    ids=["text", "json", "dsjson"],
)
def test_vowpal_wabbits_continuous_actions_are_amounts(text, load):
    episodes = load(text, "logs.txt").episodes
    assert episodes.action[episodes.steps()].tolist() == [[3], [0.5]]
    assert results(episodes) == [[3, 0.5], [2.5, 2.5]]
    assert (as_rows(episodes), episodes.guessed) == ([{"x": 1}] * 2, ())


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ccb shared |u a\nccb action |a b\nccb slot 0:1:0.5 |s c\n", "ccb_explore_adf"),
        (json_lines([{"c": OFFERED | {"_slots": [{}]}, "_outcomes": []}]), "ccb_explore_adf"),
        (json_lines([EVENT, EVENT | {"pdrop": 0.5}]), "pdrop"),
    ],
    ids=["text slots", "json slots", "pdrop"],
)
def test_what_only_vowpal_wabbit_reads_is_refused_by_name(text, name, load):
    with pytest.raises(ReverieError, match=name):
        load(text, "logs.txt")


RLLIB = {
    "eps_id": [7] * 4,
    "obs": [[0.0], [1.0], [2.0], [3.0]],
    "actions": [[-1.4], [-0.5], [0.25], [1.0]],
    "rewards": [1, 2, 3, 4],
    "terminateds": [False, False, False, True],
    "action_logp": [-1.0] * 4,
    "action_dist_inputs": [[0.0, 0.0]] * 4,
}


def test_rllibs_scaled_actions_are_read_in_the_environments_units(load):
    text, bounds = json.dumps(RLLIB), {"action_low": 0, "action_high": 8}
    with pytest.raises(ReverieError, match=r"column actions: .*logs\.normalize_actions"):
        load(text, **bounds)
    episodes = load(text, normalize_actions=True, **bounds).episodes
    assert (episodes.action[:4, 0].tolist(), episodes.propensity) == ([0, 2, 5, 8], None)
    assert load(text, normalize_actions=False).episodes.action[1:4, 0].tolist() == [-0.5, 0.25, 1]


def test_rllibs_setting_is_not_passed_over_in_other_logs(load):
    with pytest.raises(ReverieError, match="normalize_actions is for RLlib's logs"):
        load("action,reward\n0.5,1\n", normalize_actions=True, action_low=0, action_high=8)


def test_rllibs_several_agents_are_refused_by_name(load):
    for batch in (RLLIB | {"agent_index": [0, 1, 0, 1]}, {"policy_batches": {"a": RLLIB}}):
        with pytest.raises(ReverieError, match="multi-agent"):
            load(json.dumps(batch))


def maze(file, timeouts=True):
    """Eight trajectories of 20 steps, which reach the goal and stay there."""
    rng, step = np.random.default_rng(0), np.arange(160) % 20
    at_goal = step >= rng.integers(8, 16, 8).repeat(20)
    position = rng.normal(0, 9, (8, 1, 2)) + rng.normal(size=(8, 20, 2)).cumsum(axis=1)
    arrays = {"observations": position.reshape(-1, 2), "actions": rng.normal(size=(160, 2))}
    arrays |= {"rewards": 1.0 * at_goal, "terminals": at_goal}
    np.savez(file, **arrays, **({"timeouts": step == 19} if timeouts else {}))
    return at_goal.sum()


@pytest.mark.parametrize("timeouts", [True, False])
def test_terminals_that_stay_true_make_no_episodes_of_one_step(timeouts, load, tmp_path):
    total = maze(tmp_path / "maze.npz", timeouts)
    with pytest.raises(ReverieError, match=r"column terminals: .*logs\.columns\.terminated"):
        load(tmp_path)
    episodes = load(tmp_path, columns={"terminated": ""}, max_steps=20).episodes
    assert (episodes.lengths.tolist(), episodes.reward.sum()) == ([20] * 8, total)
    assert len(load(tmp_path, ends="terminal").episodes) == total


def test_episodes_that_mostly_end_at_once_are_read(load, tmp_path):
    rng = np.random.default_rng(0)
    ended = np.append(rng.random(399) < 0.8, True)
    hand = rng.normal(size=(400, 2))[np.cumsum(np.roll(ended, 1)) - 1]
    arrays = {"observations": hand, "actions": rng.integers(2, size=400), "rewards": hand[:, 0]}
    cuts = np.arange(400) % 50 == 49
    np.savez(tmp_path / "cards.npz", **arrays, terminals=ended, timeouts=cuts)
    assert len(load(tmp_path).episodes) == (ended | cuts).sum()


def timeline(actions, nexts):
    steps = {"mdp_id": ["a", "a", "b", "b"], "sequence_number": [1, 2, 1, 2], "reward": 1.0}
    table = pd.DataFrame(steps | {"state_features": [{"0": x} for x in (0.5, 1, 2, 3)]})
    return table.assign(action=actions, next_action=nexts)


@pytest.mark.parametrize(
    ("actions", "nexts"),
    [
        (["l", "r", "r", "l"], ["r", "", "l", "r"]),
        ([0, 1, 1, 0], [1, 2, 0, 1]),
        ([{"9": x} for x in (0.5, 1, 2, 3)], [{"9": 1}, {}, {"9": 3}, {"9": 0.5}]),
    ],
    ids=["names", "numbers", "maps"],
)
def test_reagents_episode_truly_ends_only_where_no_action_follows(actions, nexts, load):
    text = json_lines(timeline(actions, nexts).to_dict("records"))
    assert load(text, max_steps=9).episodes.terminated.tolist() == [True, False]


def test_reagents_multi_step_timeline_is_refused_by_name(load):
    table = timeline([0, 1, 1, 0], [1, 2, 0, 1]).assign(not_terminal=True, step=2, time_diff=2)
    with pytest.raises(ReverieError, match="multi-step timeline"):
        load(json_lines(table.to_dict("records")), max_steps=9)
