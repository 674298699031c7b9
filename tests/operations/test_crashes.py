"""A short version of the crash benchmark, which asserts as it goes."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "crashes.py"


def test_kills_and_a_full_disk_leave_a_whole_warehouse():
    command = [sys.executable, SCRIPT, "--kills", "2", "--stops", "1", "--full-disks", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("every next run succeeded") == 3
