"""Updates a second on a GPU, with and without CUDA graphs."""

import statistics
from dataclasses import replace
from functools import partial

from benchmarks.quality import Rows
from benchmarks.updates import ROUNDS, Work, seconds, train


def rate(work: Work, recorded: bool = True) -> float:
    learner, experience = work.start()
    learner.records = recorded
    train(learner, experience, 4)
    updates = max(4, round(16 / seconds(partial(train, learner, experience, 32))))
    rounds = [seconds(partial(train, learner, experience, updates)) for _ in range(ROUNDS)]
    return work.seeds * updates / statistics.median(rounds)


def gpu() -> Rows:
    yield ["learner", "network", "seeds", "its CPU", "GPU, no graphs", "GPU", "GPU, bfloat16"]
    for work in (
        Work("cql", 64, 5),
        Work("cql", 256, 5),
        Work("sac", 256, 5),
        Work("sac", 1024, 5),
    ):
        on_gpu = replace(work, device="cuda")
        rates = (
            rate(work),
            rate(on_gpu, False),
            rate(on_gpu),
            rate(replace(on_gpu, precision="bfloat16")),
        )
        yield [
            f"`{work.name}`",
            f"{work.width}×{work.width}",
            str(work.seeds),
            *map("{:,.0f}".format, rates),
        ]


def main() -> None:
    for row in gpu():
        print(*row, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
