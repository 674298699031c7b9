"""Time calls, and whole processes."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

RECSYS = Path(sys.executable).with_name("recsys")


def timed(work, *arguments):
    """The result, and the seconds."""
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def measure(*command):
    """Seconds and peak memory in GB."""
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9


@contextmanager
def prefect_server():
    """Runs a server of its own, which later processes use, and compiles the kernels."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        os.environ["PREFECT_HOME"] = home
        from recsys_pipelines.prefect.server import persistent_server

        with persistent_server(port):  # sets PREFECT_API_URL
            measure(RECSYS, "demo", "--workspace", Path(home) / "demo")
            yield
