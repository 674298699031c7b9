"""CPU and memory limits, read from directory trees that imitate the cgroup files."""

import json
import os
import subprocess
import sys
from math import inf

import pytest

from recsys_tasks.common import cgroups, resource_limits
from recsys_tasks.common.duckdb_connections import compute_duckdb_limits, connect_in_memory
from recsys_tasks.common.memory import memory_budget
from recsys_tasks.common.resource_limits import get_cpu_count
from recsys_tasks.common.thread_pools import THREAD_COUNT_VARIABLES

V2_MOUNT = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1_MOUNTS = (
    "31 24 0:27 {0} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 24 0:28 {0} /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "33 24 0:29 {0} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
    "34 24 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)
V1_MEMBERSHIP = "4:memory:{0}\n3:cpu,cpuacct:{0}\n2:cpuset:/\n0::/\n"
V1_UNLIMITED = 9223372036854771712
# Each value holds /proc/self/cgroup, /proc/self/mountinfo and the files under /sys/fs/cgroup.
LIMITED_TREES = {
    "v2 namespace": ("0::/\n", V2_MOUNT, {"cpu.max": "150000 100000", "memory.max": 3000}),
    "v2 ancestors": (
        "0::/slice/pod/job\n",
        V2_MOUNT,
        {
            "slice/cpu.max": "75000 50000",
            "slice/pod/cpu.max": "400000 100000",
            "slice/pod/job/cpu.max": "max 100000",
            "slice/memory.max": 8000,
            "slice/pod/memory.max": 3000,
            "slice/pod/job/memory.max": "max",
            "slice/sibling/memory.max": 1000,
        },
    ),
    "v2 memory.high": (
        "0::/job\n",
        V2_MOUNT,
        {"job/cpu.max": "150000 100000", "job/memory.max": 4000, "job/memory.high": 3000},
    ),
    "v1 ancestors": (
        V1_MEMBERSHIP.format("/pod/job"),
        V1_MOUNTS.format("/"),
        {
            "cpu,cpuacct/pod/cpu.cfs_quota_us": 150000,
            "cpu,cpuacct/pod/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/pod/job/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/pod/job/cpu.cfs_period_us": 100000,
            "memory/pod/memory.limit_in_bytes": 3000,
            "memory/pod/job/memory.limit_in_bytes": V1_UNLIMITED,
        },
    ),
    "v1 mounted subtree": (
        V1_MEMBERSHIP.format("/pod/job 1"),
        V1_MOUNTS.format(r"/pod/job\0401"),
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 150000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/memory.stat": "cache 0\nhierarchical_memory_limit 3000\nrss 0",
        },
    ),
}
UNLIMITED_TREES = {
    "max": ("0::/\n", V2_MOUNT, {"cpu.max": "max 100000", "memory.max": "max"}),
    "malformed": ("0::/\n", V2_MOUNT, {"cpu.max": "1 0", "memory.max": "1.5 GB"}),
    "other namespace": ("0::/../job\n", V2_MOUNT, {"cpu.max": "1 1", "memory.max": 1}),
    "not mounted": ("0::/\n", "", {"cpu.max": "1 1", "memory.max": 1}),
}


def write_cgroup_tree(root, membership, mountinfo, cgroup_files):
    contents = {"proc/self/cgroup": membership, "proc/self/mountinfo": mountinfo}
    contents |= {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in cgroup_files.items()}
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


@pytest.fixture
def set_container_limits(tmp_path, monkeypatch):
    """Returns a function that imitates a container on a host with 64 CPUs and 512 GB."""

    def clear_caches():
        resource_limits.get_cpu_count.cache_clear()
        resource_limits.get_total_memory.cache_clear()

    def set_limits(cpu_quota, memory_gb):
        limits = {"cpu.max": f"{cpu_quota * 1000:.0f} 1000", "memory.max": int(memory_gb * 1e9)}
        write_cgroup_tree(tmp_path, "0::/job\n", V2_MOUNT, limits)
        clear_caches()

    monkeypatch.setattr(cgroups, "FILESYSTEM_ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(resource_limits, "_get_physical_memory", lambda: 512e9)
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)
    yield set_limits
    clear_caches()


