"""Requests that arrive together."""

import asyncio
import json
from unittest.mock import patch

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from numpy.testing import assert_allclose

from reverie.serving.messages import Token
from reverie.serving.pooling import MOST_POOLED
from reverie.serving.service import create_app
from tests.disks import full_disk


def question(number):
    row = {"ticket": number % 2, "plan": "plus", "usage": number / 50}
    return {"observation": row, "episode": f"e{number}"}


def together(app, bodies):
    async def ask():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return await asyncio.gather(*(client.post("/decide", json=each) for each in bodies))

    return asyncio.run(ask())


def assert_same_but_for_rounding(answer, other):
    """The last digits of a matrix product depend on how many rows it has."""
    rounded = {"memory": None, "advantage": None}
    assert answer | rounded == other | rounded
    assert answer["advantage"] == pytest.approx(other["advantage"], abs=1e-4)
    tokens = [Token.read(each["memory"], "unlogged") for each in (answer, other)]
    assert tokens[0]._replace(memory=None) == tokens[1]._replace(memory=None)
    assert_allclose(*(np.frombuffer(each.memory, "<f4") for each in tokens), atol=1e-4)


def test_each_gets_the_answer_that_it_would_get_alone_from_a_shared_call(policy):
    app = create_app(policy)
    bodies = [question(n) | {"legal": None if n % 3 else ["mail"]} for n in range(MOST_POOLED + 6)]
    with patch.object(policy, "deliberate", wraps=policy.deliberate) as calls:
        pooled = [each.json() for each in together(app, bodies)]
    assert [len(call.args[0]) for call in calls.call_args_list] == [MOST_POOLED, 6]
    with TestClient(app) as client:
        for body, answer in zip(bodies, pooled, strict=True):
            assert_same_but_for_rounding(answer, client.post("/decide", json=body).json())


@pytest.mark.parametrize(
    ("odd", "status"),
    [
        (question(9) | {"legal": ["fax"]}, 422),
        (question(9) | {"episode": "e0"}, 409),
        (question(0), 200),
    ],
)
def test_a_fault_or_a_retry_among_them_leaves_one_row_for_each_other(odd, status, policy, tmp_path):
    app = create_app(policy, explore=1.0, log=tmp_path / "log.jsonl")
    responses = together(app, [question(0), question(1), odd, question(2)])
    assert [each.status_code for each in responses] == [200, 200, status, 200]
    rows = [*map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())]
    given = [(f"e{n}", responses[place].json()["action"]) for n, place in enumerate((0, 1, 3))]
    assert [(row["episode"], row["action"]) for row in rows] == given
    if status == 200:
        assert responses[2].json()["action"] == rows[0]["action"]


def test_on_a_nearly_full_disk_those_that_fit_are_answered_and_health_fails(policy, tmp_path):
    log = tmp_path / "log.jsonl"
    app = create_app(policy, log=log)
    client = TestClient(app)
    client.post("/decide", json=question(0)).raise_for_status()
    with full_disk(log.stat().st_size + 1000):
        statuses = [each.status_code for each in together(app, map(question, range(1, 20)))]
        assert client.get("/health").status_code == 503
    assert {*statuses} == {200, 503}
    answered = [f"e{n}" for n, status in enumerate(statuses, 1) if status == 200]
    assert [json.loads(row)["episode"] for row in log.read_text().splitlines()[1:]] == answered
