"""Opens a file for the first time, and records its digest and columns."""

import hashlib
import time

import xxhash

from recsys_tasks.ingest.readers.formats import explain_read_errors, read_table
from recsys_tasks.ingest.readers.parquet_files import parse_hive_partitions
from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import Entry
from recsys_tasks.ingest.source_file import SourceFile


def inspect_file(entry: Entry, settings: InputSettings) -> tuple[SourceFile, Table]:
    """Fetch and open `entry`. Return what is known before its kind is inferred, and its table."""
    path = entry.fetch()
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, xxhash.xxh3_128)
    digest.update(repr(parse_hive_partitions(entry.name)).encode())
    with explain_read_errors(entry.name):
        table = read_table(entry, path, settings)
    file = SourceFile(
        name=entry.name,
        stamp=entry.stamp,
        digest=entry.digest or digest.hexdigest(),
        columns=table.columns,
        modified=entry.modified or time.time(),
    )
    return file, table