@pytest.mark.parametrize("name", LIMITED_TREES)
def test_limits_are_the_minimum_over_ancestors(tmp_path, name):
    write_cgroup_tree(tmp_path, *LIMITED_TREES[name])
    assert cgroups.read_cpu_quota(tmp_path) == 1.5
    assert cgroups.read_memory_limit(tmp_path) == 3000


@pytest.mark.parametrize("name", [*UNLIMITED_TREES, "no proc directory"])
def test_absent_limits_are_infinite(tmp_path, name):
    if name in UNLIMITED_TREES:
        write_cgroup_tree(tmp_path, *UNLIMITED_TREES[name])
    assert cgroups.read_cpu_quota(tmp_path) == inf
    assert cgroups.read_memory_limit(tmp_path) == inf


@pytest.mark.parametrize(
    ("cpu_quota", "container_gb", "expected_cpu_count", "expected_budget"),
    [(0.2, 1, 1, 1e9), (2.5, 4, 3, 2e9), (100, 40, 64, 10e9), (8, 1000, 8, 128e9)],
)
def test_cpu_count_and_default_budget_follow_the_container(
    set_container_limits, cpu_quota, container_gb, expected_cpu_count, expected_budget
):
    set_container_limits(cpu_quota, container_gb)
    assert get_cpu_count() == expected_cpu_count
    assert memory_budget(None) == expected_budget


@pytest.mark.parametrize(
    ("cpu_quota", "container_gb", "memory_gb", "expected_limits"),
    [
        (3, 40, None, (5e9, 3)),
        (2, 40, 2, (1.5e9, 2)),
        (64, 512, 4, (3e9, 8)),
        (64, 2, 100, (1e9, 1)),
        (2, 40, 0.001, (2.5e8, 1)),
    ],
)
def test_duckdb_follows_the_container_and_memory_gb(
    set_container_limits, cpu_quota, container_gb, memory_gb, expected_limits
):
    set_container_limits(cpu_quota, container_gb)
    assert compute_duckdb_limits(memory_gb) == expected_limits
    query = """select parse_formatted_bytes(current_setting('memory_limit')),
        current_setting('threads')"""
    with connect_in_memory(memory_gb) as connection:
        assert connection.execute(query).fetchone() == pytest.approx(expected_limits, rel=0.1)


def test_native_thread_pools_follow_the_cpu_quota(tmp_path):
    """NumPy's BLAS is loaded before the package, and the other libraries after it."""
    write_cgroup_tree(tmp_path, "0::/job\n", V2_MOUNT, {"cpu.max": "100000 100000"})
    script = f"""
import importlib.util, json, pathlib, sys, numpy, threadpoolctl
spec = importlib.util.spec_from_file_location({cgroups.__name__!r}, {cgroups.__file__!r})
cgroups = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(cgroups)
cgroups.FILESYSTEM_ROOT = pathlib.Path({str(tmp_path)!r})
import recsys_tasks, implicit.cpu.als, polars, pyarrow, scipy.linalg
pools = [(pool["user_api"], pool["num_threads"]) for pool in threadpoolctl.threadpool_info()]
print(json.dumps([*pools, ("arrow", pyarrow.cpu_count()), ("polars", polars.thread_pool_size())]))
"""
    excluded_names = {*THREAD_COUNT_VARIABLES, "OPENBLAS_NUM_THREADS"}
    environment = {name: os.environ[name] for name in os.environ.keys() - excluded_names}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    thread_counts = set(map(tuple, json.loads(output)))
    assert thread_counts == {("blas", 1), ("openmp", 1), ("arrow", 1), ("polars", 1)}
