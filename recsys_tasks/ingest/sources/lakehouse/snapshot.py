"""The snapshot of a table, and the entry that presents it as one Parquet file."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from recsys_tasks.common.files import is_disk_full
from recsys_tasks.common.serialization import digest
from recsys_tasks.common.urls import strip_queries_in_text
from recsys_tasks.errors import InputError, RecsysError
from recsys_tasks.ingest.source_entry import Entry
from recsys_tasks.ingest.sources.lakehouse.file_tree import TableDirectory
from recsys_tasks.redaction import sensitive

if TYPE_CHECKING:
    import pyarrow as pa

ROW_GROUP_BYTES = 16 << 20


class DataFile(NamedTuple):
    """One data file of a snapshot."""

    name: str
    fingerprint: str
    """Changes with the file, its deleted rows or the table's schema."""
    read_batches: Callable[[], Iterable[pa.RecordBatch]]
    """Yields the rows that are not deleted, with the columns of the snapshot's schema."""


class Snapshot(NamedTuple):
    """The current version of a table."""

    schema: pa.Schema
    data_files: list[DataFile]
    """Oldest first, since a later row with the same `event_id` is an update."""


@dataclass(frozen=True, kw_only=True)
class SnapshotEntry(Entry):
    """All current rows of a table, or of a query on tables. A row that it lacks is deleted."""

    prefix: str
    """The start of the names that the table's files would have as entries."""
    data_files: tuple[DataFile, ...] = ()
    write_rows: Callable[[tuple[DataFile, ...]], Path] | None = None
    """Writes the rows of some of `data_files` as one Parquet file. None for a query."""

    @classmethod
    def from_snapshot(cls, directory: TableDirectory, snapshot: Snapshot) -> Self:
        @cache
        def write_rows(data_files: tuple[DataFile, ...]) -> Path:
            with explain_table_errors(directory.name):
                return _write_parquet(directory, snapshot.schema, data_files)

        data_files = tuple(snapshot.data_files)
        fingerprint = digest(*snapshot.schema.names, *(file.fingerprint for file in data_files))
        return cls(
            directory.name,
            fingerprint,
            lambda: write_rows(data_files),
            ".parquet",
            digest=fingerprint,
            prefix=directory.prefix,
            data_files=data_files,
            write_rows=write_rows,
        )

    def select_appended_rows(self, stored_fingerprints: set[str]) -> Self | None:
        """Return an entry that fetches only the data files that are not in `stored_fingerprints`.

        Returns None unless the table was only appended to since it had exactly those files.
        """
        stored_files = self.data_files[: len(stored_fingerprints)]
        appended_files = self.data_files[len(stored_fingerprints) :]
        write_rows = self.write_rows
        is_extended = {file.fingerprint for file in stored_files} == stored_fingerprints
        if not (write_rows and stored_files and appended_files and is_extended):
            return None
        return replace(self, fetch=lambda: write_rows(appended_files))


def _write_parquet(
    directory: TableDirectory, schema: pa.Schema, data_files: Iterable[DataFile]
) -> Path:
    """Stream the rows of `data_files` to a temporary Parquet file, and return its path."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = directory.temporary_files.path()
    row_group: list[pa.RecordBatch] = []
    byte_count = 0
    with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
        for data_file in data_files:
            for batch in data_file.read_batches():
                row_group.append(batch.cast(schema))
                byte_count += batch.nbytes
                if byte_count >= ROW_GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(row_group, schema))
                    row_group.clear()
                    byte_count = 0
            directory.release(data_file.name)
        writer.write_table(pa.Table.from_batches(row_group, schema))
    return path


@contextmanager
def explain_table_errors(table_name: str) -> Iterator[None]:
    """Convert the errors of the table libraries, which share no base class, to InputError."""
    try:
        yield
    except RecsysError, MemoryError:
        raise
    except FileNotFoundError as error:
        raise InputError(
            f"The table {table_name} cannot be read: {sensitive(error)} is "
            "missing. The file was deleted or vacuumed, or the table was copied without it."
        ) from None
    except Exception as error:
        if is_disk_full(error):
            raise
        reason = strip_queries_in_text(" ".join(str(error).split()))[:300]
        raise InputError(
            f"The table {table_name} cannot be read: {type(error).__name__}: {sensitive(reason)}"
        ) from None
