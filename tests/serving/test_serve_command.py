"""`reverie serve` as its own process, with only the packages that the Dockerfile installs."""

import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx

import reverie
from tests.disks import full_disk
from tests.serving.test_pooling import assert_same_but_for_rounding
from tests.stages.workspace import ROOT

ABSENT = [
    "dvc",
    "h5py",
    "jinja2",
    "joblib",
    "matplotlib",
    "openpyxl",
    "pandas",
    "pyarrow",
    "scipy",
    "sklearn",
]
CLIENTS, EPISODES, STEPS, PATIENCE = 32, 2, 4, 120


@contextmanager
def serving(policy, log):
    assert not set(ABSENT) & set((ROOT / "Dockerfile").read_text().split())
    script = f"import sys; sys.modules.update(dict.fromkeys({ABSENT})); import reverie.__main__"
    options = ["--port", "0", "--policy", policy, "--explore", "0.8", "--log", log]
    command, hosted = (
        [sys.executable, "-B", "-c", script, "serve", *options],
        {"WEB_CONCURRENCY": "4"},
    )
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, cwd=ROOT, env=os.environ | hosted
    ) as server:
        try:
            (url,) = next(x for line in server.stderr if (x := re.findall(r"http://\S+", line)))
            assert url.startswith("http://127.0.0.1:")
            yield server, url
        finally:
            server.kill()


class Clients:
    """Each asks until it has an answer, and at random asks again as if that had been lost."""

    def __init__(self, http):
        self.http, self.url, self.received = http, None, {}
        self.refused, self.midway, self.restarted = (threading.Event() for _ in range(3))
        self.deadline = time.monotonic() + PATIENCE

    def ask(self, path, body, dice):
        answers = []
        while not answers or dice.random() < 0.3:
            assert time.monotonic() < self.deadline
            with suppress(httpx.TransportError):
                if (response := self.http.post(self.url + path, json=body)).status_code != 503:
                    answers.append(response.raise_for_status().content)
                    continue
                self.refused.set()
            self.restarted.wait(0.3)
        first, *retried = (each and json.loads(each) for each in answers)
        for each in retried if first else ():
            assert_same_but_for_rounding(each, first)
        return first

    def play(self, client):
        dice = random.Random(client)
        for episode in (f"c{client}-{number}" for number in range(EPISODES)):
            news = {"episode": episode}
            for step in range(STEPS):
                row = {"ticket": dice.randrange(2), "plan": "plus", "usage": dice.randrange(99)}
                legal = dice.choice([None, "all", ["call", "none"], [1, 1, 0]])
                answer = self.ask("/decide", news | {"observation": row, "legal": legal}, dice)
                news = {"memory": answer["memory"], "reward": dice.randrange(99)}
                self.received[episode, step] = (row["usage"], answer["action"], news["reward"])
                if len(self.received) > CLIENTS * EPISODES * STEPS / 2:
                    self.midway.set()
            self.ask("/end", news, dice)


def wait_for(event, playing):
    while not event.wait(0.01):
        done = [each.result() for each in playing if each.done()]  # which raises a client's fault
        assert len(done) < len(playing)


def test_through_retries_a_full_disk_and_a_kill_each_decision_is_logged_once(saved, tmp_path):
    log = tmp_path / "served.jsonl"
    with (
        httpx.Client(trust_env=False, timeout=PATIENCE) as http,
        ThreadPoolExecutor(CLIENTS) as pool,
        ExitStack() as stack,
    ):
        clients = Clients(http)
        stack.callback(setattr, clients, "deadline", 0)  # After a failure they give up at once.
        with serving(saved, log) as (server, clients.url):
            with full_disk(12_345, server.pid):
                playing = [pool.submit(clients.play, number) for number in range(CLIENTS)]
                wait_for(clients.refused, playing)
                assert http.get(f"{clients.url}/health").status_code == 503
            wait_for(clients.midway, playing)
            server.kill()
        assert len(clients.received) < CLIENTS * EPISODES * STEPS
        assert reverie.read_logs(log).episodes.transitions > CLIENTS
        with serving(saved, log) as (_, clients.url):
            clients.restarted.set()
            for each in playing:
                each.result()

    assert len(log.read_text().splitlines()) == CLIENTS * EPISODES * (STEPS + 1)
    episodes = reverie.read_logs(log).episodes
    steps, label = episodes.steps(), episodes.spec.actions.label
    places = zip(episodes.ids.repeat(episodes.lengths), episodes.step_numbers()[steps], strict=True)
    assert clients.received == {
        place: (episodes.observation[at, -1], label(episodes.action[at]), episodes.reward[at])
        for place, at in zip(places, steps, strict=True)
    }
    assert episodes.terminated.all()


def test_the_image_takes_torch_from_the_index_of_cpu_builds_alone():
    commands = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    (installing,) = (x for x in commands if x.startswith("RUN") and "torch" in x.split())
    assert re.search(r" --index-url \S+/cpu ", installing)
