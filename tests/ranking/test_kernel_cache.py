"""The numba cache is invalid after a change to anything that a kernel references, and only then."""

import importlib
import os
import subprocess
import sys

import numba
import pytest

from recsys_tasks.common.kernel_cache import compute_fingerprint

HEADER = "import numpy as np\nfrom recsys_tasks.common.parallel import kernel, leaf_kernel\n"
SOURCES = {
    "constants": "OFFSET = 10\nWEIGHTS = np.array([100])\nSCALE = 1000\nUNUSED = 5\n",
    "callee": """
from cache_example import constants
@leaf_kernel
def add_offset(value, step=1):
    return value + step + constants.OFFSET + get_weight()
@leaf_kernel
def get_weight():
    return constants.WEIGHTS[0]
""",
    "caller": """
from cache_example.callee import add_offset
from cache_example.constants import SCALE
@kernel
def compute(value):
    def scale(factor):
        return factor * SCALE
    return add_offset(scale(value))
""",
}


@pytest.fixture
def package_directory(tmp_path, monkeypatch):
    directory = tmp_path / "cache_example"
    directory.mkdir()
    for name, source in SOURCES.items():
        (directory / f"{name}.py").write_text(HEADER + source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    yield directory
    unload_package()


def unload_package():
    for name in [name for name in sys.modules if name.startswith("cache_example")]:
        del sys.modules[name]


def import_kernel():
    unload_package()
    return importlib.import_module("cache_example.caller").compute


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("location", ["install", "NUMBA_CACHE_DIR", "home"])
def test_edited_callee_is_recompiled_and_an_unrelated_edit_is_not(
    package_directory, tmp_path, monkeypatch, location
):
    cache_directory = tmp_path / "cache"
    if location == "install":
        cache_directory = package_directory / "__pycache__"
    elif location == "NUMBA_CACHE_DIR":
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(cache_directory))
    else:
        (package_directory / "__pycache__").touch()  # makes the install read-only, even for root
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache_directory))
        monkeypatch.setenv("HOME", str(cache_directory))
    outdated_kernel = import_kernel()
    replace_text(package_directory / "callee.py", "value + step", "value - step")
    assert outdated_kernel(1) == 1111  # compiled after the edit, as in a long-running worker
    assert import_kernel()(1) == 1109
    assert any(cache_directory.rglob("caller.compute*.nbi"))

    replace_text(package_directory / "constants.py", "UNUSED = 5", "UNUSED = 6")
    kernel = import_kernel()
    assert kernel(1) == 1109
    assert kernel.stats.cache_hits and not kernel.stats.cache_misses


@pytest.mark.parametrize(
    ("module_name", "old", "new"),
    [
        ("constants", "OFFSET = 10", "OFFSET = 10.0"),
        ("constants", "[100]", "[200]"),
        ("constants", "SCALE = 1000", "SCALE = 2000"),
        ("callee", "step=1", "step=2"),
        ("callee", "WEIGHTS[0]", "WEIGHTS[-1]"),
        ("callee", "@leaf_kernel", "@kernel"),
    ],
)
def test_fingerprint_covers_transitive_references(package_directory, module_name, old, new):
    fingerprint = compute_fingerprint(import_kernel())
    assert compute_fingerprint(import_kernel()) == fingerprint
    replace_text(package_directory / f"{module_name}.py", old, new)
    assert compute_fingerprint(import_kernel()) != fingerprint


def test_fingerprint_covers_intrinsics(monkeypatch):
    from recsys_tasks.common.parallel import prefetch
    from recsys_tasks.models import ridge

    kernels = [value for value in vars(ridge).values() if numba.extending.is_jitted(value)]
    (kernel,) = [kernel for kernel in kernels if kernel.__module__ == ridge.__name__]
    fingerprint = compute_fingerprint(kernel)
    monkeypatch.setattr(prefetch.__wrapped__, "__code__", (lambda: None).__code__)
    assert compute_fingerprint(kernel) != fingerprint


def test_fingerprints_are_equal_in_another_process():
    from recsys_tasks.ranking import dense, sparse

    fingerprints = [
        compute_fingerprint(value)
        for module in (dense, sparse)
        for value in vars(module).values()
        if numba.extending.is_jitted(value)
    ]
    script = """
import numba.extending
from recsys_tasks.common.kernel_cache import compute_fingerprint
from recsys_tasks.ranking import dense, sparse
values = [*vars(dense).values(), *vars(sparse).values()]
print(*map(compute_fingerprint, filter(numba.extending.is_jitted, values)))
"""
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert fingerprints and output.split() == fingerprints
