"""Stores each event once. Of the files that hold an event, the newest keeps the row.

An event is its `event_id` if it has one, and otherwise its IDENTITY_COLUMNS. Copies within one
file are separate events, and across files the largest count stands.
"""

from pathlib import Path

import numpy as np
import polars as pl

from recsys_tasks.ingest.file_versions import get_series, sort_oldest_first
from recsys_tasks.lake.manifest import LakeFile
from recsys_tasks.lake.parts import MICROSECONDS, filter_part, write_part
from recsys_tasks.lake.update.event_rows import EventRows
from recsys_tasks.lake.update.matching import match_rows
from recsys_tasks.lake.update.restatement import ALL_TIME, find_restated_rows

IDENTITY_COLUMNS = ("user_id", "item_id", "tag", "at", "event", "order_id", "rating", "weight")
LAYOUT_COLUMNS = (*IDENTITY_COLUMNS[2:], "event_id")  # those that a file may lack
MIN_BATCH_ROWS = 20_000_000
REPEATED = np.uint8(1)  # the flag of a row whose event a newer file holds
REMOVED = np.uint8(2)  # of a row that leaves the lake
INHERITED = np.uint8(4)  # of a row whose event an older file held


class AmbiguousEventIdError(Exception):
    """One value of a detected `event_id` column names two different events."""


