"""Reads the CPU quota and the memory limit of this process from Linux cgroups, v1 and v2.

The effective limit is the minimum over the process's cgroup and its ancestors. Throughout, `root`
is the directory that contains `proc` and `sys`.
"""

import os
import re
from collections.abc import Iterator
from math import inf
from pathlib import Path, PurePosixPath

FILESYSTEM_ROOT = Path("/")
# Captures the cgroup that is mounted, the mount point, the filesystem type and its options.
MOUNTINFO_LINE = re.compile(r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$", re.MULTILINE)


def read_cpu_quota(root: Path) -> float:
    """Returns the CPU quota in CPUs, which may be fractional, or `inf` if there is none."""
    quotas = [inf]
    for directory in _list_cgroup_directories(root, "cpu"):
        fields = _read_text(directory / "cpu.max").split() or [
            _read_text(directory / "cpu.cfs_quota_us"),
            _read_text(directory / "cpu.cfs_period_us"),
        ]
        values = [_parse_limit(field) for field in fields]
        if len(values) == 2 and inf not in values:
            quotas.append(values[0] / values[1])
    return min(quotas)


def read_memory_limit(root: Path) -> float:
    """Returns the memory limit in bytes. Without one, it is `inf` (v2) or about 2**63 (v1)."""
    fields = []
    for directory in _list_cgroup_directories(root, "memory"):
        # Above memory.high the kernel throttles the process, so it counts as a limit too.
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            fields.append(_read_text(directory / name))
        # In v1 this field also covers the ancestors that are not mounted in a container.
        statistics = _read_text(directory / "memory.stat")
        fields += re.findall(r"^hierarchical_memory_limit (\d+)$", statistics, re.MULTILINE)
    return min(map(_parse_limit, fields), default=inf)


def _list_cgroup_directories(root: Path, controller: str) -> Iterator[Path]:
    """Yields the directories of the process's cgroup and of its mounted ancestors."""
    cgroup_paths = _read_cgroup_paths(root)
    mounts = MOUNTINFO_LINE.findall(_read_text(root / "proc/self/mountinfo"))
    for mounted_cgroup, mount_point, filesystem_type, options in mounts:
        if filesystem_type == "cgroup2":
            cgroup_path = cgroup_paths.get("")
        elif controller in options.split(","):
            cgroup_path = cgroup_paths.get(controller)
        else:
            continue
        mounted_path = _unescape_path(mounted_cgroup)
        if cgroup_path is None or not cgroup_path.is_relative_to(mounted_path):
            continue
        relative_path = cgroup_path.relative_to(mounted_path)
        if ".." in relative_path.parts:  # the process is outside the mount's cgroup namespace
            continue
        mount_directory = root / _unescape_path(mount_point).lstrip("/")
        for path in relative_path, *relative_path.parents:
            yield mount_directory / path


def _read_cgroup_paths(root: Path) -> dict[str, PurePosixPath]:
    """Returns the process's cgroup path by v1 controller. The key of the v2 path is ""."""
    entries = re.findall(r"^\d+:([^:]*):(.*)$", _read_text(root / "proc/self/cgroup"), re.MULTILINE)
    return {
        controller: PurePosixPath(path)
        for controllers, path in entries
        for controller in controllers.split(",")
    }


def _unescape_path(path: str) -> str:
    """Decodes the octal escapes that mountinfo uses for whitespace and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _parse_limit(text: str) -> float:
    """Returns the positive integer in `text`, or else `inf`, as for "max", "-1" and ""."""
    if text.isdecimal() and int(text) > 0:
        return int(text)
    return inf


def _read_text(path: Path) -> str:
    """Returns the stripped content of `path`, or "" if it cannot be read."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
