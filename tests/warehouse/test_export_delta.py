"""Exports to Delta tables, in a directory and in an S3 server on loopback."""

import shutil

import polars as pl
import pyarrow as pa
from builders import BOOKSHOP
from deltalake import DeltaTable, write_deltalake
from ingest.test_remote import bucket  # noqa: F401

CONFIG = """
source = "{source}"
models = ["popular"]
[[exports]]
query = "select user_id, item_id from recommendations"
to = "{source}/more_ratings.delta"
"""


def read_table(path):
    return pl.from_arrow(pa.table(DeltaTable(path).scan()))


def test_export_inside_source_with_ownership_and_erasure(recsys):
    recsys.write("recsys.toml", CONFIG.format(source="data"))
    path = recsys.directory / "data" / "more_ratings.delta"
    path.parent.mkdir()
    shutil.copy(BOOKSHOP / "ratings.csv", path.parent)
    recsys("run", "--direct")
    recsys("export")
    assert DeltaTable(path).version() == 1 and len(list(path.glob("*.parquet"))) == 2
    assert read_table(path).height == recsys.sql("select count(*) from recommendations")[0][0]
    trial = recsys("run", "--direct", "--workspace", "trial")
    assert "Not exported" in trial.err and "(files: 1 read)" in trial.out

    recsys("erase", 240)
    assert set(pl.read_parquet(path / "*.parquet")["user_id"]) == set(range(1, 240))
    assert all('"user_id\\":' not in log.read_text() for log in path.glob("_delta_log/*.json"))
    recsys("export")
    assert len(list(path.glob("*.parquet"))) == 2


def test_export_to_s3_with_erasure(recsys, bucket, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    bucket.pipe("shop/data/ratings.csv", (BOOKSHOP / "ratings.csv").read_bytes())
    recsys.write("recsys.toml", CONFIG.format(source="s3://shop/data"))
    recsys("run", "--direct")
    recsys("erase", 7)
    bucket.invalidate_cache()
    (key,) = bucket.glob("shop/data/more_ratings.delta/*.parquet")
    assert set(pl.read_parquet(bucket.cat_file(key))["user_id"]) == set(range(1, 241)) - {7}


def test_export_replaces_previous_schema(bookshop):
    for name in "recommendations", "user_lists", "runs":
        bookshop("export", name, "out/any.delta")
        expected_shape = len(rows := bookshop.sql(f"from {name}")), len(rows[0])
        assert read_table(bookshop.directory / "out/any.delta").shape == expected_shape


def test_failed_export_leaves_table_unchanged(bookshop):
    bookshop("export", "select 1 as number", "out/failed.delta")
    result = bookshop("export", "select interval 1 day as span", "out/failed.delta", code=2)
    assert "cannot be written" in result.err
    assert read_table(bookshop.directory / "out/failed.delta").rows() == [(1,)]


def test_table_that_no_export_wrote_is_refused(bookshop):
    write_deltalake(bookshop.directory / "events.delta", pa.table({"user_id": [1]}))
    assert "no export wrote" in bookshop("export", "users", "events.delta", code=2).err
    assert DeltaTable(bookshop.directory / "events.delta").version() == 0
