"""Stores a dated snapshot of the items or the users whenever they change, for backfills."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import xxhash

from recsys_tasks.ingest.parsing.vectors import format_as_text
from recsys_tasks.ingest.settings import SourceSettings, TableType
from recsys_tasks.lake.manifest import LakeManifest, Snapshot
from recsys_tasks.lake.parts import LISTED, read_part, write_part
from recsys_tasks.lake.update.merge_attributes import add_delisted_items, merge_attributes


def take_snapshot(
    manifest: LakeManifest, old: LakeManifest, kind: TableType, lake: Path, settings: SourceSettings
) -> list[pl.DataFrame]:
    """Merges the files of `kind`, stores a snapshot if it differs, and returns the rejected rows.

    It also drops the snapshots beyond the configured number, and the parts of obsolete files.
    """
    merged = merge_attributes(lake, manifest, kind, settings)
    history = manifest.snapshots.setdefault(kind, [])
    rows = merged.rows
    if LISTED in rows.columns and history and LISTED in history[-1].part.columns:
        previous = read_part(lake, history[-1].part).drop_nulls(LISTED)
        if old.reading not in (manifest.reading, ""):
            # Items do not count as delisted just because a changed config leaves their file out.
            previous = previous.filter(~pl.col(LISTED))
        rows = add_delisted_items(rows, [previous], settings.timezone)
    flat_rows = rows.with_columns(
        format_as_text(column) for column in rows if column.dtype == pl.List
    )
    digest = xxhash.xxh3_128_hexdigest(flat_rows.write_csv().encode())
    if history[-1].digest != digest if history else rows.height:
        part = write_part(lake, "snapshots", rows)
        history.append(Snapshot(taken=datetime.now(UTC), digest=digest, part=part))
    del history[: -settings.input.snapshots]
    for file in merged.obsolete:
        file.repeated = file.count_rows(kind)
        file.parts = []
    remaining = [file.name for file in manifest.files if file.parts]
    return [rows.filter(pl.col("file").is_in(remaining)) for rows in merged.repeated]