class Comparison:
    """The result of matching the newly read files of one table with each other and with the rest.

    `flags`, of shape (rows,), is indexed like `rows`. `use_event_ids` is None for a detected key,
    which raises AmbiguousEventIdError if it is not unique.
    """

    def __init__(self, lake: Path, files: list[LakeFile], use_event_ids: bool | None) -> None:
        files = [file.model_copy() for file in files if file.event_parts]
        files = sort_oldest_first(
            files, lambda f: (f.modified, (f.span or ALL_TIME)[1], f.event_count)
        )
        self.rows = EventRows(lake, files)
        self.flags = np.zeros(self.rows.offsets[-1], np.uint8)
        self.deleted_count = 0
        self.corrected_count = 0
        self.deleted_from_table_count = 0
        self._use_event_ids = use_event_ids
        self._window = ALL_TIME
        self._origins: dict[int, str] = {}
        self._is_shared_part = self._match_shared_parts()
        is_stored = np.array([not file.is_new for file in files], bool)
        sizes = np.diff(self.rows.file_offsets)
        # Batches bound the memory for many full exports. They double, so the total time is linear.
        while not is_stored.all():
            stored_count = sizes[is_stored].sum() - np.count_nonzero(self.flags & REMOVED)
            preceding = np.cumsum(sizes * ~is_stored) - sizes * ~is_stored
            is_new = ~is_stored & (preceding < max(MIN_BATCH_ROWS, 2 * stored_count))
            if len(indices := self._select_rows(is_stored, is_new)):
                self._compare(indices, is_stored)
            is_stored = is_stored | is_new

    def _match_shared_parts(self) -> np.ndarray:
        """Flag the parts that an appended table shares with its last version, without reading them.

        Returns their (part_count,) mask.
        """
        rows = self.rows
        paths = np.array([part.path for part in rows.parts], str)
        is_new = np.array([rows.files[rank].is_new for rank in rows.part_ranks], bool)
        is_shared = np.isin(paths, np.intersect1d(paths[is_new], paths[~is_new]))
        for index in np.flatnonzero(is_shared):
            start, end = rows.offsets[index : index + 2]
            self.flags[start:end] = INHERITED if is_new[index] else REPEATED | REMOVED
        return is_shared

    def _select_rows(self, is_stored: np.ndarray, is_new: np.ndarray) -> np.ndarray:
        """Returns the indices of the rows that may be the same event as a row of a new file."""
        rows = self.rows
        is_keyed = np.array(["event_id" in part.columns for part in rows.parts])
        is_keyed &= self._use_event_ids is not False
        first, last = np.array([file.span or ALL_TIME for file in rows.files]).T
        is_active = is_stored | is_new
        overlaps = np.searchsorted(np.sort(first[is_active]), last, "right")
        is_compared = np.greater(overlaps - np.searchsorted(np.sort(last[is_active]), first), 1)
        is_untimed = np.array([part.untimed_rows > 0 for part in rows.parts]) & (
            is_active.sum() > 1
        )
        is_compared[rows.part_ranks[is_keyed | is_untimed]] = True
        if not (is_compared := is_compared & is_new).any():
            return np.zeros(0, np.uint32)
        window = self._window = first[is_compared].min(), last[is_compared].max()
        is_shared = self._is_shared_part
        indices = rows.find_rows((is_stored | is_compared)[rows.part_ranks] & ~is_shared, window)
        is_outside = is_keyed & ((first < window[0]) | (last > window[1]))[rows.part_ranks]
        is_outside &= is_stored[rows.part_ranks] & ~is_shared
        is_outside |= is_keyed & is_shared & is_new[rows.part_ranks]
        if is_outside.any():
            # An event's time may have been corrected, so its id is also sought outside the window.
            new_ids = rows.read(indices[is_new[rows.get_ranks(indices)]], pl.col("event_id"))
            query = rows.scan(is_outside, ALL_TIME).join(new_ids.lazy(), "event_id", how="semi")
            matches = query.select("index").collect(engine="streaming")
            indices = np.union1d(indices, matches["index"]) if matches.height else indices
        return indices[self.flags[indices] & REMOVED == 0]

    def _compare(self, indices: np.ndarray, is_stored: np.ndarray) -> None:
        """Sets the flags of the rows at `indices`. `is_stored` is a mask of files."""
        rows = self.rows
        columns = [c for c in IDENTITY_COLUMNS if c in rows.column_names]
        has_id = pl.col("event_id").is_not_null() & (self._use_event_ids is not False)
        key = pl.when(has_id).then(pl.col("event_id").hash()).otherwise(pl.struct(columns).hash())
        table = rows.read(indices, key.alias("key"), has_id.alias("has_id"))
        is_keyed = table["has_id"].to_numpy()
        ranks = rows.get_ranks(indices)
        # The stored rows were compared before, so equal ones among them are separate events.
        owners = np.where(is_stored, -1, np.arange(len(is_stored), dtype=np.int32))
        successors, is_repeated = match_rows(table["key"].to_numpy(), owners[ranks], is_keyed)
        del table
        is_changed = self._find_changed_ids(indices, ranks, successors, is_keyed)
        is_removed = successors >= 0
        is_inherited = np.zeros(len(indices), bool)
        is_repeat = is_removed & ~is_changed & (ranks[successors] != ranks)
        is_inherited[successors[is_repeat]] = True
        is_repeated &= is_repeat | ~is_removed

        # Rows that differ only in their rating or weight, or in a column that one file lacks.
        is_older = ~is_repeated & ~is_removed & (ranks < ranks[-1])
        is_newer = ~is_inherited & (ranks > ranks[0]) & ~is_stored[ranks]
        older, newer, is_same = self._match_loosely(indices, is_older, is_newer, owners, ranks)
        successors[older] = newer
        is_repeated[older] = True
        is_restated = np.zeros(len(rows.files), bool)
        deleted = older[:0]
        has_repeats = np.bincount(ranks[is_repeated], minlength=len(rows.files)) > 0
        if len(older) or (has_repeats[ranks] & ~is_repeated).any():
            is_restated, deleted = find_restated_rows(
                rows, indices, successors, is_repeated, is_stored, self._window
            )
        is_applied = is_same | is_restated[ranks[older]]
        is_repeated[older[~is_applied]] = False
        is_inherited[newer[is_applied]] = True
        self.deleted_count += int((~is_removed[deleted]).sum())
        self.corrected_count += int((is_applied & ~is_same).sum())
        is_removed[older[is_applied]] = True
        is_removed[deleted] = True
        self.flags[indices] |= (
            is_repeated * REPEATED | is_removed * REMOVED | is_inherited * INHERITED
        )
        origins = np.full(len(rows.files), -1)
        origins[ranks[successors[is_repeat]]] = ranks[is_repeat]
        self._origins |= {
            rank: rows.files[origin].path for rank, origin in enumerate(origins) if origin >= 0
        }

    def _find_changed_ids(
        self, indices: np.ndarray, ranks: np.ndarray, successors: np.ndarray, is_keyed: np.ndarray
    ) -> np.ndarray:
        """Returns a mask of the keyed rows whose successor has another user or item."""
        is_changed = np.zeros(len(indices), bool)
        if not len(older := np.flatnonzero(is_keyed & (successors >= 0))):
            return is_changed
        newer = successors[older]
        hashes = [pl.col(name).hash() for name in ("user_id", "item_id", "event")]
        table = self.rows.read(indices, *(h.cast(pl.UInt32, wrap_numerical=True) for h in hashes))
        user, item, event = (c[older] != c[newer] for c in map(pl.Series.to_numpy, table))
        _, types = np.unique([str(f.event_type) for f in self.rows.files], return_inverse=True)
        is_other_table = np.not_equal(*(types.astype(np.int16)[ranks[s]] for s in (older, newer)))
        is_in_one_file = ranks[older] == ranks[newer]
        is_ambiguous = (user & item) | ((user | item | event) & is_in_one_file) | is_other_table
        if self._use_event_ids is None and is_ambiguous.any():
            raise AmbiguousEventIdError
        is_changed[older] = user | item
        return is_changed

    def _match_loosely(
        self,
        indices: np.ndarray,
        is_older: np.ndarray,
        is_newer: np.ndarray,
        owners: np.ndarray,
        ranks: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs rows that agree in the identity columns that both have, but for rating and weight.

        Returns the positions of the older and the newer row of each pair, and a mask of the pairs
        that are certainly one event: timed rows of files with different columns.
        """
        rows = self.rows
        layouts = [set(LAYOUT_COLUMNS).intersection(f.event_parts[0].columns) for f in rows.files]
        shared = set.intersection(*layouts) - {"rating", "weight", "event_id"}
        positions = np.flatnonzero((is_older | is_newer) & is_older.any() & is_newer.any())
        keys = rows.read(indices[positions], pl.struct("user_id", "item_id", *shared).hash())
        matches, _ = match_rows(
            keys.to_series().to_numpy(), owners[ranks[positions]], np.zeros(len(positions), bool)
        )
        older = positions[matches >= 0]
        newer = positions[matches[matches >= 0]]
        paired = np.union1d(older, newer)
        table = rows.read(indices[paired], *map(pl.col, ["at", "event", "order_id"]))
        left, right = (table[np.searchsorted(paired, side)] for side in (older, newer))
        agrees = (left == right).fill_null(True).to_numpy().all(axis=1)
        is_pair = agrees & is_older[older] & is_newer[newer]
        # Other columns mean another table, such as ratings beside views, unless a feed evolved.
        old_ranks = ranks[older]
        new_ranks = ranks[newer]
        masks = np.array([sum(1 << LAYOUT_COLUMNS.index(c) for c in layout) for layout in layouts])
        series = np.array([get_series(file) for file in rows.files])
        is_extended = np.array([not file.is_present for file in rows.files])[old_ranks]
        is_extended &= masks[old_ranks] & ~masks[new_ranks] == 0
        is_evolved = masks[old_ranks] != masks[new_ranks]
        is_pair &= ~is_evolved | is_extended | (series[old_ranks] == series[new_ranks])
        is_timed = (left["at"].is_not_null() & right["at"].is_not_null()).to_numpy()
        return older[is_pair], newer[is_pair], (is_evolved & is_timed)[is_pair]

    def write_results(self) -> list[LakeFile]:
        """Returns copies of the compared files, with parts that lack the removed rows."""
        rows = self.rows
        results = [file.model_copy() for file in rows.files]
        for rank, file in enumerate(results):
            flags = self.flags[rows.get_slice(rank)]
            if file.is_new and (origin := self._origins.get(rank, file.path)) != file.path:
                # The lines that it alone delivered are all that `ignore` may drop.
                added = rows.get_slice(rank).start + np.flatnonzero(flags & INHERITED == 0)
                lines = rows.read(added, pl.col("line"))
                file.parts = [*file.parts, write_part(rows.lake, "additions", lines)]
                file.inherited_from = origin
            if not (removed_count := np.count_nonzero(flags & REMOVED)):
                continue
            file.repeated += int(removed_count)
            parts = [part for part in file.parts if part not in file.event_parts]
            masks = np.split(flags & REMOVED == 0, np.cumsum([p.rows for p in file.event_parts]))
            for part, keep in zip(file.event_parts, masks, strict=False):
                if keep.any():
                    parts += [part] if keep.all() else filter_part(rows.lake, part, pl.Series(keep))
            file.parts = parts if removed_count < len(flags) else []
            first, last = file.span or ALL_TIME
            # Item text is counted by quarter of an hour, so its times are up to that much earlier.
            is_covered = MICROSECONDS.is_between(first - 900_000_000, last).fill_null(True)
            for part in [part for part in file.parts if part.directory == "descriptions"]:
                file.parts.remove(part)
                file.parts += filter_part(rows.lake, part, is_covered)
        return results
