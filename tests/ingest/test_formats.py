"""Parquet, JSON, workbooks, archives and globs."""

import gzip
import json
import tarfile
import zipfile
from datetime import UTC, date, datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter

EVENTS = pl.DataFrame(
    {"userId": [1, 2], "sku": ["007", "7X"], "rating": [4.5, 3], "time": [datetime(2024, 3, 5)] * 2}
)
ITEMS = pl.DataFrame({"sku": ["007", "7X"], "name": ["Mug", "Jug"], "kinds": [['a"', "é"], None]})
WRITERS = {"parquet": "write_parquet", "jsonl": "write_ndjson", "json": "write_json"}


def assert_events(intake):
    at = datetime(2024, 3, 5, tzinfo=UTC)
    rows = intake.events("user_id", "item_id", "rating", "at")
    assert rows == [(1, "007", 4.5, at), (2, "7X", 3, at)]


@pytest.mark.parametrize("suffix", WRITERS)
def test_typed_formats(intake, suffix):
    getattr(EVENTS, WRITERS[suffix])(intake.directory / f"ratings.{suffix}")
    getattr(ITEMS, WRITERS[suffix])(intake.directory / f"items.{suffix}")
    intake.run()
    assert_events(intake)
    assert intake.lake.read_items()["item_id", "title", "kinds"].rows() == [
        ("007", "Mug", 'a"|é'),
        ("7X", "Jug", None),
    ]


@pytest.mark.parametrize("suffix", WRITERS)
def test_nested_fields_are_columns(intake, suffix):
    rows = pl.DataFrame({"user": [{"id": 1, "plan": "free"}], "item": [{"id": 2}]})
    getattr(rows, WRITERS[suffix])(intake.directory / f"log.{suffix}")
    intake.write("about.json", '{\n"rows": 1\n}')
    intake.run()
    assert intake.events() == [(1, 2)]


def test_partitioned_parquet(intake):
    rows = pl.DataFrame({"user": [1, 1], "item": [5, 5], "date": ["2024-03-05", "2024-03-06"]})
    for (day,), part in rows.partition_by("date", as_dict=True, include_key=False).items():
        part.write_parquet(intake.write(f"events/date={day}/0.parquet", ""))
    intake.write("events/_SUCCESS", "")
    intake.run()
    assert [at.day for (at,) in intake.events("at")] == [5, 6]


def test_json_lines_keep_late_keys_and_reject_broken_lines(intake):
    lines = '{"user": 1, "item": 18446744073709551615}\n\n{"user": 2, "it\n'
    intake.write("events.jsonl", lines + '{"item": "007", "user": 3, "rating": 2}')
    intake.run(max_rejected=0.5)
    assert intake.events("item_id", "rating") == [("007", 2), (str(2**64 - 1), None)]
    assert intake.rejected() == [(3, "not a JSON object")]


def test_a_workbook_with_a_sheet_a_table(intake):
    with xlsxwriter.Workbook(intake.directory / "ratings.xlsx") as book:
        book.add_worksheet("Sheet1").write(0, 0, "Exported on Monday")
        book.add_worksheet("Empty")
        EVENTS.write_excel(book, "Sheet2", position="B3")
        ITEMS.drop("kinds").write_excel(book, "Products")
    assert intake.run().items == 2
    assert_events(intake)


def test_a_workbooks_times_of_day_and_durations(intake):
    cells = {"yyyy-mm-dd": date(2024, 3, 5), "hh:mm": time(13, 45), "[h]:mm": timedelta(hours=30)}
    with xlsxwriter.Workbook(intake.directory / "log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["date", "time", "duration", "user", "item"])
        sheet.write_row(1, 3, [1, 1])
        for at, (style, value) in enumerate(cells.items()):
            sheet.write_datetime(1, at, value, book.add_format({"num_format": style}))
    intake.run()
    assert intake.events("at", "weight") == [(datetime(2024, 3, 5, 13, 45, tzinfo=UTC), 108_000)]


@pytest.mark.parametrize("form", ["{}\n{}", "{}{}", "[{}, {}]", '{{"rows": [{}, {}], "page": 1}}'])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_documents(intake, form, indent):
    rows = [json.dumps({"user": n, "item": n}, indent=indent) for n in (1, 2)]
    intake.write("log.json", form.format(*rows))
    intake.run()
    assert intake.events() == [(1, 1), (2, 2)]


@pytest.mark.parametrize(("suffix", "mode"), [("tar", "w"), ("tgz", "w:gz"), ("tar.xz", "w:xz")])
def test_tar_archives(intake, tmp_path, suffix, mode):
    intake.write("in/ratings.csv", EVENTS.write_csv())
    with tarfile.open(source := tmp_path / f"export.{suffix}", mode) as archive:
        archive.add(intake.directory, ".")
    intake.run(source)
    assert_events(intake)


def test_a_zip_cannot_write_outside_its_folder(intake, tmp_path):
    with zipfile.ZipFile(intake.directory / "export.zip", "w") as archive:
        archive.writestr("../../../ratings.csv.gz", gzip.compress(EVENTS.write_csv().encode()))
        archive.writestr("__MACOSX/._ratings.csv", b"\0\5")
    intake.run(intake.directory / "export.zip")
    assert_events(intake)
    assert not list(tmp_path.rglob("ratings*"))


@pytest.mark.parametrize("name", ["ratings.csv.gz", "export.zip"])
def test_unpacked_size_is_limited(intake, name):
    content = b"user,item\n" + b"1,1\n" * 10_000
    path = intake.write(name, gzip.compress(content))
    if name.endswith("zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("ratings.csv", content)
    assert "max_unpacked_gb" in intake.refusal(input={"max_unpacked_gb": 1e-5})


@pytest.mark.parametrize(
    "suffix", ["csv.gz", "zip", "parquet", "xlsx", "json", "jsonl", "csv", "db"]
)
def test_a_damaged_file_is_named(intake, suffix):
    path = intake.write(f"ratings.{suffix}", gzip.compress(bytes(range(256)) * 9, mtime=0)[:-30])
    assert path.name in intake.refusal(path)


def test_data_in_a_format_that_is_not_read_is_not_passed_over(intake):
    intake.write("movies.csv", "id,title\n1,Up\n")
    intake.write("backup.tar", "")
    assert intake.run().items == 1
    intake.write("ratings.csv.zst", "")
    assert ".zst is not read" in intake.refusal()


def test_globs_and_odd_folder_names(intake):
    for name in ("a [1]/2024-01.csv", "a [1]/2024-02.csv", "a [1]/2023-12.csv"):
        intake.write(name, f"user,item\n1,{name[-6:-4].lstrip('0')}\n")
    intake.run(intake.directory / "a [1]" / "2024-*.csv")
    assert intake.events() == [(1, 1), (1, 2)]
    assert "does not exist" in intake.refusal(intake.directory / "2025-*.csv", new_source=True)


def test_a_workspace_inside_the_source_is_not_read(intake):
    intake.directory = intake.directory.parent
    intake.write("ratings.csv", "user,item\n1,1\n")
    intake.write("workspace/runs/lists.csv", "user,item\n2,2\n")
    assert [file.name for file in intake.run().files] == ["ratings.csv"]


def test_query_error_omits_url_query_string(intake):
    intake.write("log.csv", "user,item\n1,1\n")
    query = "select 'https://127.0.0.1/a?auth=s3cret'::int as user, item from log"
    message = intake.refusal(input={"interactions": {"query": query}})
    assert "https://127.0.0.1/a" in message
    assert "s3cret" not in message
