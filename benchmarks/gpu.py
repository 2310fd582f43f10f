"""Updates a second on a GPU, with and without CUDA graphs, and what bfloat16 does to quality."""

import statistics
from dataclasses import replace
from functools import partial

from benchmarks.quality import Rows, number
from benchmarks.runs import arguments, publish, run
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


def precision() -> Rows:
    yield ["preset", "float32", "bfloat16"]
    for preset in ("default", "pendulum"):
        cells = []
        for name in ("float32", "bfloat16"):
            result = run(preset, {"device": "cuda", "train.precision": name}).metrics()["return"]
            cells.append(f"{number(result['mean'])} (worst seed {number(result['worst_seed'])})")
        yield [f"`{preset}`", *cells]


def main() -> None:
    only = arguments(__doc__).only
    for table in (gpu, precision):
        if not only or table.__name__ in only:
            header, *rows = table()
            publish("performance.md", table.__name__, header, rows)


if __name__ == "__main__":
    main()
