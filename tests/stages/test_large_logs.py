import pytest

from reverie.envs.tasks.shop import write_logs
from tests.stages.workspace import Workspace


@pytest.mark.slow
def test_the_pipeline_writes_the_same_bytes_from_disk_as_from_memory(tmp_path, monkeypatch):
    changes = {"env.id": None, "collect.source": "logs", "logs.ends": "terminal", "train.seeds": 1}
    workspace = Workspace.create(tmp_path, changes=changes)
    write_logs(tmp_path / "data/logs/shop.csv", 60, 0)
    workspace.run_here()
    in_memory = workspace.outputs()

    monkeypatch.setattr("reverie.dataset.columns.SPILL_BYTES", 1000)
    monkeypatch.setattr("reverie.imitator.fitting.CACHED_NUMBERS", 1)
    monkeypatch.setattr("reverie.imitator.fitting.FEWEST_ROWS", 100)
    workspace.run_here()

    assert [name for name, data in workspace.outputs().items() if data != in_memory[name]] == []
