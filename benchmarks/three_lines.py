"""The README's three lines on small logs, each time in a new process. Run it on an idle machine.

The times are set beside d3rlpy's on the suite, so run `benchmarks.suite peer` first, and then this
with --resume.
"""

import sys

import numpy as np

import reverie
from benchmarks.runs import SCRATCH, arguments, number, publish, timed
from benchmarks.suite import PEER_TASKS, Trial
from reverie.envs.adapter import EnvAdapter
from reverie.envs.simulator import EnvParams, Simulator
from reverie.envs.tasks.shop import write_logs
from reverie.policy.playing import play_episodes

SEEDS, EPISODES, TRUE_EPISODES = range(120, 125), 200, 5000
PROGRAM = """
import reverie

logs = reverie.read_logs("shop.csv", max_steps=28, outcomes="waste")
policy = reverie.fit(logs)
verdict = reverie.evaluate(policy, logs)

policy.save("policy")
"""


def logged_return() -> float:
    write_logs(file := SCRATCH / "many-shops.csv", TRUE_EPISODES, seed=0)
    return float(reverie.read_logs(file, max_steps=28, outcomes="waste").episodes.returns().mean())


def true_return(policy: reverie.Policy) -> float:
    shop = EnvAdapter(Simulator(EnvParams(id="reverie/Shop-v0")), policy.spec)
    return float(play_episodes(policy.agent, shop, TRUE_EPISODES, 0, "test").returns().mean())


def main() -> None:
    arguments(__doc__)
    theirs = np.mean([Trial(task, "d3rlpy").result()["seconds"] for task in PEER_TASKS])
    rows, logged = [], logged_return()
    for seed in SEEDS:
        (folder := SCRATCH / f"three-lines-{seed}").mkdir(exist_ok=True)
        write_logs(folder / "shop.csv", EPISODES, seed)
        (folder / "program.py").write_text(PROGRAM)
        seconds, _ = timed(f"{sys.executable} program.py", folder)
        gain = true_return(reverie.Policy.load(folder / "policy")) - logged
        rows.append([str(seed), f"{seconds:.0f} s", f"{seconds / theirs:.2f}", number(gain)])
    header = ["seed of the logs", "time", "ratio", "true gain"]
    publish("performance.md", "three_lines", header, rows)


if __name__ == "__main__":
    main()
