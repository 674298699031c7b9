"""Reads the lake's tables: events, items, users, tags and rejected rows."""

import logging
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from pathlib import Path

import polars as pl

from recsys_tasks.ingest.parsing.attribute_columns import attribute_name
from recsys_tasks.ingest.parsing.attribute_types import cast_attribute
from recsys_tasks.ingest.parsing.times import UTC
from recsys_tasks.ingest.vocabulary.event_types import with_weights
from recsys_tasks.ingest.vocabulary.header_scores import find_headers
from recsys_tasks.lake.checkpoint import delete_unused_parts
from recsys_tasks.lake.erasure import ErasedUsers
from recsys_tasks.lake.manifest import VALID_ROW_DIRECTORIES, LakeManifest, Part
from recsys_tasks.lake.parts import LISTED, is_part_valid, rewrite_part
from recsys_tasks.lake.void_events import neutralize_void_events

log = logging.getLogger(__name__)
EVENT_COLUMNS = (
    *("user_id", "item_id", "rating", "weight", "at", "event"),
    *("order_id", "session", "amount", "completion"),
)


class Lake:
    """The tables of one lake, as its stored manifest or an uncommitted `candidate` lists them."""

    def __init__(self, directory: Path, candidate: LakeManifest | None = None) -> None:
        self.directory = directory
        self._candidate = candidate

    @property
    def manifest(self) -> LakeManifest:
        return self._candidate or LakeManifest.load(self.directory)

    def pin_manifest(self) -> Lake:
        """Returns the lake as it is now, which reads its manifest only once."""
        return Lake(self.directory, self.manifest)

    @property
    def source(self) -> str | None:
        return self.manifest.source

    @property
    def has_anonymous_events(self) -> bool:
        return any(file.count_rows("anonymous") for file in self.manifest.files)

    def get_id_type(self, column: str) -> pl.DataType:
        """Returns the type of `user_id` or of `item_id`."""
        return pl.String() if self.manifest.id_types.get(column) == "text" else pl.Int64()

    def scan_events(
        self,
        with_anonymous: bool = False,
        only: set[str] | None = None,
        cutoff_time: datetime | None = None,
    ) -> pl.LazyFrame:
        """Returns the valid events of known users, and if asked those whose `user_id` is null.

        Where the source has them, `item_id` is followed by `rating`, `weight`, `at`, `order_id`,
        `session`, `amount`, the fraction `completion` and the type `event`. A type comes with its
        `action` and `units`. `only` is as in `scan`, and `cutoff_time` as in
        `neutralize_void_events`.
        """
        manifest = self.manifest
        events = self.scan("events", {"user_id": None, "item_id": None}, only=only)
        if with_anonymous and self.has_anonymous_events:
            # Anonymous rows have no say in the type of the ids, so some of theirs may not fit it.
            item = pl.col("item_id").cast(self.get_id_type("item_id"), strict=False)
            fits = item.cast(pl.String) == pl.col("item_id").cast(pl.String)
            anonymous = self.scan("anonymous", {"item_id": None}, only=only)
            anonymous = anonymous.filter(fits).with_columns(item)
            events = pl.concat([events, anonymous], how="diagonal_relaxed")
        events = _normalize_completions(events, manifest.completion_scale)
        columns = pl.selectors.by_name(*EVENT_COLUMNS, "status", "voided_at", require_all=False)
        events = replace_unrated_with_null(events.select(columns), manifest.unrated)
        if manifest.rating_range:
            events = events.filter(
                pl.col("rating").is_between(*manifest.rating_range).fill_null(True)
            )
        if manifest.latest:
            events = events.filter((pl.col("at") <= manifest.latest).fill_null(True))
        events = with_weights(events, manifest.event_types, manifest.event_weights)
        return neutralize_void_events(events, manifest.void_statuses, cutoff_time)

    def scan_event_column(self, name: str, dtype: pl.DataType) -> pl.LazyFrame:
        """Returns the stored column `name` of the parts that have it, anonymous events included."""
        parts = (part for file in self.manifest.files for part in file.event_parts)
        paths = {part.path for part in parts if name in part.columns}
        return (
            pl.concat(
                self.scan(directory, {name: dtype}, only=paths).select(name)
                for directory in ("events", "anonymous")
            )
            if paths
            else pl.LazyFrame(schema={name: dtype})
        )

    def count_statuses(self) -> dict[str, int]:
        """Returns the number of stored events with each status, in descending order."""
        statuses = self.scan_event_column("status", pl.String()).drop_nulls()
        counts = statuses.group_by("status").len().collect(engine="streaming")
        return dict(counts.sort("len", "status", descending=[True, False]).iter_rows())

    def list_publication_attributes(self) -> list[str]:
        """Returns the names of the item attributes with the role `published`, newest file first."""
        files = sorted(self.manifest.files, key=lambda file: -file.modified)
        headers = [file.roles["published"] for file in files if "published" in file.roles]
        return list(dict.fromkeys(map(attribute_name, headers)))

    def read_items(self, before: datetime | None = None) -> pl.DataFrame:
        """Returns the catalogue from the last snapshot taken by `before`, or else the first."""
        return self._scan_snapshot("items", before).sort("item_id").collect()

    def has_catalogue_by(self, timestamp: datetime) -> bool:
        """Returns whether a snapshot of the catalogue was taken by `timestamp`."""
        snapshots = self.manifest.snapshots.get("items", [])
        return any(snapshot.taken.timestamp() <= timestamp.timestamp() for snapshot in snapshots)

    def read_delisted_items(self, before: datetime | None = None) -> pl.DataFrame:
        """Returns the last known rows of the items that left the catalogue by `before`."""
        return self._scan_snapshot("items", before, delisted=True).collect()

    def read_users(self, before: datetime | None = None) -> pl.DataFrame:
        """Returns user attributes from the last snapshot taken by `before`, or else the first."""
        return self._scan_snapshot("users", before).sort("user_id").collect()

    def count_attribute_rows(self, kind: str) -> int:
        """Returns the number of rows in the latest snapshot of `items` or of `users`."""
        return int(self._scan_snapshot(kind, None).select(pl.len()).collect().item())

    def read_descriptions(self) -> pl.DataFrame:
        """Returns how often each text appeared with an item in the event rows, by quarter hour."""
        text = {"attribute": pl.String(), "value": pl.String()}
        return self._read_table(
            "descriptions", {"item_id": None, "at": UTC, **text, "count": pl.UInt32()}
        )

    def read_tags(self) -> pl.DataFrame:
        """Returns the items' tags, with tag ids replaced by their names where a file gives them."""
        tags = self._read_table(
            "tags", {"item_id": None, "tag": pl.String(), "user_id": None, "at": UTC}
        )
        names = self._read_table("tag_names", {"tag_id": pl.String(), "tag": pl.String()})
        names = names.group_by("tag_id").agg(pl.col("tag").min())
        tag_columns = [
            file.roles["tag"] for file in self.manifest.files if file.kind == "tags" and file.roles
        ]
        if find_headers("tag", tag_columns):
            return tags
        return tags.with_columns(pl.col("tag").replace(names["tag_id"], names["tag"]))

    def read_rejected_rows(self) -> pl.DataFrame:
        """Returns the file, line, cause and text of every rejected row."""
        columns = {
            "file": pl.String(),
            "line": pl.UInt32(),
            "cause": pl.String(),
            "text": pl.String(),
        }
        when_read = self.scan("rejected", columns, with_file=True)
        set_aside = [
            self._scan([part]) for parts in self.manifest.set_aside.values() for part in parts
        ]
        return (
            pl.concat(rows.select(*columns) for rows in [when_read, *set_aside])
            .sort("file", "line")
            .collect()
        )

    def erase(self, erased: ErasedUsers) -> int:
        """Removes the erased users permanently, and returns the number of rows removed."""
        manifest = self.manifest
        removed = 0
        for history in manifest.snapshots.values():
            history[:] = [
                snapshot for snapshot in history if is_part_valid(self.directory, snapshot.part)
            ]
        rows_before = [file.count_rows(*VALID_ROW_DIRECTORIES) for file in manifest.files]
        for part in manifest.list_parts():
            if part.directory not in ("anonymous", "tag_names", "additions"):
                new_part = rewrite_part(
                    self.directory, part, partial(erased.remove_from, directory=part.directory)
                )
                removed += (part.rows - new_part.rows) * (part.directory != "snapshots")
                for name, value in new_part:
                    setattr(part, name, value)
        for file, rows in zip(manifest.files, rows_before, strict=True):
            file.erased += rows - file.count_rows(*VALID_ROW_DIRECTORIES)
        manifest.commit(self.directory)
        delete_unused_parts(self.directory)
        return removed

    def scan(
        self,
        directory: str,
        columns: Mapping[str, pl.DataType | None] | None = None,
        with_file: bool = False,
        only: set[str] | None = None,
    ) -> pl.LazyFrame:
        """Returns one directory's rows as stored, with at least `columns`.

        A type of None in `columns` means the lake's type for that id. `with_file` adds a column
        with the source file's name. With `only`, just the parts of those paths give rows, but all
        give columns.
        """
        manifest = self.manifest
        # Parts with one schema are scanned together, which is much faster than one by one.
        groups: dict[tuple, list[Part]] = {}
        for file in manifest.files:
            for part in file.parts:
                if part.directory == directory and part.rows:
                    group_key = (file.name if with_file else "", *part.columns, *part.ids.items())
                    groups.setdefault(group_key, []).append(part)
        types = {name: dtype or self.get_id_type(name) for name, dtype in (columns or {}).items()}
        frames = [
            self._scan(parts, only).with_columns([pl.lit(group_key[0]).alias("file")] * with_file)
            for group_key, parts in groups.items()
        ]
        return pl.concat([pl.LazyFrame(schema=types), *frames], how="diagonal_relaxed")

    def _scan(self, parts: list[Part], only: set[str] | None = None) -> pl.LazyFrame:
        paths = [self.directory / part.path for part in parts if only is None or part.path in only]
        if not paths:
            return self._scan(parts[:1]).clear()
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False)

    def _read_table(
        self, directory: str, columns: Mapping[str, pl.DataType | None]
    ) -> pl.DataFrame:
        return self.scan(directory, columns).select(*columns).collect()

    def _scan_snapshot(
        self, kind: str, before: datetime | None, delisted: bool = False
    ) -> pl.LazyFrame:
        """Returns the rows of the last valid snapshot by `before`, or else the first later one."""
        manifest = self.manifest
        key = f"{kind.removesuffix('s')}_id"
        dtype = self.get_id_type(key)
        history = manifest.snapshots.get(kind)
        if not history:
            return pl.LazyFrame(schema={key: dtype})
        known = [s for s in history if before is None or s.taken.timestamp() <= before.timestamp()]
        # The latest snapshot needs no check here, because every extract checks it.
        for snapshot in [*reversed(known), *history[len(known) :]]:
            if snapshot is history[-1] or is_part_valid(self.directory, snapshot.part):
                break
            log.warning("%s is corrupt, so the nearest snapshot is used", snapshot.part.path)
        rows = self._scan([snapshot.part]).with_columns(pl.col(key).cast(dtype))
        if snapshot is not history[-1]:
            rows = self._cast_to_current_types(rows, history[-1].part)
        if LISTED not in rows.collect_schema():
            return rows.clear() if delisted else rows
        return rows.filter(pl.col(LISTED).fill_null(True) != delisted).drop(LISTED)

    def _cast_to_current_types(self, rows: pl.LazyFrame, latest_part: Part) -> pl.LazyFrame:
        """Give an earlier snapshot's attributes the timestamp and vector types of `latest_part`.

        Backfills apply today's rules, and formats 1 and 2 stored such attributes as text.
        """
        timezone = next((file.timezone for file in self.manifest.files), "UTC")
        stored_schema = rows.collect_schema()
        return rows.with_columns(
            pl.lit(cast_attribute(rows.select(name).collect().to_series(), dtype, timezone))
            for name, dtype in self._scan([latest_part]).collect_schema().items()
            if dtype in (pl.Datetime, pl.List) and stored_schema.get(name, dtype) != dtype
        )


def _normalize_completions(events: pl.LazyFrame, scale: int) -> pl.LazyFrame:
    """Converts `completion` from `scale` to a fraction, and fills it from `completion_percent`."""
    columns = events.collect_schema()
    if "completion" not in columns:
        return events
    completion = pl.col("completion").cast(pl.Float64) / scale
    if "completion_percent" in columns:
        completion = completion.fill_null(pl.col("completion_percent").cast(pl.Float64) / 100)
    return events.with_columns(completion.cast(pl.Float32))


def replace_unrated_with_null(events: pl.LazyFrame, unrated: list[float]) -> pl.LazyFrame:
    """Replaces the `unrated` values, which mean that there is no rating, with null."""
    if not unrated or "rating" not in events.collect_schema():
        return events
    return events.with_columns(pl.when(~pl.col("rating").is_in(unrated)).then("rating"))
