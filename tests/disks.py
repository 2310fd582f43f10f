"""A disk that fills, and a way to see that nothing on it changed."""

import sys
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import pytest


@contextmanager
def full_disk(room=0, process=None):
    """No file of this process and its children, or of the one with this id, grows past `room`."""
    resource = pytest.importorskip("resource")
    if process and not hasattr(resource, "prlimit"):
        pytest.skip("Only Linux sets another process's limits.")
    limit = partial(resource.prlimit, process) if process else resource.setrlimit
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    # An import would otherwise leave half of a .pyc file, which breaks every later one.
    with patch.object(sys, "dont_write_bytecode", True):
        limit(resource.RLIMIT_FSIZE, (room, before[1]))
        try:
            yield
        finally:
            limit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
