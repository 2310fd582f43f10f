import numpy as np
import pytest

from reverie.dataset.spec import ContinuousActions, DiscreteActions, Spec
from reverie.runtime.errors import ReverieError
from tests.logs.forms import json_lines


def decisions(**columns):
    rows = zip(*columns.values(), strict=True)
    return json_lines(dict(zip(columns, row, strict=True), reward=1) for row in rows)


def simulating(actions):
    return Spec(features=(), actions=actions)


@pytest.mark.parametrize(
    ("logged", "labels"),
    [
        ([3, 0, 2], (0, 2, 3)),
        ([3.0, "3", 10], (3, 10)),
        (["wait", " order", "none"], ("none", "order", "wait")),
        (["007", "010"], ("007", "010")),
        ([True, "FALSE"], (False, True)),
        ([5, "hold"], ("5", "hold")),
        ([2**60, 2**60 + 1], (2**60, 2**60 + 1)),
    ],
)
def test_actions_keep_their_labels(logged, labels, load):
    found = load(decisions(action=logged)).episodes.spec.actions.labels
    assert [(label, type(label)) for label in found] == [(label, type(label)) for label in labels]


def test_whole_amounts_are_labels_out_loud_unless_declared(load):
    text = decisions(action=[20.0, 30.0])
    assert any("logs.actions: continuous" in line for line in load(text).lines())
    episodes = load(text, actions="continuous").episodes
    assert episodes.spec.actions == ContinuousActions(low=(20,), high=(30,))
    assert episodes.action.tolist() == [[20], [0], [30], [0]]


def test_fractions_are_continuous_unless_declared(load):
    text = decisions(action=[0.5, 1])
    assert load(text).episodes.spec.actions.kind == "continuous"
    assert load(text, actions="discrete").episodes.spec.actions.labels == (0.5, 1.0)


def test_the_simulator_completes_the_actions(load):
    text = decisions(action=[2, 0])
    episodes = load(text, simulator=simulating(DiscreteActions(labels=(0, 1, 2)))).episodes
    assert episodes.spec.actions.size == 3
    assert episodes.action[episodes.steps()].tolist() == [2, 0]
    bounded = ContinuousActions(low=(-2,), high=(2,))
    assert load(text, simulator=simulating(bounded)).episodes.spec.actions == bounded


def test_discrete_vectors_are_one_hot_or_cells_of_a_grid(load):
    one_hot = load(decisions(action=[[0, 0, 1], [1, 0, 0]]), actions="discrete").episodes
    assert one_hot.spec.actions.labels == (0, 2)
    grid = load(decisions(action=[[1, 2], [0, 1]]), actions="discrete").episodes
    assert grid.spec.actions.label(grid.action[0]).tolist() == [1, 2]


@pytest.mark.parametrize(
    "legal",
    [
        [[1, 1, 0], [0, 1, 1]],
        [[True, True, False], [False, True, True]],
        ["[1 1 0]", "[0 1 1]"],
        [[0, 1], [2, 1]],
        ["0|1", "1|2"],
    ],
)
def test_legal_actions_are_a_mask_or_a_list(legal, load):
    episodes = load(decisions(action=[0, 1], legal=legal)).episodes
    assert episodes.spec.actions.labels == (0, 1, 2)
    assert episodes.legal.astype(int).tolist() == [[1, 1, 0], [1, 1, 1], [0, 1, 1], [1, 1, 1]]


def test_legal_names_may_include_an_action_never_taken(load):
    episodes = load(decisions(action=["b", "b"], legal=["['a', 'b']", "b"])).episodes
    assert episodes.spec.actions.labels == ("a", "b")
    assert episodes.legal[episodes.steps()].tolist() == [[True, True], [False, True]]


def test_the_next_mask_holds_at_the_final_observation(load):
    text = decisions(episode=[0], action=[0], action_mask=[[1, 1]], next_mask=[[0, 1]])
    assert load(text, ends="timeout").episodes.legal.tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize(
    "logged",
    [
        {"propensity": [0.25, None]},
        {"action_logp": [np.log(0.25), None]},
        {"action_probs": ["[0.75, 0.25]", None]},
    ],
)
def test_a_propensity_is_that_of_the_logged_action(logged, load):
    episodes = load(decisions(action=[1, 0], **logged)).episodes
    np.testing.assert_allclose(episodes.propensity, [0.25, 0, np.nan, 0], rtol=1e-6)


def test_candidates_are_padded_with_illegal_zeros(load):
    text = decisions(action=[1, 0], candidates=[[[1, 2], [3, 4]], [[5, 6]]])
    episodes = load(text).episodes
    steps = episodes.steps()
    assert (episodes.spec.actions.kind, episodes.spec.actions.size) == ("parametric", 2)
    assert episodes.candidates[steps].tolist() == [[[1, 2], [3, 4]], [[5, 6], [0, 0]]]
    assert episodes.legal[steps].tolist() == [[True, True], [True, False]]
    assert episodes.action[steps].tolist() == [1, 0]


