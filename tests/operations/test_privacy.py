"""Personal data reaches no reason, no small segment and no stored error. Credentials stay out."""

import hashlib
import os
import shutil

import polars as pl
import pytest
from builders import BOOKSHOP
from ingest.loopback_server import Response, serve_responses
from shop import HEADER, ROWS, holding, stock

from recsys_pipelines import jobs
from recsys_tasks.common.urls import VARIABLE_PREFIX

NUMBER = pl.col("user_id")
PEOPLE = pl.DataFrame({"user_id": range(1, 251)}).with_columns(
    country=pl.when(NUMBER <= 49).then(pl.lit("Malta")).otherwise(pl.lit("Spain")),
    Religion=pl.when(NUMBER % 2 == 0).then(pl.lit("Quaker")).otherwise(pl.lit("Jain")),
    birth_date=pl.date(1950 + NUMBER % 2, 1, 1),
    Konfession=pl.when(NUMBER % 2 == 0).then(pl.lit("katholisch")).otherwise(pl.lit("keine")),
    country_of_birth=pl.lit("Peru"),
    postcode=pl.format("AB{}", NUMBER % 2),
    reach=pl.format("team{}@example.org", NUMBER % 2),
    passwordHash=pl.format("sesame{}", NUMBER),
    api_token=pl.format("sesame-{}", NUMBER),
    misc=pl.format("$2b$12$sesame{}aaaaaaaaaaaaaaaaaaaa", NUMBER),
)
SEGMENTS = (
    "select distinct segment[10:] from popular_items where segment like 'users of%' order by 1"
)


def test_only_large_segments_of_ordinary_attributes_are_published(recsys):
    stock(recsys)
    recsys.write("data/users.csv", PEOPLE.write_csv() + ",Spain,sesame\n")
    summary = recsys("run", "--direct").out
    assert "names them: religion, birth_date, konfession, country_of_birth, postcode" in summary
    assert recsys.sql(SEGMENTS) == [("country: Spain",)]
    reasons = recsys.sql("select distinct reason from recommendations where user_id > 240")
    assert ("Popular with people like you",) in reasons and "Spain" not in repr(reasons)
    assert not holding(recsys.workspace, "sesame")

    stock(recsys, config='personal_features = ["Religion"]')
    recsys("run", "--direct")
    assert recsys.sql(SEGMENTS) == [("country: Spain",), ("religion: Jain",), ("religion: Quaker",)]
    assert not recsys.sql("from recommendations where reason similar to '.*(Jain|Quaker).*'")

    stock(recsys)
    recsys("run", "--direct")
    recsys("rollback")
    assert recsys.sql(SEGMENTS) == [("country: Spain",)]
    recsys("erase", *range(80, 241))
    assert recsys.sql(SEGMENTS) == []


def test_an_erasure_follows_earlier_exports_or_names_them(recsys):
    for name in "old", "new":
        stock(recsys, config=f'[[exports]]\nto = "{name}.csv"')
        recsys("run", "--direct")
    recsys("export", "user_lists", "campaign.csv")
    assert "campaign.csv may still hold erased users" in recsys("erase", 8).err
    for name in "old", "new":
        assert 8 not in pl.read_csv(recsys.directory / f"{name}.csv")["user_id"]

    shutil.rmtree(recsys.workspace / "runs")
    assert "stay as they are" in recsys("erase", 9, code=2).err
    recsys("run", "--direct")
    assert 9 not in pl.read_csv(recsys.directory / "old.csv")["user_id"]


def test_an_erased_id_is_in_no_config_keyword_or_attribute_and_outlives_the_lake(recsys):
    rows = [["quixote" if user == "1" else f"u{user}", *rest] for user, *rest in ROWS]
    stock(
        recsys,
        rows,
        'rules.suppress_users = ["quixote", "u2"]\nreasons.attribute = "Mehr von {value}!"',
    )
    seller = (
        pl.when(pl.col("item_id") < 4)
        .then(pl.lit("quixote"))
        .otherwise(pl.format("shop {}", pl.col("item_id") % 3))
    )
    recsys.write(
        "data/items.csv",
        pl.read_csv(BOOKSHOP / "items.csv").with_columns(seller=seller, author=seller).write_csv(),
    )
    tags = "".join(f"quixote,{item},rocinante\n" for item in (5, 6, 25) * 3)
    recsys.write("data/tags.csv", f"user_id,item_id,tag\n{tags}u3,7,quixote\nu3,7,funny\n")
    recsys("run", "--direct", "--models", "tfidf")
    assert recsys.sql("from items where list_contains(keywords, 'rocinante')")
    assert recsys.sql("from recommendations where reason = 'Mehr von quixote!'")

    recsys("erase", "quixote")
    for step in "erased", "read anew":
        for trace in "quixote", "rocinante", hashlib.sha256(b"quixote").hexdigest():
            assert not holding(recsys.workspace, trace), step
        assert recsys.sql("select user_id from users where suppressed") == [("u2",)]
        shutil.rmtree(recsys.workspace / "lake")
        assert "quixote" not in recsys("run", "--direct", "--models", "tfidf").err

    for path in recsys.workspace.glob("erased.json*"):
        path.unlink()
    assert "erased users would come back" in recsys("run", "--direct", code=2).err


def test_an_error_quotes_data_on_the_terminal_only(recsys, monkeypatch):
    recsys.write("log.csv", "quixote,10\nsancho,20\n")
    assert "quixote" in recsys("run", "log.csv", "--direct", code=2).err

    def failing(*_):
        raise KeyError("quixote")

    stock(recsys)
    monkeypatch.setattr(jobs, "build_dataset", failing)
    with pytest.raises(KeyError):
        recsys("run", "--direct")
    listed = recsys("runs").out
    assert "has no user column" in listed and "KeyError in runner.py" in listed
    assert not holding(recsys.workspace, "quixote")


def test_a_file_does_not_turn_bad_when_its_good_rows_are_erased(recsys):
    stock(recsys)
    rows = [f"900,{item},4,2026-06-30 10:00:00" for item in range(1, 5)]
    recsys.write("data/ratings2.csv", "\n".join([",".join(HEADER), *rows, "3,,4,2026-06-30\n"]))
    recsys("run", "--direct")
    recsys("erase", 900)
    for more in [], ["--full-refresh"]:
        assert "no item id (1)" in recsys("run", "--direct", *more).out


def test_a_query_value_of_the_source_url_is_never_stored(recsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(os, "environ", dict(os.environ))
    paths = []

    def respond(request):
        paths.append(request.path)
        return Response((BOOKSHOP / "ratings.csv").read_bytes())

    def run(*arguments, code=0):
        for name in [name for name in os.environ if name.startswith(VARIABLE_PREFIX)]:
            del os.environ[name]  # As in a new process.
        result = recsys("run", "--direct", "--models", "popular", *arguments, code=code)
        assert "sesame" not in result.out + result.err
        return result.err

    with serve_responses(respond) as address:
        run(f"{address}/ratings.csv?auth=sesame1")
        assert "whole URL again" in run(code=2)
        recsys.write("recsys.toml", f'source = "{address}/ratings.csv?auth=sesame2"')
        assert "--force" in run(code=2)
        run("--force")
    assert paths == ["/ratings.csv?auth=sesame1", "/ratings.csv?auth=sesame2"]
    assert not holding(recsys.workspace, "sesame")
    assert recsys.sql("select sum(events) from user_items") == [(len(ROWS),)]
