import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import reverie
from reverie import ReverieError
from reverie.dataset.columns import spilled
from reverie.evaluation.params import RuleParams
from reverie.evaluation.rules import load_rules
from reverie.nets.cores import side_by_side
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.deadline import Pace, seconds_left, share_of_time, within
from reverie.runtime.processes import stop_processes
from tests.pipeline import Lab, make_episodes
from tests.recipes import change_auto, small
from tests.serving.conftest import SETTINGS, customers
from tests.training.test_choosing import estimates


@pytest.fixture(scope="module", autouse=True)
def one_pool():
    yield
    stop_processes()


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


def test_this_process_takes_up_what_the_other_is_too_busy_for(threads, tmp_path):
    def wait_for_the_last():
        while not (tmp_path / "done").exists():
            time.sleep(0.01)
        return os.getpid()

    def last():
        (tmp_path / "done").touch()
        return os.getpid()

    here, elsewhere, taken_back = side_by_side([os.getpid, wait_for_the_last, last])
    assert taken_back == here != elsewhere


def test_a_whole_race_gives_the_same_bytes_on_one_core_and_on_two(threads):
    def race(count):
        threads(count)
        place = Lab.of("test/Delayed-v0", 600)
        place.world_updates = 10
        algo = {"name": "imagine", "gamma": [0.5, 0.9], "kl_weight": [0.1, 0.2]}
        return place.train(algo, 10, validator=estimates(place, imagined=True), epochs=2)

    one, two = race(1), race(2)
    assert_close(one.kept.state(), two.kept.state(), atol=0, rtol=0)
    assert [x.estimate.value for x in one.table.values()] == [
        x.estimate.value for x in two.table.values()
    ]


def test_with_a_spare_core_fit_leaves_the_judges_that_evaluate_would_have_fitted(
    threads, monkeypatch
):
    change_auto(monkeypatch, small(10, 5) | {"algo.name": "bc"})
    logs, again = (reverie.read_logs(customers(100), **SETTINGS) for _ in range(2))
    policy = reverie.fit(logs)
    usual = reverie.evaluate(policy, again)
    monkeypatch.delattr("reverie.simulator.ensembles.fit_worlds")
    assert reverie.evaluate(policy, logs).gain == usual.gain


def test_work_elsewhere_keeps_its_checkpoints_its_warnings_and_its_share_of_time(
    threads, tmp_path, caplog
):
    checkpoints = Checkpoints(tmp_path)

    def work():
        checkpoints.save("far", {"process": os.getpid()})
        logging.getLogger("reverie.far").warning("Mind the %s.", "gap")

    with within(900):
        _, _, *seconds = side_by_side([int, work, seconds_left, seconds_left])
    assert checkpoints.load("far")["process"] != os.getpid()
    assert "Mind the gap." in caplog.messages
    assert 300 < seconds[0] <= 600 < seconds[1] <= 900


def test_a_rule_from_a_workspaces_file_travels(threads, tmp_path):
    (file := tmp_path / "rules.py").write_text("def first(rows):\n    return 0\n")
    logs = make_episodes([[1, 2]])
    (rule,) = load_rules({"mine": RuleParams(function="rules:first")}, file, logs).values()
    _, (process, chances) = side_by_side([int, lambda: (os.getpid(), rule.decisions(logs))])
    assert process != os.getpid()
    assert chances[:, 0].all()


def test_the_work_of_a_process_that_is_killed_is_done_here(threads):
    here = os.getpid()

    def work():
        return here if os.getpid() == here else os.kill(os.getpid(), signal.SIGKILL)

    assert side_by_side([int, work]) == [0, here]
    assert side_by_side([int, os.getpid])[1] != here


@pytest.mark.parametrize(
    "held", [threading.Lock(), np.broadcast_to(0.0, 2**26)], ids=["unpicklable", "large"]
)
def test_work_that_cannot_travel_is_done_here(threads, held):
    assert side_by_side([int, lambda: (held, os.getpid())[1]]) == [0, os.getpid()]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux opens a file that has no name")
def test_spilled_columns_travel_however_large(threads, monkeypatch):
    monkeypatch.setattr("reverie.dataset.columns.SPILL_BYTES", 1000)
    monkeypatch.setattr("reverie.nets.cores.MOST_BYTES", 1000)
    plain = np.arange(6000, dtype=np.float32).reshape(-1, 3)
    column = spilled(plain)
    view, tensor = column[:50:-7, 1], torch.from_numpy(column)[5:]
    _, (process, *seen) = side_by_side([int, lambda: (os.getpid(), view.tolist(), tensor.tolist())])
    assert process != os.getpid()
    assert seen == [plain[:50:-7, 1].tolist(), plain[5:].tolist()]


@pytest.mark.parametrize(
    ("name", "value"),
    [("sys.executable", "/usr/bin/uwsgi"), ("multiprocessing.process.BaseProcess.daemon", True)],
)
def test_a_host_that_cannot_start_python_does_all_the_work(threads, monkeypatch, name, value):
    monkeypatch.setattr(name, value)
    assert side_by_side([os.getpid] * 2) == [os.getpid()] * 2


def test_a_failure_anywhere_is_raised_here_and_ends_the_rest(threads):
    def fail():
        raise ReverieError("it broke")

    for works in ([int, fail], [fail, partial(time.sleep, 10_000)]):
        with pytest.raises(ReverieError, match="it broke"):
            side_by_side(works)
        assert not multiprocessing.active_children()


def test_deadlines_nest_and_pieces_in_turn_share_the_time(threads, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    threads(1)
    assert not Pace().is_behind(0)
    with within(100), share_of_time(0.5), within(80):
        assert side_by_side([seconds_left] * 2) == [25, 50]
        pace, now[0] = Pace(), 20
        assert (pace.is_behind(0.3), pace.is_behind(0.5)) == (True, False)
