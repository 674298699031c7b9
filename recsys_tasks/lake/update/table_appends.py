"""Reads only the appended data files of a Delta or Iceberg table.

The result is the file that a complete read would give: the stored parts, followed by the new ones.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.source_entry import Entry
from recsys_tasks.ingest.sources.lakehouse.snapshot import SnapshotEntry
from recsys_tasks.lake.manifest import LakeFile
from recsys_tasks.lake.parts import read_part, rewrite_part


def read_incrementally(
    lake: Path,
    entries: list[Entry],
    stored_files: list[LakeFile],
    read_entries: Callable[[list[Entry]], list[LakeFile]],
) -> list[LakeFile]:
    """Return the result of `read_entries(entries)`, with each table's data files recorded in it.

    `stored_files` are the files whose parts are valid under the current settings.
    """
    snapshots = {entry.name: entry for entry in entries if isinstance(entry, SnapshotEntry)}
    bases = {file.name: file for file in stored_files if _is_extensible(file)}
    appends = {
        name: append
        for name in snapshots.keys() & bases.keys()
        if (append := snapshots[name].select_appended_rows(set(bases[name].data_files)))
    }
    files = None
    if appends:
        with suppress(InputError):  # A few rows may be ambiguous where the whole table is not.
            files = read_entries([appends.get(entry.name, entry) for entry in entries])
    appended_files = [file for file in files or [] if file.name in appends]
    if files and all(_is_read_alike(bases[file.name], file) for file in appended_files):
        for file in appended_files:
            _prepend_stored_rows(lake, bases[file.name], file)
    else:
        files = read_entries(entries)
    for file in files:
        snapshot = snapshots.get(file.name)
        file.table_prefix = snapshot.prefix if snapshot else None
        if snapshot and file.is_new and not file.withheld_days:
            file.data_files = [data_file.fingerprint for data_file in snapshot.data_files]
    return files


def _is_extensible(file: LakeFile) -> bool:
    """Return whether `file` has all events of its data files, and they depend on no other file."""
    is_accepted = file.state in ("read", "unchanged")
    return is_accepted and bool(file.event_parts) and not (file.orders or file.withheld_days)


def _is_read_alike(base: LakeFile, file: LakeFile) -> bool:
    """Return whether the appended rows, `file`, were just parsed as the rows of `base` were."""
    has_same_roles = (file.kind, file.roles, file.event_type) == (
        base.kind,
        base.roles,
        base.event_type,
    )
    return file.is_new and has_same_roles and file.day_first in (None, base.day_first)


def _prepend_stored_rows(lake: Path, base: LakeFile, file: LakeFile) -> None:
    """Extend `file` to the whole table, by adding the parts and the counts of `base`."""
    stored_parts = [part for part in base.parts if part.directory != "additions"]
    last_parts = {part.directory: part for part in stored_parts if "line" in part.columns}
    last_line = max(
        read_part(lake, part, ["line"]).select(pl.max("line")).item() or 0
        for part in last_parts.values()
    )
    file.parts = stored_parts + [
        rewrite_part(lake, part, lambda rows: rows.with_columns(pl.col("line") + last_line))
        if "line" in part.columns
        else part
        for part in file.parts
    ]
    file.invalid_values = {line + last_line: text for line, text in file.invalid_values.items()}
    file.itemless = dict(Counter(base.itemless) + Counter(file.itemless))
    file.erased += base.erased
    file.bad_rows += base.bad_rows
    file.repeated += base.repeated
    file.day_first = base.day_first
    if base.has_local_times is not None:
        file.has_local_times = base.has_local_times
