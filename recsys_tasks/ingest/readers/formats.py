"""Opens an entry as a table, with the reader that its format needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers.csv_files import read_delimited
from recsys_tasks.ingest.readers.encodings import detect_encoding
from recsys_tasks.ingest.readers.json_files import read_json
from recsys_tasks.ingest.readers.parquet_files import read_parquet
from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.readers.text_file import TextFile
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import JSON, PARQUET, Entry
from recsys_tasks.redaction import sensitive


def read_table(entry: Entry, path: Path, settings: InputSettings) -> Table:
    """Open an entry as a table. `path` is where the entry was fetched to."""
    if entry.suffix in PARQUET:
        return read_parquet(entry.name, path)
    encoding = "utf-8" if entry.format else settings.encoding
    text = TextFile(entry.name, path, encoding or detect_encoding(path, entry.get_source_encoding))
    csv_settings = settings.model_copy(update={"separator": ","}) if entry.format else settings
    table = read_json(text) if entry.suffix in JSON else read_delimited(text, csv_settings)
    table.has_final_newline = text.has_final_newline()
    table.encoding = text.encoding
    return table


@contextmanager
def explain_read_errors(name: str) -> Iterator[None]:
    """Convert polars' errors to an InputError that names the file."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).splitlines()[0][:200]
        raise InputError(f"{name} cannot be read: {sensitive(reason)}") from error
