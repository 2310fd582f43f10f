import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

from reverie import ReverieError
from reverie.dataset.rows import RowReader
from reverie.dataset.spec import DiscreteActions
from reverie.envs.adapter import EnvAdapter
from reverie.envs.collection import collect
from tests.pipeline import make_episodes, simulate
from tests.tasks import Task

SPACES = {
    "box": spaces.Box(-1, 1, (2, 2)),
    "discrete": spaces.Discrete(4, start=-1),
    "multi_discrete": spaces.MultiDiscrete([2, 3]),
    "tuple": spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,)), spaces.MultiBinary(2)]),
    "dict": spaces.Dict(z=spaces.Box(0, 1, ()), a=spaces.Dict(b=spaces.MultiDiscrete([2, 5]))),
    "dict_in_tuple": spaces.Tuple([spaces.Dict(a=spaces.Discrete(2)), spaces.Box(0, 1, (1,))]),
}


@pytest.fixture(scope="module")
def counted():
    return collect(simulate("test/Counting-v0"), 5001, seed=0)


def test_exactly_the_wanted_transitions_are_collected(counted):
    assert counted.transitions == 5001


def test_no_reset_is_logged_and_no_reused_array_is_shared(counted):
    steps, step = counted.steps(), counted.step_numbers()
    assert_array_equal(counted.observation[:, 0], step)
    assert_array_equal(counted.reward[steps], 100 + step[steps])
    assert_array_equal(counted.legal, np.arange(3) != step[:, None] % 3)


def test_a_time_limit_is_no_terminal_and_keeps_its_last_transition(counted):
    assert set(zip(counted.lengths[:-1], counted.terminated[:-1], strict=True)) == {
        (2, True),
        (4, False),
    }
    assert_array_equal(counted.complete_steps(), counted.steps())


def test_random_actions_are_legal_and_carry_their_propensity(counted):
    steps = counted.steps()
    assert counted.legal[steps, counted.action[steps]].all()
    assert_allclose(counted.propensity[steps], 0.5)


def test_the_seed_fixes_the_logs():
    view = simulate("reverie/BlindCartPole-v1")
    first, again, other = (collect(view, 300, seed).observation[:200] for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_an_environments_own_value_is_read_as_it_was_collected(space):
    view = simulate("test/Anything-v0", observation_space=space)
    single, _ = gym.make("test/Anything-v0", observation_space=space).reset(seed=5)
    with view.simulator.open(2) as envs:
        batch, _ = view.simulator.reset(envs, [4, 5])
    assert_array_equal(view.observation(batch)[1], RowReader(view.spec)(single))
    assert collect(view, 30, 0).observation.shape[1] == len(view.spec.features)


@pytest.mark.parametrize("space", [spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 3])])
def test_action_labels_are_the_environments_own(space):
    view = simulate("test/Anything-v0", observation_space=SPACES["box"], action_space=space)
    logs = collect(view, 60, 0)
    labels = [view.spec.actions.label(action) for action in logs.action[logs.steps()]]
    assert_array_equal([np.sum(label) for label in labels], logs.reward[logs.steps()])


def test_an_environment_that_exists_only_as_a_vector_is_collected():
    entry = "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"
    gym.register("test/OnlyVector-v0", vector_entry_point=entry)
    logs = collect(simulate("test/OnlyVector-v0", max_steps=12), 500, 0)
    assert logs.lengths.max() == 12
    assert set(logs.reward[logs.steps()]) == {1}


@pytest.mark.parametrize(
    ("env_id", "kwargs", "message"),
    [
        ("CartPol-v1", {}, "CartPol-v1 cannot be made.*CartPole"),
        ("nowhere:Env-v0", {}, "needs a package"),
        ("CartPole-v1", {"gravty": 1}, "env.kwargs.*gravty"),
        (None, {}, "env.id is null"),
        ("test/Anything-v0", {"observation_space": spaces.Text(3)}, "observes a Text space"),
    ],
)
def test_an_environment_that_cannot_be_used_is_explained(env_id, kwargs, message):
    with pytest.raises(ReverieError, match=message):
        simulate(env_id, **kwargs)


