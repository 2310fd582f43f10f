import json
import re

import pytest
from fastapi.testclient import TestClient

from reverie.serving.service import create_app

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


def test_a_policy_that_learnt_with_legal_actions_must_be_told_them(limited):
    client, question = TestClient(create_app(limited)), {"observation": ROW}
    refused = client.post("/decide/batch", json=[question | {"legal": "all"}, question])
    assert (refused.status_code, refused.json()["detail"][0]["loc"]) == (422, ["body", 1, "legal"])
    assert client.post("/decide", json=question).status_code == 422
    assert client.post("/decide", json=question | {"legal": "all"}).status_code == 200
