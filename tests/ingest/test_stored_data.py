"""What the lake stores of rejected rows, of erased users and of a source's URL."""

import os
import random

import polars as pl
import pytest

from recsys_tasks.common.urls import VARIABLE_PREFIX, mask_url, unmask_url
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.erasure import ErasedUsers


def test_a_rejected_row_keeps_only_its_role_columns(intake):
    lines = ["Exported by secret@example.org", "", "user_id,session_id,item_id,timestamp,card"]
    lines += [f"u{n},secret{n // 2},{n},2026-01-01 10:00:00,secret" for n in range(40)]
    lines[10] = "u1,secret,5,pending,secret"
    lines[12] = "u1,secret,secret,5,2026-01-01 10:00:00,secret"
    lines[14] = "secret,5"
    lines[16] = 'u1,secret,5,"2026-01-01\nsecret",secret'
    intake.write("events.csv", "\n".join(lines) + "\n")
    intake.run(max_rejected=1)
    assert intake.lake.read_rejected_rows()["line", "text"].rows() == [
        (1, None),
        (11, "u1,5,pending"),
        (13, None),
        (15, None),
        (17, None),
    ]
    for path in intake.lake.directory.glob("*/*.parquet"):
        assert "secret" not in repr(pl.read_parquet(path).rows())


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("brand", "a@b.org", None),
        ("brand", "ana@b.org", "ana@b.org"),
        ("brand", "Paris", None),
        ("city", "Paris", "Paris"),
        ("city", "a@b.org", None),
        ("household", "x|a@b.org|a@b.org|y", "x|y"),
        ("household", "Paris, x; Paris", "x"),
        ("household", "Paris|Paris", None),
        ("description", "Ask a@b.org. Or a@b.org.uk", "Ask . Or a@b.org.uk"),
        ("description", "Made in Paris", "Made in Paris"),
        ("price", "7", "7"),
        ("sizes", "7|8", "7|8"),
        ("followers", 7, 7),
        ("users", 7, 7),
        ("seller_rating", 7, 7),
        ("seller_id", 7, 7),
        ("max_per_customer", 7, 7),
        ("customer_id", 7, None),
        ("buyers", "7|8", "8"),
        ("owner", '{"id": "Paris", "by": ["a@b.org"]}', '{"id": "", "by": [""]}'),
        ("path", "x/a@b.org/a@b.org y", "x// y"),
        ("referred_by", "7", None),
        ("friend_ids", "17|7|77", "17|77"),
        ("reference", 123456789012, None),
    ],
)
def test_an_erased_id_leaves_every_attribute_where_it_can_be_one(column, cell, expected):
    erased = ErasedUsers.create_empty().with_ids(["a@b.org", "Paris", "7", "123456789012"])
    rows = pl.DataFrame({"item_id": [1], column: [cell]})
    assert erased.remove_from(rows, "items").rows() == [(1, expected)]


def test_lists_lose_exactly_their_erased_elements():
    generator = random.Random(0)
    ids = ["a", "ab", "a.b", "a+", "(b)", "a@b.c", "aa@b.c", "é $1"]
    for _ in range(10):
        erased_ids = generator.sample(ids, 3)
        lists = [generator.choices(ids, k=generator.randint(1, 5)) for _ in range(30)]
        rows = pl.DataFrame({"item_id": range(30), "cast": map("|".join, lists)})
        remaining = ErasedUsers.create_empty().with_ids(erased_ids).remove_from(rows, "items")
        expected = ["|".join(n for n in names if n not in erased_ids) or None for names in lists]
        assert remaining["cast"].to_list() == expected


@pytest.mark.parametrize(
    ("url", "visible"),
    [
        ("https://host/a.csv?auth=s3cret&page=1", "https://host/a.csv?"),
        ("HTTP://host/a.csv?s3cret", "HTTP://host/a.csv?"),
        ("https://host/a.csv#s3cret", "https://host/a.csv?"),
        ("s3://bucket/a.csv?versionId=s3cret", "s3://bucket/a.csv?"),
        ("postgresql://host/shop?options=s3cret&sslkey=/k", "postgresql://host/shop?sslkey=/k&"),
    ],
)
def test_settings_hold_no_query_value(url, visible, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    source = SourceSettings(source=url).source
    assert source.partition("[hidden-")[0] == visible and "s3cret" not in source
    assert (mask_url(source), unmask_url(source)) == (source, url)
    assert mask_url(url + "2") != source
    assert all(name.startswith(VARIABLE_PREFIX) for name in os.environ)
    os.environ.clear()
    with pytest.raises(InputError, match="whole URL again"):
        unmask_url(source)


@pytest.mark.parametrize("url", ["postgresql://h/db?sslkey=/k&sslmode=require", "s3://b/day-?.csv"])
def test_a_url_without_a_private_part_is_unchanged(url):
    assert SourceSettings(source=url).source == url
