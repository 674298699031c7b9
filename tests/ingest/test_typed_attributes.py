"""Timestamps, floats and vectors keep their types from the source to the exports."""

import json
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from recsys_tasks.ingest.parsing.attribute_types import infer_attribute_type
from recsys_tasks.ingest.settings import SourceSettings

ITEMS = pl.DataFrame(
    {
        "item_id": [1, 2],
        "title": ["Cup", "Pot"],
        "added_at": [datetime(2024, 3, 15, 10, 30), None],
        "checked_at": [datetime(2024, 3, 15, 23, tzinfo=UTC)] * 2,
        "released": [date(2024, 1, 2)] * 2,
        "price": [4.5, 7.0],
        "is_new": [True, False],
        "embedding": [[0.25, -1e-07, 3.0], None],
    }
)


@pytest.mark.parametrize("suffix", ["parquet", "ndjson", "csv"])
def test_attributes_keep_their_types(intake, suffix):
    items = ITEMS
    if suffix == "csv":
        items = items.with_columns(embedding=pl.Series(["[0.25, -1e-07, 3.0]", None]))
    getattr(items, f"write_{suffix}")(intake.directory / f"items.{suffix}")
    intake.run(timezone="Asia/Tokyo")
    assert intake.lake.read_items().select(ITEMS.columns).equals(ITEMS)


def test_declared_types_do_not_depend_on_the_values(intake):
    items = ITEMS.select("item_id", "title", price=7.0, added_at=datetime(2024, 3, 15))
    items.with_columns(brand_id=3.0).write_parquet(intake.directory / "items.parquet")
    intake.run()
    assert intake.lake.read_items().schema == {**items.schema, "brand_id": pl.Int64}


@pytest.mark.parametrize(
    "cells",
    [
        ["3|7", "4|9"],
        ["7.5|8", "8|8.5|9"],
        ["555 555 1234", "555 123 1234"],
        ["48.1,11.5", "52.5,13.4"],
        ["0.5|1.5", "0.5|large"],
        ["2024-03-15 10:00", "soon"],
        ["01/02/2024 10:00"],
    ],
)
def test_labels_and_ambiguous_values_stay_text(cells):
    assert infer_attribute_type(pl.Series(cells), SourceSettings()).to_list() == cells


def test_files_of_one_feed_with_different_types_and_delisted_items(intake):
    ITEMS.write_parquet(intake.directory / "items_2024-03-15.parquet")
    intake.run(timezone="Asia/Tokyo")
    intake.write(
        "items_2024-03-16.csv",
        f"{','.join(ITEMS.columns)}\n2,Pot,2024-03-16T01:00Z,2024-03-16,2024-01-02,7,false,1|0.5|0\n",
    )
    intake.run(timezone="Asia/Tokyo", input={"items": {"mode": "snapshot"}})
    items = pl.concat([intake.lake.read_delisted_items(), intake.lake.read_items()])
    assert items.select("added_at", "checked_at", "embedding").rows() == [
        (datetime(2024, 3, 15, 1, 30, tzinfo=UTC), datetime(2024, 3, 16, 8), [0.25, -1e-07, 3]),
        (datetime(2024, 3, 16, 1, tzinfo=UTC), datetime(2024, 3, 16), [1, 0.5, 0]),
    ]


def test_an_earlier_snapshot_of_text_gets_the_current_types(intake):
    ITEMS.write_parquet(intake.directory / "items.parquet")
    types = dict.fromkeys(["added_at", "checked_at", "embedding"], "text")
    intake.run(input={"items": {"types": types}})
    cutoff_time = datetime.now(UTC)
    ITEMS.with_columns(price=1.5).write_parquet(intake.directory / "items.parquet")
    intake.run()
    assert intake.lake.read_items(cutoff_time).equals(ITEMS)


def test_rules_keywords_and_exports_get_typed_attributes(recsys):
    # In Tokyo, 13 March starts at 15:00 UTC on 12 March.
    boundary = datetime(2024, 3, 12, 15, tzinfo=UTC)
    recsys.write("data/events.csv", "user_id,item_id,time\n1,1,2024-03-14\n2,2,2024-03-14\n")
    recsys.write("data/users.csv", "user_id,joined_at\n1,2024-03-01 10:00\n2,2024-03-01 11:00\n")
    items = pl.DataFrame({"item_id": [1, 2, 3], "title": ["Cup", "Pot", "Pan"]}).with_columns(
        added_at=pl.Series([boundary + timedelta(seconds=offset) for offset in (1, 0, -1)]),
        embedding=pl.Series([[11.5, 0], [11.5, 0.5], [0, 11.5]], dtype=pl.Array(pl.Float32, 2)),
    )
    items.write_parquet(recsys.directory / "data/items.parquet")
    recsys.write(
        "recsys.toml",
        """source = "data"
        timezone = "Asia/Tokyo"
        models = ["semantic"]
        model.semantic.vector_column = "embedding"
        rules.eligible = '''added_at >= as_of - interval 2 day
            and added_at >= user.joined_at::date + interval 12 day'''
        [[exports]]
        table = "items"
        to = "items.jsonl"
        """,
    )
    recsys("run", "--direct", "--as-of", "2024-03-15")
    assert recsys.sql("select user_id, item_id from recommendations order by 1") == [(1, 2), (2, 1)]
    assert recsys.sql("select typeof(added_at), embedding, keywords from items limit 1") == [
        ("TIMESTAMP WITH TIME ZONE", [11.5, 0], ["cup"])
    ]
    exported_item = json.loads((recsys.directory / "items.jsonl").read_text().splitlines()[0])
    assert exported_item["embedding"] == [11.5, 0]
    assert datetime.fromisoformat(exported_item["added_at"]) == boundary + timedelta(seconds=1)
