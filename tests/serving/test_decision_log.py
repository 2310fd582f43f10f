"""The service's log, whatever its clients and its disk do."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import reverie
from reverie import ReverieError
from reverie.choosing.candidates import list_candidates
from reverie.choosing.population import Population, Trainee
from reverie.dataset.episodes import concatenate
from reverie.memory.embedding import embed
from reverie.nets.network import Placement
from reverie.serving.service import create_app
from reverie.training.experience import Embedded
from reverie.training.params import TrainParams
from tests.disks import full_disk
from tests.pipeline import make_memory

ROW = {"ticket": 1, "plan": "plus", "usage": 0.5}
RELEASED = Path(__file__).parents[1] / "released/f8b6aa1"


class Caller:
    def __init__(self, policy, log, explore=1.0):
        self.client, self.log = TestClient(create_app(policy, explore, log)), log

    def post(self, path="/decide", status=200, **body):
        body = {"observation": ROW} | body if path == "/decide" else body
        headers = {"content-type": "application/json"}
        response = self.client.post(path, content=json.dumps(body), headers=headers)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    def play(self, episodes=4, steps=3, asking=lambda step: {}):
        """Returns every answer. The last episode stays open."""
        answers = []
        for episode in range(episodes):
            news = {"episode": f"e.{episode}"}
            for _ in range(steps):
                answers.append(self.post(**news | asking(len(answers))))
                news = {"memory": answers[-1]["memory"], "reward": len(answers)}
            if episode < episodes - 1:
                self.post("/end", 204, **news)
        return answers

    def rows(self):
        return [*map(json.loads, self.log.read_text().splitlines())]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "served.jsonl"


@pytest.fixture
def caller(policy, log):
    return Caller(policy, log)


def read(log, **settings):
    return reverie.read_logs(log, **settings).episodes


def assert_read_as_answered(log, answers):
    """But for the last, which has no reward yet."""
    episodes = read(log)
    steps, label = episodes.steps(), episodes.spec.actions.label
    assert episodes.reward[steps].tolist() == [*range(1, len(answers))]
    for step, answer in zip(steps, answers, strict=False):
        found = label(episodes.action[step])
        found = found.tolist() if isinstance(found, np.ndarray) else found
        assert found == pytest.approx(answer["action"], abs=1e-6)
        assert episodes.propensity[step] == pytest.approx(answer["propensity"], rel=1e-5)
    return episodes


def test_it_is_read_back_as_what_happened(caller, policy, log):
    usage = np.random.default_rng(0).normal(size=12)

    def asking(step):
        return {"observation": ROW | {"usage": usage[step], "ticket": step % 2}}

    episodes = assert_read_as_answered(log, caller.play(asking=asking))
    np.testing.assert_allclose(episodes.observation[episodes.steps(), -1], usage[:-1], rtol=1e-6)
    assert episodes.ids.tolist() == ["e.0", "e.1", "e.2", "e.3"]
    assert episodes.terminated.tolist() == [True, True, True, False]
    assert not episodes.guessed


def test_outcomes_are_no_features_and_are_read_when_named(caller, log):
    for episode in range(6):
        memory = caller.post(observation=ROW | {"usage": episode})["memory"]
        news = {"reward": 1, "outcomes": {"cost": episode}, "terminated": episode < 3}
        caller.post("/end", 204, memory=memory, **news)
    assert "cost" not in [feature.name for feature in read(log).spec.features]
    episodes = read(log, outcomes="cost")
    assert episodes.outcomes["cost"][episodes.steps()].tolist() == [*range(6)]
    assert episodes.terminated.sum() == 3


def test_a_retry_gets_the_first_answer_from_any_process_and_adds_no_row(caller, policy, log):
    beside = Caller(policy, log)
    answers, written = caller.play(), log.read_bytes()
    for again in (caller, beside, Caller(policy, log, explore=0)):
        assert again.play() == answers
    assert log.read_bytes() == written
    twice = [{"observation": ROW, "memory": answers[-1]["memory"], "reward": 1}] * 9
    assert len({x["action"] for x in beside.client.post("/decide/batch", json=twice).json()}) == 1
    assert len(caller.rows()) == written.count(b"\n") + 1


def test_another_request_for_a_step_that_is_logged_is_refused(caller, log):
    memory = caller.post(episode=7)["memory"]
    caller.post(memory=memory, reward=1)
    written, other = log.read_bytes(), ROW | {"usage": 2}
    for path, body, field in (
        ("/decide", {"episode": "7", "observation": other}, "episode"),
        ("/decide", {"memory": memory, "reward": 2}, "memory"),
        ("/end", {"memory": memory, "reward": 1}, "memory"),
    ):
        assert caller.post(path, 409, **body)["detail"][0]["loc"] == ["body", field]
    batch = [{"observation": other}, {"observation": other, "episode": 7}]
    refused = caller.client.post("/decide/batch", json=batch)
    assert refused.json()["detail"][0]["loc"] == ["body", 1, "episode"]
    assert log.read_bytes() == written


def test_every_form_of_legal_and_of_a_value_is_logged_in_one(limited, log):
    forms = [["call", "none"], [1, 0, 1], {"call": True, "mail": False, "none": True}, "all"]
    spellings = [(1, 1200), (True, "1,200.0"), ("no", "n/a"), ("0", float("nan"))]

    def asking(step):
        ticket, usage = spellings[step % 4]
        return {"legal": forms[step % 4], "observation": [ticket, "plus", usage]}

    caller = Caller(limited, log)
    episodes = assert_read_as_answered(log, caller.play(steps=4, asking=asking))
    assert episodes.legal[:4].tolist() == [[True, False, True]] * 3 + [[True] * 3]
    assert [(x["ticket"], x["usage"]) for x in caller.rows()[:4]] == [
        *[(1, 1200)] * 2,
        *[(0, None)] * 2,
    ]


@pytest.mark.parametrize(
    "change",
    [
        *({"outcomes": {name: 1}} for name in ("usage", "Plan", "action", "done", " cost", "")),
        {"outcomes": {f"order {number}": 1 for number in range(200)}},
        {"outcomes": {"cost": 1e300}},
        *({"episode": name} for name in ("", "null", " 7", "7.0", "\ud800")),
        {"observation": ROW | {"plan": "\ud800"}},
        {"taken": "call"},
    ],
    ids=lambda change: ascii(change)[:40],
)
def test_what_would_spoil_it_is_refused_and_not_logged(change, caller):
    assert caller.post(status=422, **change)["detail"][0]["loc"][1] == next(iter(change))
    assert caller.rows() == []


def test_a_decision_that_cannot_be_logged_is_not_given_and_health_says_so(caller, policy, log):
    with full_disk():
        assert Caller(policy, log).client.get("/health").status_code == 503
    first, written = caller.post(episode="a"), log.read_bytes()
    with full_disk(len(written) + 40):
        caller.post(status=503, episode="lost")
        assert caller.client.get("/health").status_code == 503
        assert caller.post(episode="a") == first
    assert caller.client.get("/health").json()["status"] == "ok"
    assert log.read_bytes() == written
    caller.post(episode="b")
    assert [row["episode"] for row in caller.rows()] == ["a", "b"]


def test_health_fails_until_what_was_refused_would_fit(caller, log):
    caller.post(episode="a")
    with full_disk(log.stat().st_size + 2000):
        batch = [{"observation": ROW, "episode": f"e{number}"} for number in range(20)]
        assert caller.client.post("/decide/batch", json=batch).status_code == 503
        caller.post(episode="b")
        assert caller.client.get("/health").status_code == 503
    assert caller.client.get("/health").status_code == 200


@pytest.mark.parametrize("lost", [1, 2, 60])
def test_a_row_that_a_kill_cut_short_harms_no_import_and_no_restart(lost, caller, policy, log):
    caller.play()
    log.write_bytes(log.read_bytes()[:-lost])
    assert read(log).transitions == (11 if lost == 1 else 10)
    assert_read_as_answered(log, Caller(policy, log).play())


def test_a_log_that_is_moved_away_starts_anew_and_both_are_read_together(caller, log):
    memory = caller.play()[-1]["memory"]
    log.rename(log.with_name("earlier.jsonl"))
    caller.post("/end", 204, memory=memory, reward=12)
    episodes = read(log.parent)
    assert episodes.reward[episodes.steps()].tolist() == [*range(1, 13)]


def test_where_rows_are_in_another_log_no_reward_goes_to_the_wrong_action(caller, policy, tmp_path):
    servers, news = [caller, Caller(policy, tmp_path / "other.jsonl")], {}
    for step in range(8):
        answer = servers[step in (3, 4)].post(**news, observation=ROW | {"usage": step})
        news = {"memory": answer["memory"], "reward": step}
    caller.play(2)
    episodes = read(caller.log)
    steps = episodes.steps()[:4]
    assert episodes.reward[steps].tolist() == [0, 1, 5, 6]
    assert episodes.observation[steps, -1].tolist() == [0, 1, 5, 6]
    assert read(tmp_path).lengths.tolist() == [7, 3, 2]


def test_it_appends_to_no_file_but_its_own(caller, policy, log, tmp_path):
    caller.play()
    (tmp_path / "logs.csv").write_text("action,reward\na,1")
    (tmp_path / "notes.jsonl").write_text('{"episode": 1, "step": 0}\n')
    (tmp_path / "edited.jsonl").write_text(log.read_text() + "a note\n")
    shutil.copy(RELEASED / "service/served.jsonl", tmp_path / "released.jsonl")
    shop = reverie.Policy.load(RELEASED / "shop/policy")
    for name, serving in {
        **dict.fromkeys(("logs.csv", "notes.jsonl", "edited.jsonl"), policy),
        **dict.fromkeys(("released.jsonl", log.name), shop),
    }.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(ReverieError, match=f"{name}.*name another file"):
            create_app(serving, log=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_an_episode_goes_on_from_the_last_releases_log_into_a_new_one(log, tmp_path):
    shutil.copy(RELEASED / "service/served.jsonl", tmp_path / "released.jsonl")
    before = read(tmp_path)
    question = json.loads((RELEASED / "service/recorded.json").read_text())["question"]
    Caller(reverie.Policy.load(RELEASED / "shop/policy"), log).post(**question)
    after = read(tmp_path)
    assert (len(after), after.transitions) == (len(before), before.transitions + 1)
    assert [x.name for x in after.spec.features] == [x.name for x in before.spec.features]


COUNT = 120
EITHER = np.random.default_rng(0).integers(2, size=(2, COUNT))
AMOUNTS = np.random.default_rng(0).random(COUNT)
ACTIONS = {
    "numbers": ({"a": EITHER[0]}, {"legal": [1, 1]}),
    "fractions": ({"a": 0.1 * EITHER[0]}, {}),
    "flags": ({"a": EITHER[0] > 0}, {"legal": [True, True]}),
    "choices": ({"a": np.take(["x", "y"], EITHER[0]), "b": EITHER[1]}, {"legal": [1, 1, 0, 1]}),
    "vectors": ({"a": AMOUNTS, "b": AMOUNTS[::-1]}, {}),
    "mixed": ({"a": np.take(["x", "y"], EITHER[0]), "b": AMOUNTS}, {}),
    "candidates": ({"a": EITHER[0]}, {"candidates": [[0.0, 1.0], [2.0, 1.0], [1.0, 3.0]]}),
}


@pytest.mark.parametrize("kind", ACTIONS)
def test_any_action_and_any_features_names_are_read_back_with_no_setting(kind, log):
    (actions, more), names = ACTIONS[kind], ["step", "legal", "policy", "late_reward"]
    table = pd.DataFrame(dict.fromkeys(names, AMOUNTS) | actions | {"r": AMOUNTS})
    table["policy"] = 10 * EITHER[1]
    settings = {"actions": "discrete"} if kind == "fractions" else {}
    if kind == "candidates":
        table["candidates"] = [more["candidates"]] * COUNT
    settings |= {"observation": names, "categorical": "policy", "action": [*actions]}
    logs = read(table, reward="r", max_steps=1, **settings)
    memory = make_memory(logs, "stack")
    data = Embedded(concatenate(embed(memory, logs)), memory, None, None)
    (candidate,) = list_candidates(
        {"name": "bc", "batch_size": 16}, logs.spec.actions, COUNT, False
    )
    untrained = Population.start([Trainee(candidate, 0)], data, TrainParams(), 0, Placement())
    policy = reverie.Policy(untrained.agent, seed=0)

    def asking(step):
        return more | {"observation": [step, -step, 10 * (step % 2), step / 2]}

    answers = Caller(policy, log).play(8, asking=asking)
    assert Caller(policy, log).play(8, asking=asking) == answers
    episodes = assert_read_as_answered(log, answers)
    assert [(x.name, x.kind) for x in episodes.spec.features] == [
        (x.name, x.kind) for x in policy.spec.features
    ]
    assert episodes.spec.actions.kind == policy.spec.actions.kind
