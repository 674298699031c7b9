"""Placeholders, escapes and date formats that exports use, and the stated limits."""

from datetime import UTC, datetime

import duckdb
import polars as pl
import pytest

from recsys_tasks.ingest.parsing.times import parse_date_text


def test_analytics_placeholders_are_no_ids_and_no_bad_rows(intake):
    rows = ["1,(not set),x", "2,(other),x", "(not set),501,Mug", "0,501,(not set)", "guest,502,Cap"]
    intake.write("events.csv", "\n".join(["user_id,item_id,item_name", *rows]))
    summary = intake.run()
    assert intake.events() == [("0", 501), ("guest", 502)]
    assert (summary.anonymous, summary.rejected_share) == (1, 0)
    assert set(intake.lake.read_descriptions()["value"]) == {"Mug", "Cap"}


@pytest.mark.parametrize("dash", ["\N{EM DASH}", "\N{EN DASH}", "-"])
def test_a_dash_among_numbers_is_null(intake, dash):
    intake.write("items.csv", f"item_id,title,price\n1,Cup,4.50\n2,{dash},{dash}\n")
    intake.run()
    assert intake.lake.read_items().rows() == [(1, "Cup", 4.5), (2, dash, None)]


@pytest.mark.parametrize(
    ("price", "stock", "expected_stock"),
    [
        ("4,5", "1.200", 1200),
        ("4.5", "1,200", 1200),
        ("4,5", "1 200", 1200),
        ("4.5", "1.200", 1.2),
        ("\uff14\uff0e\uff15", "inf", None),
        ("4.5\0", "12\0\0", 12),
    ],
)
def test_numeric_attributes_follow_the_decimal_mark_of_their_file(
    intake, price, stock, expected_stock
):
    intake.write("items.csv", f"id;title;price;stock\n1;Cup;{price};{stock}\n2;Pot;7;3\n")
    intake.run()
    assert intake.lake.read_items().rows() == [(1, "Cup", 4.5, expected_stock), (2, "Pot", 7, 3)]


@pytest.mark.parametrize(
    ("cell", "expected_text"),
    [
        (r'"A \"large\", white cup"', 'A "large", white cup'),
        (r'"12\" by C:\\"', '12" by C:\\'),
        ('"C:\\cups\\"', "C:\\cups\\"),
        (r'"a \""b\"" c"', r"a \"b\" c"),
    ],
)
def test_backslashes_escape_quotes_only_where_rfc_4180_fails(intake, cell, expected_text):
    intake.write("items.csv", f'"id","note","title"\n"1",{cell},"Cup"\n"2","Flat, round","Pot"\n')
    intake.run()
    assert intake.lake.read_items()["note"].to_list() == [expected_text, "Flat, round"]


@pytest.mark.parametrize(
    "text",
    [
        "Fri Mar 15 2024 10:00:00 GMT-0700 (Pacific Daylight Time)",
        "Sat Mar 16 2024 01:00:00 GMT+0800 (中国标准时间)",
        "Fri, 15 Mar 2024 17:00:00 +0000 (UTC)",
        "Fri, 15 Mar 2024 13:00:00 EDT",
        "Fri, 15 Mar 2024 11:00:00 CST",
        "Fri Mar 15 18:00:00 CET 2024",
        "2024-03-15T18:00:00+01:00[Europe/Paris]",
        "2024-03-15 10:00:00.000 -0700 PDT",
        "2024/03/15 7:00:00 PM GMT+2",
        "March 16, 2024 2:00 a.m.",
        "2024年3月16日 02:00",
    ],
)
def test_date_formats(text):
    times = parse_date_text(pl.Series([text, "no date"]), "Asia/Tokyo", day_first=False)
    assert times.to_list() == [datetime(2024, 3, 15, 17, tzinfo=UTC), None]


@pytest.mark.parametrize("line", ["Report line", "Report line,,", "User,analyst", ""])
def test_too_many_lines_above_the_header_name_the_limit(intake, line):
    table = "user_id,item_id,rating\n1,10,4\n2,20,5\n"
    intake.write("ratings.csv", f"{line}\n" * 40 + table)
    assert "40 lines above its header. The limit is 29 lines" in intake.refusal()
    intake.write("ratings.csv", f"{line}\n" * 29 + table)
    assert intake.run().events == 2


def test_a_parquet_interval_names_the_limit(intake):
    rows = duckdb.sql("select 1 as user_id, 2 as item_id, interval 1 day as duration")
    rows.write_parquet(str(intake.directory / "events.parquet"))
    assert "column duration: Parquet intervals are not read" in intake.refusal()
