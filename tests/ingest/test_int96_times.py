"""Spark's INT96 Parquet times are UTC, whatever the config's `timezone`."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_tasks.ingest.id_files import read_pairs
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.extract import open_source
from recsys_tasks.workspace.migrations import correct_int96_times

TIMEZONE = "Europe/Berlin"
NAIVE_TIME = datetime(2024, 3, 5, 12, 30)
AS_UTC = datetime(2024, 3, 5, 12, 30, tzinfo=UTC)
AS_LOCAL = datetime(2024, 3, 5, 11, 30, tzinfo=UTC)
EVENTS = {"user": [1], "item": [10], "time": [NAIVE_TIME]}


def write_parquet(intake, name, columns, metadata=None, is_int96=True, store_schema=False):
    """Write a file as Spark does by default: with INT96 times and no Arrow schema."""
    path = intake.write(name, "")
    table = pa.table(columns, metadata=metadata)
    pq.write_table(table, path, use_deprecated_int96_timestamps=is_int96, store_schema=store_schema)
    return path


@pytest.mark.parametrize(
    ("options", "expected_time"),
    [
        ({}, AS_UTC),
        ({"store_schema": True, "metadata": {"org.apache.spark.version": "4.0.0"}}, AS_UTC),
        ({"store_schema": True}, AS_LOCAL),
        ({"is_int96": False}, AS_LOCAL),
    ],
)
def test_time_zone_depends_on_physical_type_and_writer(intake, options, expected_time):
    write_parquet(intake, "events.parquet", EVENTS, **options)
    intake.run(timezone=TIMEZONE)
    assert intake.events("at") == [(expected_time,)]


@pytest.mark.parametrize(
    "settings",
    [
        {"time": "log.time"},
        {"query": "select \"user\", item, log.time from read_parquet('events')"},
    ],
)
def test_struct_field_is_utc(intake, settings):
    columns = {"user": [1], "item": [10], "log": [{"time": NAIVE_TIME, "tags": ["a"]}]}
    write_parquet(intake, "events.parquet", columns)
    intake.run(timezone=TIMEZONE, input={"interactions": settings})
    assert intake.events("at") == [(AS_UTC,)]


def test_timezone_change_does_not_shift_stored_times(intake):
    write_parquet(intake, "events-1.parquet", EVENTS)
    intake.run(timezone=TIMEZONE)
    (intake.directory / "events-1.parquet").unlink()
    write_parquet(intake, "events-2.parquet", EVENTS | {"user": [2]})
    intake.run(timezone="Asia/Tokyo")
    assert intake.events("at") == [(AS_UTC,), (AS_UTC,)]


@pytest.mark.parametrize(
    "table", ["log", "read_parquet('log/*')", "read_parquet('log/*', union_by_name = (true)) as t"]
)
def test_query_reads_utc_and_partitions(intake, table):
    write_parquet(intake, "log/user=1/part-0.parquet", {"item": [10], "time": [NAIVE_TIME]})
    intake.run(timezone=TIMEZONE, input={"interactions": {"query": f"from {table}"}})
    assert intake.events("user_id", "at") == [(1, AS_UTC)]


def test_query_combines_utc_and_local_files(intake):
    write_parquet(intake, "log_1.parquet", EVENTS)
    write_parquet(intake, "log_2.parquet", EVENTS | {"user": [2]}, is_int96=False)
    intake.run(timezone=TIMEZONE, input={"interactions": {"query": "from log"}})
    assert intake.events("user_id", "at") == [(1, AS_UTC), (2, AS_LOCAL)]


def test_attribute_update_time_is_utc(intake):
    write_parquet(intake, "events.parquet", EVENTS)
    items = {"item": [10], "title": ["Newer"], "updated_at": [NAIVE_TIME]}
    write_parquet(intake, "items-1.parquet", items)
    intake.write("items-2.csv", "item,title,updated_at\n10,Older,2024-03-05 13:00:00\n")
    intake.run(timezone=TIMEZONE)
    assert intake.lake.read_items()["title"].to_list() == ["Newer"]


def test_attribute_dates_beyond_nanosecond_range_are_exact(intake):
    dates = [datetime(2024, 3, 5), datetime(9999, 12, 31)]
    write_parquet(intake, "events.parquet", EVENTS)
    write_parquet(intake, "items.parquet", {"item": [10, 20], "valid_to": dates})
    intake.run(timezone=TIMEZONE)
    assert intake.lake.read_items()["valid_to"].to_list() == [
        value.replace(tzinfo=UTC) for value in dates
    ]


def test_side_file_is_utc(intake):
    path = write_parquet(intake, "test.parquet", EVENTS)
    pairs = read_pairs(path, SourceSettings(timezone=TIMEZONE), with_details=True)
    assert pairs["at"].to_list() == [AS_UTC]


def test_date_is_joined_with_clock_column(intake):
    columns = {"user": [1], "item": [10], "date": [datetime(2024, 3, 5)], "time": ["12:30:00"]}
    write_parquet(intake, "events.parquet", columns)
    intake.run(timezone=TIMEZONE)
    assert intake.events("at") == [(AS_LOCAL,)]


@pytest.mark.parametrize("query", [None, "from log"])
@pytest.mark.parametrize("was_shifted", [True, False])
def test_upgrade_neither_doubles_nor_shifts_events(intake, query, was_shifted):
    # These hours include 02:30, which TIMEZONE skips on that day.
    times = [datetime(2024, 3, 31, 0, 30) + timedelta(hours=hour) for hour in range(6)]
    columns = {"user": range(6), "item": range(6), "time": times}
    config = {"timezone": TIMEZONE, "input": {"interactions": {"query": query}}}
    # INT64 times without a zone leave the rows that format 2 made of INT96 times.
    old_path = write_parquet(intake, "log_1.parquet", columns, is_int96=not was_shifted)
    intake.run(**config)
    manifest = intake.lake.manifest
    manifest.reading = ""
    for file in manifest.files:
        file.has_local_times = None
    manifest.commit(intake.lake.directory)

    old_path.unlink()
    write_parquet(intake, "log_2.parquet", {name: values[1:] for name, values in columns.items()})
    settings = SourceSettings(source=str(intake.directory), **config)
    with open_source(settings, intake.lake.directory) as source:
        update = source.read()
        correct_int96_times(update)
        update.build_candidate().commit()
    assert intake.events("at") == [(time.replace(tzinfo=UTC),) for time in times]