def test_logged_names_are_matched_to_the_simulators_numbers():
    shop = simulate("reverie/Shop-v0")
    stock, store, _ = shop.spec.features
    features = (store.model_copy(update={"levels": ("village", "city")}), stock)
    spec = shop.spec.model_copy(
        update={"features": features, "actions": DiscreteActions(labels=("large", "none"))}
    )
    view = EnvAdapter(shop.simulator, spec)
    batch = {"stock": np.float32([7, 8, 9]), "store": np.arange(3), "temperature": np.zeros(3)}
    assert view.observation(batch).tolist() == [[1, 7], [2, 8], [0, 9]]
    assert view.action(np.array([0, 1])).tolist() == [2, 0]


@pytest.mark.parametrize(
    ("labels", "width", "message"), [((0, 1), 3, "observes 4 features"), ((0, 2), 4, "no action 2")]
)
def test_logs_that_do_not_fit_the_simulator_are_refused(labels, width, message):
    logs = make_episodes([[1]], labels=labels, observation=np.zeros((2, width)))
    with pytest.raises(ReverieError, match=message):
        EnvAdapter(simulate("CartPole-v1").simulator, logs.spec)


class Untidy(Task):
    """Gives an info entry that cannot be stacked, and a mask for each part, but not at reset."""

    def __init__(self):
        self.action_space = spaces.MultiDiscrete([2, 3])

    def info(self):
        mask = {"action_mask": (np.int8([0, 1]), np.int8([1, 0, 1]))} if self.t else {}
        return {"queue": np.zeros(self.np_random.integers(1, 5)), **mask}

    def advance(self, action):
        return 0.0, self.t == 3


def test_masks_hold_wherever_they_are_given_and_other_info_is_ignored():
    gym.register("test/Untidy-v0", Untidy)
    logs = collect(simulate("test/Untidy-v0"), 300, 0)
    steps = logs.steps()
    later = logs.step_numbers()[steps] > 0
    assert (set(logs.action[steps[later]]), len(set(logs.action[steps[~later]]))) == ({3, 5}, 6)


class OldStyle(Task):
    """Seeds NumPy's older generator, and takes whole amounts."""

    def __init__(self):
        self.action_space = spaces.Box(-5, 5, (1,), np.int64)

    def reset(self, *, seed=None, options=None):
        np.random.RandomState(seed)
        return super().reset(seed=seed)

    def advance(self, action):
        return float(action[0]), self.t == 3


gym.register("test/OldStyle-v0", OldStyle)


def test_seeds_fit_a_random_state_and_whole_amounts_are_rounded():
    view = simulate("test/OldStyle-v0")
    logs = collect(view, 30, seed=0)
    assert_array_equal(logs.action[:, 0], logs.reward)
    assert view.simulator.action_space.contains(logs.spec.actions.label(logs.action[0]))
    assert view.action(np.array([[1.9], [-2.6], [0.2]])).tolist() == [[2], [-3], [0]]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-0.1, 0.1, (2,), np.float64),
        spaces.Box(-1, 1, (2,), np.float16),
        spaces.Box(0, 5, (2,), np.int32),
        spaces.MultiDiscrete([2, 3], np.int8),
    ],
    ids=str,
)
def test_an_action_has_the_type_of_its_space(space):
    seen = spaces.Box(0, 1, (1,))
    view = simulate("test/Anything-v0", 3, observation_space=seen, action_space=space)
    actions = view.spec.actions
    action = actions.from_unit(np.ones(2)) if actions.kind == "continuous" else np.int64(5)
    for given in (actions.label(action), view.action(action[None])[0]):
        assert given.dtype == space.dtype
        assert space.contains(given)
