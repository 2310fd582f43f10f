"""From a verdict to a decision, on 30,000 episodes of Retention with a cost: rules, the tree, a
budget, trials, and the speed of `decide` and of the service. It needs the suite and `serve`.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import runs
from benchmarks.rules import tickets
from benchmarks.runs import SCRATCH, arguments, number, publish
from benchmarks.suite_tasks import Truth, problems
from reverie import Policy
from reverie.serving.trial import episodes_per_arm, measure

SEED, EPISODES, TRIALS = 120, 30_000, 2000
OPEN, WEEKS, CLIENTS, REQUESTS = 100_000, 26, 32, 300
RULES = {"tickets": {"function": "rules:tickets"}, "30% off": {"always": 3}}
NAMES = {f"x{i}": x for i, x in enumerate(["price", "thrift", "age", "week", "sessions", "ticket"])}


class Retention(problems.Retention):
    episodes = EPISODES


def cost(observation, action):
    return (
        observation[:, 0] * np.array([0, 0, 0.1, 0.3, 0])[action]
        + np.array([0, 0.05, 0, 0, 9])[action]
    )


def run(seed: int, **changes) -> runs.Run:
    if not (file := SCRATCH / f"retention-{seed}.parquet").exists():
        logs = problems.logs(Retention, seed)
        logs.assign(cost=cost(logs[["x0"]].to_numpy(), logs.action)).to_parquet(file)
    settings = {"collect.source": "logs", "env.id": None, "logs.path": str(file), "seed": seed}
    settings |= {"logs.max_steps": 52, "logs.outcomes": ["cost"], "evaluate.gamma": problems.GAMMA}
    return runs.run("auto", settings | changes)


def span(figures, key="gain") -> str:
    return f"{number(figures[key])} ({number(figures['ci_low'])} to {number(figures['ci_high'])})"


def judge(seed: int, truth: Truth) -> dict[str, str]:
    free = run(seed, **{"evaluate.rules": RULES})
    metrics, policy = free.metrics(), Policy.load(free.folder / "data/policy")
    gain, spend = truth.of_policy(policy)[0], truth.returns(truth.acting(policy), cost).mean()
    claimed = metrics["gain"]
    cells = {"the policy": f"{span(claimed, 'value')}: {claimed['answer']}; true {gain:.1f}"}
    for name, rule in (("tickets", tickets), ("30% off", 3)):
        found = metrics["rules"][name]
        cells[f"the rule {name}"] = (
            f"{span(found)}: {found['answer']}; true {truth.of_rule(rule)[0]:.1f}"
        )

    small = run(seed, **{"evaluate.ship": "tree"}).folder
    kept = truth.of_policy(Policy.load(small / "data/policy"))[0] / gain
    reasons = json.loads((small / "metrics/evaluate/reasons.json").read_bytes())
    top = [each["feature"] for each in reasons["importance"]]
    cells["the tree's share of the gain, and the features that the tree relies on most"] = (
        f"{kept:.0%}: {', '.join(NAMES.get(x, x) for x in top[:3])}"
    )

    held = run(seed, limits={"cost": round(float(spend) / 2, 2)})
    thrifty, limit = Policy.load(held.folder / "data/policy"), held.metrics()["limits"]["cost"]
    spent = truth.returns(truth.acting(thrifty), cost).mean()
    cells["retrained with a limit of half the policy's spending"] = (
        f"limit {limit['limit']:.1f}, true spending {spent:.1f}, true gain "
        f"{truth.of_policy(thrifty)[0]:.1f}; {'not ' * (not limit['met'])}proved within the limit"
    )

    deviations = metrics["estimate"]["deviation"], metrics["estimate"]["logged_deviation"]
    arms, rng = (truth.returns(truth.acting(policy)), truth.returns(None)), np.random.default_rng(0)
    for name, planned in (("estimated", metrics["gain"]["value"]), ("true", gain)):
        size = episodes_per_arm(planned, deviations, 0.8)
        results = [measure(*(rng.choice(arm, size) for arm in arms)).answer for _ in range(TRIALS)]
        cells[f"trials that find the gain, if planned from the {name} gain"] = (
            f"{results.count('yes') / TRIALS:.0%} with {size:,} episodes an arm"
        )
    return cells


def time_decide(policy: Path) -> list[str]:
    """Real histories, each cut at its last week. They are repeated to make up the number."""
    logs = pd.read_parquet(SCRATCH / f"retention-{SEED}.parquet").query(f"step < {WEEKS}")
    logs = logs[logs.groupby("episode").step.transform("size") == WEEKS]
    rows = logs.iloc[np.arange(OPEN * WEEKS) % len(logs)].assign(
        episode=np.arange(OPEN * WEEKS) // WEEKS, terminated=False
    )
    rows[["action", "reward"]] = rows[["action", "reward"]].mask(rows.step == WEEKS - 1)
    rows.to_csv(file := SCRATCH / "open.csv", index=False)
    (work_list := SCRATCH / "next.csv").unlink(missing_ok=True)
    started = time.perf_counter()
    command = ["decide", file, "--policy", policy, "-o", work_list]
    measured = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    status = subprocess.check_output(
        [sys.executable, "-c", f"{measured}; import reverie.__main__", *command], text=True
    )
    seconds, peak = time.perf_counter() - started, int(status.split("VmHWM:")[1].split()[0]) / 2**20
    return [
        f"`decide`, {OPEN:,} episodes of {WEEKS} rows, from CSV",
        f"{seconds:.0f} s, {peak:.1f} GB",
    ]


def time_service(policy: Path) -> list[str]:
    """The clients share the machine. Each follows one episode, over a connection of its own."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    async def client() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        answer, errors = {}, 0
        for week in range(REQUESTS):
            question = {"observation": [10, 1, 40, week % 52, 4, 0], "reward": 10}
            body = json.dumps(question | {"memory": answer.get("memory")})
            head = (
                f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            )
            writer.write(f"POST /decide HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            reply = await reader.readuntil(b"\r\n\r\n")
            answer = json.loads(
                await reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
            )
            errors += not reply.startswith(b"HTTP/1.1 200")
        writer.close()
        return errors

    async def clients() -> int:
        return sum(await asyncio.gather(*(client() for _ in range(CLIENTS))))

    command = [sys.executable, "-m", "reverie", "serve", "--policy", policy, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        next(line for line in server.stderr if b"running on" in line)
        started, errors = time.perf_counter(), asyncio.run(clients())
        rate = CLIENTS * REQUESTS / (time.perf_counter() - started)
        server.terminate()
    return [f"`serve`, {CLIENTS} clients", f"{rate:,.0f} decisions a second, {errors} errors"]


def main() -> None:
    tables = arguments(__doc__).only or ["decisions", "speed"]
    if "decisions" in tables:
        rows = [[*row] for row in judge(SEED, Truth("Retention", 50_000)).items()]
        publish("decisions.md", "decisions", ["", "on one set of logs"], rows)
    if "speed" in tables:
        policy = run(SEED, **{"evaluate.rules": RULES}).folder / "data/policy"
        publish(
            "service.md", "speed", ["", "on two cores"], [time_decide(policy), time_service(policy)]
        )


if __name__ == "__main__":
    main()