def test_each_episode_has_the_policy_that_logged_it(load):
    episodes = load(decisions(action=[0, 1], policy_id=["v1", 2])).episodes
    assert episodes.policy_id.tolist() == ["v1", "2"]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"action": [0, 1], "legal": [[0, 1], [0]]}, {}, "not legal"),
        ({"action": [0, 1], "propensity": [0.5, 50]}, {}, "not a probability"),
        ({"action": [0.5, "oops"]}, {}, "not a number"),
        ({"action": [0.5, 9]}, {"action_low": 0, "action_high": 1}, "outside the bounds"),
        ({"action": [[1, 2], [1, None]]}, {}, "lacks some"),
        ({"action": [0, 1], "candidates": [[[1]], [[2]]]}, {}, "not an index"),
        (
            {"action": [0, 5]},
            {"simulator": simulating(DiscreteActions(labels=(0, 1)))},
            "not one of the simulator's",
        ),
    ],
)
def test_an_impossible_action_is_named_by_row(columns, settings, message, load):
    with pytest.raises(ReverieError, match=rf"row 2, column .*{message}"):
        load(decisions(**columns), **settings)


def test_several_named_choices_are_their_logged_combinations(load):
    text = decisions(channel=["sms", "mail", "sms"], volume=[2, 1, 1])
    episodes = load(text, columns={"action": ["channel", "volume"]}).episodes
    actions = episodes.spec.actions
    assert [actions.label(each) for each in episodes.action[episodes.steps()]] == [
        {"channel": "sms", "volume": 2},
        {"channel": "mail", "volume": 1},
        {"channel": "sms", "volume": 1},
    ]
    assert actions.index({"volume": 1, "channel": "mail"}) == episodes.action[2]


@pytest.mark.parametrize("modes", [["heat", "off", "cool"], [2, 0, 1]])
def test_a_mode_beside_an_amount_is_never_a_fraction(modes, load):
    logged = [{"mode": m, "flow": f} for m, f in zip(modes, [1.5, None, 0.1], strict=True)]
    with pytest.raises(ReverieError, match=r"row 2, column action\.flow.*logs\.empty_action"):
        load(decisions(action=logged))
    episodes = load(decisions(action=logged), empty_action={"action.flow": 0}).episodes
    actions = episodes.spec.actions
    labels = [actions.label(each) for each in episodes.action[episodes.steps()]]
    assert [[each["action.mode"], each["action.flow"]] for each in labels] == [
        [modes[0], 1.5],
        [modes[1], 0],
        [modes[2], 0.1],
    ]
    for vector in actions.from_unit(np.random.default_rng(0).uniform(-1, 1, (20, actions.size))):
        assert actions.label(vector)["action.mode"] in modes
        np.testing.assert_array_equal(np.float32(actions.vector(actions.label(vector))), vector)


def test_numbered_columns_stay_a_vector(load):
    actions = load(decisions(action_0=[0.5, 0.2], action_1=[-1, 1])).episodes.spec.actions
    assert (actions.size, actions.parts) == (2, ())


@pytest.mark.parametrize("meaning", [0, "none"])
def test_a_blank_action_has_the_meaning_that_is_stated(meaning, load):
    text = "episode,action,reward\n1,,1\n1,mail,2\n1,,3\n1,,\n"
    with pytest.raises(ReverieError, match=r"row 2, column action.*logs\.empty_action"):
        load(text, ends="terminal")
    episodes = load(text, ends="terminal", empty_action=meaning).episodes
    labels = [episodes.spec.actions.label(each) for each in episodes.action[episodes.steps()]]
    assert labels == [str(meaning), "mail", str(meaning)]


@pytest.mark.parametrize(
    ("name", "spell", "follows", "kind"),
    [
        ("price", lambda n: 500 + n, False, "continuous"),
        ("action", lambda n: 500 + n, True, "continuous"),
        ("action", lambda n: f"${500 + n}.99", False, "continuous"),
        ("action", lambda n: 500 + 7 * n, False, "discrete"),
        ("action", lambda n: n, True, "discrete"),
        ("item_id", lambda n: 500 + n, True, "discrete"),
    ],
)
def test_a_thousand_prices_are_an_amount_and_a_thousand_items_are_not(
    name, spell, follows, kind, load
):
    rng = np.random.default_rng(0)
    rows = [
        {name: spell(n), "reward": rng.normal() + follows * n / 500}
        for n in rng.permutation(1000).tolist()
    ]
    actions = load(json_lines(rows), columns={"action": name}).episodes.spec.actions
    assert actions.kind == kind
    if name == "price":
        assert actions.from_unit(np.array([0.1234])) == 1061


def test_an_action_that_looks_like_a_date_keeps_its_spelling(load):
    logged = ["2024-03-01", "2024-04-01T08:00:00"]
    assert load(decisions(action=logged)).episodes.spec.actions.labels == tuple(logged)


@pytest.mark.parametrize(("idle", "gated"), [(0, 1), ("none", "call")])
@pytest.mark.parametrize("flags", [[1, 1, 0], [True, True, False], ["yes", "yes", "no"]])
def test_a_flag_says_where_more_than_one_action_is_legal(flags, idle, gated, load):
    text = decisions(action=[gated, idle, idle], available=flags)
    episodes = load(text, columns={"legal": "available"}).episodes
    labels = np.array(episodes.spec.actions.labels)
    allowed = [set(labels[mask]) for mask in episodes.legal[episodes.steps()]]
    assert allowed == [{idle, gated}, {idle, gated}, {idle}]
    assert episodes.reading["fallback_action"] == idle
