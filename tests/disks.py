"""A disk that fills, and a way to see that nothing on it changed."""

import sys
from contextlib import contextmanager
from unittest.mock import patch

import pytest


@contextmanager
def full_disk(room=0):
    """No file of this process, or of its children, can grow past `room` bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    # An import would otherwise leave half of a .pyc file, which breaks every later one.
    with patch.object(sys, "dont_write_bytecode", True):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
