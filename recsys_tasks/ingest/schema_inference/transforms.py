"""Applies a file's mapping to its rows: joins the referenced tables, and splits lists of items."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from threading import Lock

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.file_versions import get_series, sort_oldest_first
from recsys_tasks.ingest.parsing import values
from recsys_tasks.ingest.readers.formats import explain_read_errors
from recsys_tasks.ingest.readers.table import FAULT, Table
from recsys_tasks.ingest.schema_inference.item_lists import split_cells
from recsys_tasks.ingest.schema_inference.table_profile import MIN_EVIDENCE_ROWS
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_file import Join, SourceFile
from recsys_tasks.ingest.vocabulary.spelling import to_name_key

NO_ORDER = "no order has this order id"
NO_REFERENCED_ROW = "the joined table has no row with this key"
KEY = "#key"
DIGEST = "#digest"


class RowTransformer:
    """Completes the rows of a source's files. Of rows with one key, the newest is joined."""

    def __init__(
        self,
        files: Sequence[SourceFile],
        open_table: Callable[[SourceFile], Table],
        settings: InputSettings,
    ) -> None:
        self._files = files
        self._open_table = open_table
        self._settings = settings
        self._lookups: dict[str, pl.DataFrame] = {}
        self._overrides: set[tuple[str, str]] = set()
        self._lock = Lock()

    def transform(self, file: SourceFile) -> Table:
        """Return the table of `file`, with its joined columns and with one item in each row.

        As it is read, the digests of the files that gave those columns are added to `file.orders`.
        """
        table = self._open_table(file)

        def read_batches() -> Iterator[pl.DataFrame]:
            for batch in table.batches():
                for join in file.joins:
                    batch = self._join(batch, join, file)
                if file.item_separator:
                    items = split_cells(batch[file.roles["item"]], file.item_separator)
                    batch = batch.with_columns(items).filter(items.list.len().fill_null(1) > 0)
                    batch = batch.explode(items.name)
                yield batch

        return replace(table, batches=read_batches)

    def _join(self, batch: pl.DataFrame, join: Join, file: SourceFile) -> pl.DataFrame:
        """Add the columns of `join`. If it is required, a key that its table lacks is a fault."""
        batch = batch.with_columns(self._parse_keys(batch[join.column]))
        batch = batch.join(self._get_lookup(join), on=KEY, how="left", maintain_order="left")
        file.orders = sorted({*file.orders, *batch[DIGEST].drop_nulls().unique()})
        is_order = join.column == file.roles.get("order")
        is_unmatched = batch[DIGEST].is_null() & (batch[KEY].is_not_null() | is_order)
        if join.is_required and is_unmatched.any():
            fault = pl.when(is_unmatched).then(pl.lit(NO_ORDER if is_order else NO_REFERENCED_ROW))
            earlier_faults = [pl.col(FAULT)] if FAULT in batch.columns else []
            batch = batch.with_columns(pl.coalesce(*earlier_faults, fault).alias(FAULT))
        return batch.drop(KEY, DIGEST)

    def _get_lookup(self, join: Join) -> pl.DataFrame:
        with self._lock:
            if repr(join) not in self._lookups:
                self._lookups[repr(join)] = self._read_lookup(join)
            return self._lookups[repr(join)]

    def _read_lookup(self, join: Join) -> pl.DataFrame:
        """Return one row per KEY, with its file's DIGEST and the columns of `join`."""
        frames = [pl.DataFrame(schema=dict.fromkeys([KEY, DIGEST, *join.columns], pl.String))]
        for file in sort_oldest_first(
            list_joined_files(join, self._files), lambda file: file.modified
        ):
            by_key = {to_name_key(column): column for column in file.columns}
            cells = {
                label: pl.col(by_key[to_name_key(column)]).cast(pl.String)
                for label, column in join.columns.items()
                if to_name_key(column) in by_key
            }
            with explain_read_errors(file.name):
                for batch in self._open_table(file).batches():
                    if FAULT in batch.columns:  # The rows that reference a malformed one fail.
                        batch = batch.filter(pl.col(FAULT).is_null())
                    keys = self._parse_keys(batch[by_key[to_name_key(join.key)]])
                    frames.append(batch.select(keys, pl.lit(file.digest).alias(DIGEST), **cells))
        rows = pl.concat(frames, how="diagonal").drop_nulls(KEY)
        newest_rows = rows.unique(KEY, keep="last")
        if newest_rows.height < rows.height:
            self._record_overrides(join, rows, newest_rows)
        return newest_rows

    def list_overridden_digests(self, join: Join, digests: set[str]) -> set[str]:
        """Return the digests of the joined files of which a file with `digests` changes a row."""
        self._get_lookup(join)
        return {old for old, new in self._overrides if new in digests}

    def _record_overrides(self, join: Join, rows: pl.DataFrame, newest_rows: pl.DataFrame) -> None:
        """Record which files change another's rows. Raise InputError if they have separate keys."""
        pairs = rows.join(newest_rows, on=KEY, suffix="#new")
        pairs = pairs.filter(pl.col(DIGEST) != pl.col(f"{DIGEST}#new"))
        changes = [pl.col(name).ne_missing(pl.col(f"{name}#new")) for name in join.columns]
        changed_pairs = pairs.filter(pl.any_horizontal(changes))
        self._overrides.update(changed_pairs.select(DIGEST, f"{DIGEST}#new").unique().rows())
        conflicts = pairs.filter(changes[0])
        if join.is_required and conflicts.height > max(pairs.height / 2, MIN_EVIDENCE_ROWS):
            digests = conflicts.select(DIGEST, f"{DIGEST}#new").row(0)
            names = " and ".join(file.name for file in self._files if file.digest in digests)
            raise InputError(
                f"{names} have the same values of {join.key} for different rows, so events cannot "
                "be joined to them. Join each to its own events with a `query`, or leave one out "
                "with `ignore` under [input]."
            )

    def _parse_keys(self, raw_keys: pl.Series) -> pl.Series:
        return values.parse_ids(raw_keys, self._settings).cast(pl.String).alias(KEY)


def list_joined_files[F: SourceFile](join: Join, files: Sequence[F]) -> list[F]:
    """Return those of `files` that hold the rows which `join` references."""
    required_keys = {to_name_key(join.key), to_name_key(next(iter(join.columns.values())))}
    return [
        file
        for file in files
        if file.kind != "interactions" and get_series(file) in join.series
        if required_keys.issubset(map(to_name_key, file.columns))
    ]
