"""A real Ray cluster that stays on this machine, for tests and benchmarks."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # With statistics off, a head still posts one report to say so, unless it has nowhere to post.
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    # Has Ray use 127.0.0.1, where it would look up this machine's route to the internet.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
STARTUP_SECONDS = 120


@contextmanager
def loopback(cpus: int) -> Iterator[str]:
    """Yield the address of a node started in an empty folder, as if on another machine."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Not pytest's folder, whose path is too long for Ray's sockets.
    with (
        TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home,
        patch.dict(os.environ, PRIVATE),
    ):
        log = Path(home, "head.log")
        head = _start(Path(home), log, port, cpus)
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while "Ray runtime started" not in log.read_text():
                if head.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Ray did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield f"127.0.0.1:{port}"
        finally:
            _stop(head)


def _start(home: Path, log: Path, port: int, cpus: int) -> subprocess.Popen:
    # Without this file, a head asks the clouds' metadata services where it is, even when usage
    # statistics and the dashboard are off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    command = [
        *(sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"),
        *("--node-ip-address=127.0.0.1", f"--port={port}", f"--temp-dir={home}"),
        *("--min-worker-port=0", "--max-worker-port=0", "--object-store-memory=200000000"),
        *("--include-dashboard=false", "--disable-usage-stats", f"--num-cpus={cpus}"),
    ]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"HOME": str(home), "PYTHONUNBUFFERED": "1"}
    with log.open("w") as file:
        return subprocess.Popen(command, cwd=home, env=environment, stdout=file, stderr=file)


def _stop(head: subprocess.Popen) -> None:
    """Its own processes alone: `ray stop` would end every cluster on the machine."""
    if head.poll() is None:
        root = psutil.Process(head.pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        head.wait()
