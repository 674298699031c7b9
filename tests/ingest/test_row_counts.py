"""`Table.estimate_row_count` for each format."""

import polars as pl
import pytest

from recsys_tasks.ingest.readers.formats import read_table
from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import Entry


def create_events(row_count):
    users = pl.int_range(100_000, 100_000 + row_count, eager=True)
    return pl.DataFrame({"user": users}).with_columns(item=7, comment=pl.lit("two\nlines"))


def estimate_file_row_count(path):
    entry = Entry(path.name, None, lambda: path)
    return read_table(entry, path, InputSettings()).estimate_row_count()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson", "json"])
def test_row_count_of_a_small_file_is_exact(tmp_path, suffix):
    path = tmp_path / f"events.{suffix}"
    getattr(create_events(37), f"write_{suffix}")(path)
    assert estimate_file_row_count(path) == 37


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_row_count_of_a_large_text_file_is_extrapolated(tmp_path, encoding):
    path = tmp_path / "events.csv"
    path.write_text(create_events(60_000).write_csv(), encoding)
    assert estimate_file_row_count(path) == pytest.approx(60_000, rel=0.01)


def test_row_count_of_an_in_memory_table_is_exact():
    events = create_events(5)
    assert Table(events.columns, lambda: iter([events, events])).estimate_row_count() == 10
