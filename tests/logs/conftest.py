import textwrap

import pytest

from reverie.logs.importing import import_logs
from reverie.logs.params import LogsParams


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import text, bytes or a path. Rare levels are kept and named, since these logs are tiny."""
    monkeypatch.setattr("reverie.logs.reading.levels.may_name", lambda level, episodes: True)

    def load(content, name="logs.csv", simulator=None, **settings):
        path = content
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        if isinstance(content, bytes):
            path = tmp_path / name
            path.write_bytes(content)
        params = LogsParams(path=str(path), **{"min_level_count": 1, **settings})
        return import_logs(params, simulator)

    return load


@pytest.fixture
def small_batches(monkeypatch):
    """Make a file of a few hundred bytes span several batches."""
    monkeypatch.setattr("reverie.logs.formats.batch.BATCH_BYTES", 256)
    monkeypatch.setattr("reverie.logs.formats.PARQUET_ROWS", 7)
