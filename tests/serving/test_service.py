import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient

import reverie
from reverie.serving.service import create_app
from tests.stages.workspace import ROOT

ROW = {"ticket": 1, "plan": "plus", "usage": 0.5}


@pytest.fixture
def client(policy):
    return TestClient(create_app(policy, most_bytes=5000))


def test_it_answers_as_the_policy_does_alone_and_in_batches(policy, client):
    first = client.post("/decide", json={"observation": ROW}).json()
    action, memory = policy.act(ROW)
    assert (first["action"], first["propensity"]) == (action, 1)
    later = {"observation": ROW | {"ticket": 0}, "memory": first["memory"], "reward": 7}
    batch = [later, {"observation": [1, "plus", 0.5], "legal": ["none"]}]
    answers = client.post("/decide/batch", json=batch).json()
    assert [each["action"] for each in answers] == [
        policy.act(later["observation"], memory, 7)[0],
        "none",
    ]
    assert client.get("/health").json()["status"] == "ok"


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"observation": None}, "observation"),
        ({"observation": "many"}, "observation"),
        ({"observation": ROW | {"usage": "lots"}}, "observation"),
        ({"observation": ROW | {"usage": 1e999}}, "observation"),
        ({"observation": ROW | {"ticket": {"a": "\ud800"}}}, "observation"),
        ({"observation": [[1], [2, 3]] * 3}, "observation"),
        ({"memory": "not base64!"}, "memory"),
        ({"memory": "AAAA"}, "memory"),
        ({"reward": None}, "reward"),
        ({"reward": float("nan")}, "reward"),
        ({"reward": 1e300}, "reward"),
        ({"legal": "mail|call"}, "legal"),
        ({"legal": 3}, "legal"),
        ({"legal": ["fax"]}, "legal"),
        ({"taken": "fax"}, "taken"),
        ({"candidates": [[1]]}, "candidates"),
        ({"rewrad": 1}, "rewrad"),
    ],
)
def test_bad_input_gets_a_4xx_that_names_the_field(change, field, client):
    memory = client.post("/decide", json={"observation": ROW}).json()["memory"]
    good = {"observation": ROW, "memory": memory, "reward": 1}
    for path, body, place in (
        ("/decide", good | change, []),
        ("/decide/batch", [good, good | change], [1]),
    ):
        response = client.post(
            path, content=json.dumps(body), headers={"content-type": "application/json"}
        )
        assert response.status_code == 422
        assert response.json()["detail"][0]["loc"] == ["body", *place, field]


def test_a_request_that_is_too_large_or_no_json_is_refused(client):
    headers = {"content-type": "application/json"}
    assert client.post("/decide/batch", json=[{"observation": ROW}] * 200).status_code == 413
    assert (
        client.post("/decide", content=iter([b" " * 3000] * 2), headers=headers).status_code == 413
    )
    for body in (b"{", b"\xff", b"[" * 3000):
        assert client.post("/decide", content=body, headers=headers).status_code in (400, 422)


def test_the_openapi_page_needs_no_other_host(client):
    page = client.get("/docs").text
    assert not re.search("https?://", page)
    assert client.get(re.search('src="(.*?)"', page)[1]).status_code == 200
    assert {"/decide", "/decide/batch", "/health"} <= client.get("/openapi.json").json()[
        "paths"
    ].keys()


def test_its_log_is_read_back_as_what_happened(policy, tmp_path):
    rng, happened = np.random.default_rng(0), []
    with (tmp_path / "served.jsonl").open("w") as log:
        client = TestClient(create_app(policy, explore=0.5, log=log))
        for episode in range(8):
            news = {"episode": f"a.{episode}"}
            for _ in range(3):
                row = ROW | {"usage": rng.normal(), "ticket": int(rng.integers(2))}
                answer = client.post("/decide", json=news | {"observation": row}).json()
                news = {"memory": answer["memory"], "reward": rng.normal(), "outcomes": {"cost": 2}}
                happened.append(
                    (answer["action"], answer["propensity"], row["usage"], news["reward"])
                )
            assert client.post("/end", json=news | {"terminated": episode < 3}).status_code == 204
    logs = reverie.read_logs(tmp_path / "served.jsonl", outcomes="cost")
    episodes, steps = logs.episodes, logs.episodes.steps()
    actions, *figures = zip(*happened, strict=True)
    assert [episodes.spec.actions.label(each) for each in episodes.action[steps]] == [*actions]
    found = episodes.propensity[steps], episodes.observation[steps, -1], episodes.reward[steps]
    np.testing.assert_allclose(found, figures, rtol=1e-5)
    assert episodes.ids[0] == "a.0"
    assert episodes.terminated.tolist() == [True] * 3 + [False] * 5
    assert episodes.outcomes["cost"].sum() == 48


def test_the_command_serves_many_clients_on_loopback_with_what_the_dockerfile_installs(saved):
    absent = [
        "dvc",
        "h5py",
        "jinja2",
        "matplotlib",
        "openpyxl",
        "pandas",
        "pyarrow",
        "scipy",
        "sklearn",
    ]
    assert not set(absent) & set((ROOT / "Dockerfile").read_text().split())
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); import reverie.__main__"
    command = [sys.executable, "-c", script, "serve", "--port", "0", "--policy", saved]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as server:
        try:
            (url,) = next(
                found for line in server.stderr if (found := re.findall(r"http://\S+", line))
            )
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(trust_env=False) as client, ThreadPoolExecutor(32) as pool:
                asked = [
                    pool.submit(client.post, f"{url}/decide", json={"observation": ROW})
                    for _ in range(96)
                ]
                assert {each.result().status_code for each in asked} == {200}
        finally:
            server.terminate()
