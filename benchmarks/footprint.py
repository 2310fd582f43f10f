"""Each stage's time and peak memory under a preset: `python -m benchmarks.footprint atari`."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.runs import ROOT, STAGES
from benchmarks.speed import timed
from reverie.workspace.presets import apply


def main(preset: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("stages", "data/baseline"):
            shutil.copytree(ROOT / name, Path(folder, name))
        for name in ("dvc.yaml", "params.yaml"):
            shutil.copy(ROOT / name, folder)
        apply(ROOT / f"presets/{preset}.yaml", Path(folder, "params.yaml"))
        for stage in (name for name, declared in STAGES.items() if "do" not in declared):
            seconds, gigabytes = timed(f"python -m stages.{stage}", folder)
            print(f"{stage}: {seconds:.0f} s, {gigabytes:.2f} GB resident at most", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
