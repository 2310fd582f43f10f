import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_array_equal
from torch import nn
from torch.testing import assert_close

from reverie import Policy, ReverieError
from reverie.dataset.parquet import read_episodes, write_episodes
from reverie.dataset.rows import RowReader
from reverie.nets.device import CPU
from reverie.nets.network import Network, Placement
from tests.memory.test_memories import step_by_step
from tests.pipeline import Lab, simulate


@pytest.fixture(scope="module")
def catch():
    return Lab.of("reverie/Catch-v0", 600, "stack")


def test_frames_stay_bytes_and_are_stored_once(catch, tmp_path):
    write_episodes(tmp_path, [catch.data.episodes], "state")
    stored = read_episodes(tmp_path).observation
    assert stored.dtype == np.uint8
    assert_array_equal(stored, catch.logs.observation)


def test_stacks_made_at_sampling_are_those_made_live(catch):
    episode = catch.logs.take(np.array([2]))
    live = torch.cat(list(step_by_step(catch.data.memory, episode)))
    assert torch.equal(
        catch.data.reader(CPU)(torch.from_numpy(catch.logs.positions(np.array([2])))), live
    )
    assert_array_equal(live[1].view(4, -1), episode.observation[[1, 0, 0, 0]])


@pytest.mark.parametrize(
    ("shape", "image"), [((8, 9), (1, 8, 9)), ((8, 9, 3), (3, 8, 9)), ((3, 8, 9), (3, 8, 9))]
)
def test_an_image_is_put_channels_first_alike_in_collection_and_serving(shape, image):
    space = spaces.Box(0, 255, shape, np.uint8)
    view, picture = simulate("test/Anything-v0", observation_space=space), space.sample()
    assert view.spec.image == image
    assert_array_equal(view.observation(picture[None])[0], RowReader(view.spec)(picture))


@pytest.mark.parametrize(
    ("name", "actions"), [("c51", None), ("bc", None), ("sac", spaces.Box(-1, 1, (2,)))]
)
def test_the_convolutions_feed_any_learner(name, actions, tmp_path):
    space = spaces.Box(0, 255, (1, 20, 20), np.uint8)
    place = Lab.of("test/Anything-v0", 150, observation_space=space, action_space=actions)
    agent = place.agent({"name": name}, 3)
    Policy(agent).save(tmp_path)
    picture = space.sample()
    assert_array_equal(Policy.load(tmp_path).act(picture)[0], Policy(agent).act(picture)[0])
    with pytest.raises(ReverieError, match="uint8 image of shape"):
        Policy(agent).act(picture / 255)


def test_the_front_is_a_plain_convolution():
    network, inputs = (
        Network([2 * 25 + 1, 3], [0, 1], Placement(), image=(2, 5, 5)),
        torch.rand(2, 4, 51) * 255,
    )
    kernel, bias, matrix, offset = (layer[1] for layer in network.layers)
    image = nn.functional.conv2d(
        inputs[1, :, :50].view(4, 2, 5, 5) / 255, kernel.T.reshape(16, 2, 3, 3), bias[0], stride=2
    )
    assert_close(
        network(inputs)[1],
        torch.cat([image.relu().flatten(1), inputs[1, :, 50:]], 1) @ matrix + offset,
    )
