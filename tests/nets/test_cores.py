import os
import signal
import time
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from reverie import ReverieError
from reverie.nets.cores import side_by_side
from reverie.runtime.deadline import Pace, seconds_left, share_of_time, within
from tests.pipeline import Lab
from tests.training.test_choosing import estimates


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_the_first_piece_is_done_here_and_the_others_elsewhere_unless_there_is_one_thread(threads):
    here, elsewhere = side_by_side([os.getpid] * 2)
    assert here == os.getpid() != elsewhere
    threads(1)
    assert side_by_side([os.getpid] * 2) == [here, here]


def test_a_whole_race_gives_the_same_bytes_on_one_core_and_on_two(threads):
    def race(count):
        threads(count)
        place = Lab.of("test/Delayed-v0", 600)
        place.world_updates = 10
        algo = {"name": "imagine", "gamma": [0.5, 0.9], "kl_weight": [0.1, 0.2]}
        return place.train(algo, 10, judge=estimates(place, imagined=True), epochs=2)

    one, two = race(1), race(2)
    assert_close(one.kept.state(), two.kept.state(), atol=0, rtol=0)
    assert [x.estimate.value for x in one.table.values()] == [
        x.estimate.value for x in two.table.values()
    ]


def fail():
    raise ReverieError("it broke")


def test_a_failure_anywhere_is_raised_here_and_ends_the_rest(threads):
    for works in ([int, fail], [fail, partial(time.sleep, 10_000)]):
        with pytest.raises(ReverieError, match="it broke"):
            side_by_side(works)
    with pytest.raises(ReverieError, match="want of memory"):
        side_by_side([int, lambda: os.kill(os.getpid(), signal.SIGKILL)])


def test_deadlines_nest_and_pieces_in_turn_share_the_time(threads, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    threads(1)
    assert not Pace().is_behind(0)
    with within(100), share_of_time(0.5), within(80):
        assert side_by_side([seconds_left] * 2) == [25, 50]
        pace, now[0] = Pace(), 20
        assert (pace.is_behind(0.3), pace.is_behind(0.5)) == (True, False)
