"""The stage that keeps the events on disk by user. A night writes only the partitions that are new.

They lie beside the run's fits, so they are dropped with those: by a rollback, and by an erasure.
"""

import shutil
from datetime import datetime
from functools import partial
from pathlib import Path

from recsys_tasks.common import files, serialization
from recsys_tasks.common.serialization import digest
from recsys_tasks.data import partitions
from recsys_tasks.data.load import Loaders
from recsys_tasks.data.partitions import Paths
from recsys_tasks.lake.reader import Lake
from recsys_tasks.workspace.lifecycle import get_run_config, get_start_of_day
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.workspace import get_workspace

MAX_SMALL_PARTITIONS = 8  # more are merged, so that a year of nightly files stays quick to read
CONTENTS = "ids", "events"


def plan_partitions(run: Run) -> list[int]:
    """Links the served run's partitions that still hold. Returns the numbers of those to write."""
    workspace = get_workspace(run)
    lake, served = Lake(workspace.lake).pin_manifest(), workspace.get_served_run()
    key = partitions.reading_key(lake, _get_cutoff_time(run))
    parts = partitions.event_parts(lake)
    rows = {part.path: part.rows for part in parts}
    earlier = serialization.load_if_usable(_directory(served) / "plan") if served else None
    old_key, old_batches = earlier or (None, [])
    kept = [paths for paths in old_batches if old_key == key and paths and rows.keys() >= {*paths}]
    small = [
        paths
        for paths in kept
        if sum(rows[path] for path in paths) < partitions.PARTITION_EVENTS / 4
    ]
    if len(small) >= MAX_SMALL_PARTITIONS:
        kept = [paths for paths in kept if paths not in small]
    kept = [paths for paths in kept if served and _link(served, run, paths)]
    done = {path for paths in kept for path in paths}
    new = partitions.batches(part for part in parts if part.path not in done)
    batches = kept + new if new[0] or not kept else kept
    serialization.save((key, batches), _directory(run) / "plan")
    return list(range(len(kept), len(batches)))


def write_partition(run: Run, number: int) -> None:
    paths = _batches(run)[number]
    lake = Lake(get_workspace(run).lake).pin_manifest()
    made = partitions.make_partition(lake, paths, _get_cutoff_time(run))
    for name, content in zip(CONTENTS, made, strict=True):
        serialization.save(content, _directory(run, paths) / name)


def partition_loaders(run: Run) -> list[Loaders]:
    directories = (_directory(run, paths) for paths in _batches(run))
    load = serialization.load
    return [(partial(load, each / "ids"), partial(load, each / "events")) for each in directories]


def _get_cutoff_time(run: Run) -> datetime | None:
    """Returns the start of the date that a dated run or a backfill is for, and otherwise None."""
    as_of = run.manifest.as_of
    if as_of is None or run.manifest.is_for_present:
        return None
    return get_start_of_day(as_of, get_run_config(run).timezone)


def _batches(run: Run) -> list[Paths]:
    return serialization.load(_directory(run) / "plan")[1]


def _directory(run: Run, paths: Paths | None = None) -> Path:
    """Returns the folder of all the run's partitions, or of one."""
    return run.models / "events" / ("" if paths is None else digest(*paths))


def _link(served: Run, run: Run, paths: Paths) -> bool:
    """Gives the run one of the served run's partitions, and returns False if it is damaged."""
    source = _directory(served, paths)
    if any(serialization.load_if_usable(source / name) is None for name in CONTENTS):
        return False
    shutil.copytree(source, _directory(run, paths), copy_function=files.link, dirs_exist_ok=True)
    return True
