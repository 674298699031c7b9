"""Random access to the stored events of many files, by one running row index."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recsys_tasks.ingest.parsing.times import UTC
from recsys_tasks.lake.manifest import LakeFile, Span
from recsys_tasks.lake.parts import MICROSECONDS

ROWS_PER_READ = 2_000_000


class EventRows:
    """The events of `files`, numbered in that order. A file's index in `files` is its rank."""

    def __init__(self, lake: Path, files: list[LakeFile]) -> None:
        self.lake = lake
        self.files = files
        self.parts = [part for file in files for part in file.event_parts]
        self.offsets = np.cumsum([0, *(part.rows for part in self.parts)], dtype=np.uint32)
        self.file_offsets = np.cumsum([0, *(file.event_count for file in files)], dtype=np.uint32)
        self.part_ranks = np.repeat(range(len(files)), [len(file.event_parts) for file in files])
        text_ids = {name for part in self.parts for name in part.ids if part.ids[name] == "text"}
        self.schema: dict[str, Any] = {
            name: pl.String if name in text_ids else pl.Int64
            for name in ("user_id", "item_id", "order_id", "event_id")
        }
        self.schema |= {"at": UTC, "rating": pl.Float32, "weight": pl.Float32, "line": pl.UInt32}
        self.schema |= {"event": pl.String, "tag": pl.String, "status": pl.String}
        # Without a user column, only the session distinguishes the equal events of two visitors.
        self._is_session_the_user = all(
            "user" not in file.roles and "session" in file.roles for file in files
        )
        self.column_names = {"user_id"}.union(*(part.columns for part in self.parts))

    def get_slice(self, rank: int) -> slice:
        return slice(*self.file_offsets[rank : rank + 2].tolist())

    def get_ranks(self, indices: np.ndarray) -> np.ndarray:
        """Returns the rank of each row's file. `indices` must be sorted."""
        counts = np.diff(np.searchsorted(indices, self.file_offsets))
        return np.repeat(np.arange(len(self.files), dtype=np.int32), counts)

    def find_rows(self, part_mask: np.ndarray, window: Span) -> np.ndarray:
        """Returns the sorted indices of the marked parts' rows with a time in `window` or none."""
        return self.scan(part_mask, window).select("index").collect().to_series().to_numpy()

    def scan(self, part_mask: np.ndarray, window: Span) -> pl.LazyFrame:
        """Returns those rows, with their `index`."""
        first, last = np.array([part.span or window for part in self.parts]).reshape(-1, 2).T
        is_untimed = np.array([part.untimed_rows > 0 for part in self.parts], bool)
        is_selected = part_mask & (is_untimed | ((first <= window[1]) & (last >= window[0])))
        frames = [pl.LazyFrame(schema={"index": pl.UInt32, **self.schema})]
        for members, rows in self._scan_parts(np.flatnonzero(is_selected)):
            if first[members].min() < window[0] or last[members].max() > window[1]:
                rows = rows.filter(MICROSECONDS.is_between(*window).fill_null(True))
            frames.append(rows)
        return pl.concat(frames)

    def read(self, indices: np.ndarray, *expressions: pl.Expr) -> pl.DataFrame:
        """Evaluates `expressions` on the rows at the sorted `indices`."""
        names = {name for expression in expressions for name in expression.meta.root_names()}
        frames = [pl.DataFrame(schema=self.schema).select(expressions)]
        bounds = np.searchsorted(indices, self.offsets)
        for members, rows in self._scan_parts(np.flatnonzero(np.diff(bounds))):
            table = rows.select(names).collect()
            selection = indices[bounds[members[0]] : bounds[members[-1] + 1]]
            if len(selection) < table.height:
                table = table[selection - self.offsets[members[0]]]
            frames.append(table.select(expressions))
        return pl.concat(frames)

    def _scan_parts(self, part_indices: np.ndarray) -> Iterator[tuple[list[int], pl.LazyFrame]]:
        """Yields runs of consecutive parts with one layout, and their rows with all of `schema`."""
        layouts = {
            index: (index - position, self.offsets[index] // ROWS_PER_READ, part.columns, part.ids)
            for position, index in enumerate(part_indices)
            for part in [self.parts[index]]
        }
        for (*_, columns, _), group in groupby(layouts, layouts.__getitem__):
            members = list(group)
            paths = [self.lake / self.parts[index].path for index in members]
            rows = pl.scan_parquet(paths, glob=False, hive_partitioning=False)
            if self._is_session_the_user:
                rows = rows.rename({"session": "user_id"})
                columns = [*columns, "user_id"]
            values = [
                (pl.col(name) if name in columns else pl.lit(None)).cast(dtype).alias(name)
                for name, dtype in self.schema.items()
            ]
            yield (
                members,
                rows.with_row_index(offset=self.offsets[members[0]])
                .with_columns(values)
                .with_columns(pl.col("event").str.to_lowercase())
                .select("index", *self.schema),
            )
