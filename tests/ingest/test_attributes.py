"""Attributes have one type, whatever source they came from."""

import uuid
from datetime import date

import duckdb
import polars as pl
import pytest

from recsys_tasks.data.attributes import category_labels
from recsys_tasks.data.load import DataSettings, from_lake


def column(intake, cells, name="extra", **config):
    rows = pl.DataFrame({"item_id": range(len(cells)), name: cells})
    intake.write("items.csv", rows.write_csv())
    intake.run(**config)
    return intake.lake.read_items()[name].to_list()


@pytest.mark.parametrize(
    "cells",
    [
        ['["sci-fi", "Children\'s, young"]', '["drama"]', "[]"],
        ["['sci-fi', \"Children's, young\"]", "['drama']", "[]"],
        ['{sci-fi,"Children\'s, young"}', "{drama}", "{}"],
        ["[sci-fi, 'Children\\'s, young']", "[drama]", "[NULL]"],
        ['c("sci-fi", "Children\'s, young")', "drama", None],
        [
            "[{'id': 1, 'name': 'sci-fi'}, {'id': 2, 'name': \"Children's, young\"}]",
            '[{"name": "dr\\u0061ma", "id": 3}]',
            "[]",
        ],
    ],
    ids=["json", "python", "postgres", "duckdb", "r", "objects"],
)
def test_lists_in_a_cell(intake, cells):
    assert column(intake, cells) == ["sci-fi|Children's, young", "drama", None]


@pytest.mark.parametrize(
    ("cells", "read"),
    [
        (["t", "f", None], [True, False, None]),
        (["$70,000", "$1,234.50", "-$5", "($2.00)"], [70000, 1234.5, -5, -2]),
        (["1.299,00 €", "12,50 €"], [1299, 12.5]),
        (["$5", "£5"], ["$5", "£5"]),
        (
            ["Salt &amp; Stone", "Fox&#039;s &amp;quot;", "a?b&copy=1"],
            ["Salt & Stone", "Fox's \"", "a?b&copy=1"],
        ),
        (["[untitled]", "plain", "words"], ["[untitled]", "plain", "words"]),
        (["[DVD] Region 2 [UK]"], ["[DVD] Region 2 [UK]"]),
        (['{"size": "M"}'], ['{"size": "M"}']),
    ],
)
def test_other_cells(intake, cells, read):
    assert column(intake, cells) == read


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["A B, C D", "A B", "E", "E", "F"], {"A B", "C D", "E", "F"}),
        (["Acme, Inc.", "Acme", "Bolt"], {"Acme, Inc.", "Acme", "Bolt"}),
        (["$5,000 - $9,000", "70,000"], {"$5,000 - $9,000", "70,000"}),
        (["Vale, Ann", "Vale, Bo"], {"Vale, Ann", "Vale, Bo"}),
        (["Vale, Ann", "Reed", "Holt"], {"Vale, Ann", "Reed", "Holt"}),
    ],
)
def test_commas_part_values_only_in_lists(cells, labels):
    assert set(category_labels(pl.Series("extra", cells))["value"]) == labels


def test_the_config_ignores_and_types_columns(intake):
    rows = "1,a,75001,yes,x;y,03/04/2024\n2,b,75002,no,x,05/04/2024\n"
    intake.write("items.csv", "id,Notes,Zip,Live,Kinds,Since\n" + rows)
    types = {"Zip": "category", "live": "boolean", "kinds": "list", "since": "date"}
    config = {"input": {"day_first": True, "items": {"ignore": ["Notes"], "types": types}}}
    intake.run(**config)
    assert intake.lake.read_items().row(0) == (1, "75001", True, "x|y", date(2024, 4, 3))
    labels = from_lake(intake.lake, DataSettings(**config)).item_attributes.labels
    assert set(labels.filter(row=0)["value"]) == {"75001", "true", "x", "y"}

    message = intake.refusal(input={"items": {"types": {"notes": "number"}}})
    assert message.startswith("items.csv, line 2: a in notes is no number"), message
    assert "no attribute absent" in intake.refusal(input={"items": {"types": {"absent": "text"}}})


def test_uuids_and_bare_bytes_in_parquet_join_text(intake):
    item = uuid.UUID(int=2**127 + 5)
    rows = f"select 'Zoé'.encode() as user_id, '{item}'::uuid as item_id"
    duckdb.sql(rows).write_parquet(str(intake.directory / "events.parquet"))
    intake.write("items.csv", f"id,title\n{item},Mug\n")
    intake.run()
    assert intake.events() == [("Zoé", str(item))]
