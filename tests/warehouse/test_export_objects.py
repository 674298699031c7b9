"""Exports to an S3 server on loopback."""

import polars as pl
from builders import BOOKSHOP
from ingest.test_remote import bucket  # noqa: F401

CONFIG = """
source = "s3://shop/data/"
models = ["popular"]
[[exports]]
query = "select user_id, item_id from recommendations"
to = "s3://shop/data/more_ratings.parquet"
"""


def test_an_export_among_the_sources_objects(recsys, bucket):  # noqa: F811
    def users():
        return set(pl.read_parquet(bucket.cat_file("shop/data/more_ratings.parquet"))["user_id"])

    bucket.pipe("shop/data/ratings.csv", ratings := (BOOKSHOP / "ratings.csv").read_bytes())
    recsys.write("recsys.toml", CONFIG)
    recsys("run", "--direct")
    assert users() == set(range(1, 241))
    trial = recsys("run", "--direct", "--workspace", "trial")
    assert "Not exported" in trial.err and "(files: 1 read)" in trial.out
    recsys("erase", 7)
    assert users() == set(range(1, 241)) - {7}

    refusal = recsys("export", "users", "s3://shop/data/ratings.csv", code=2).err
    assert "file of the source" in refusal and bucket.cat_file("shop/data/ratings.csv") == ratings
    assert "does not exist" in recsys("export", "users", "s3://absent/users.csv", code=2).err
