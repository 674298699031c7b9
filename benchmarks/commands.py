"""Time the other commands, and runs on awkward forms of the same data, as whole processes.

python benchmarks/commands.py film-1m film-10m [--seed N]
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from generate import SHAPES, generate
from timing import RECSYS, measure, timed

PLAIN = "--direct", "--models", "als,tfidf"
HEAVY = 100_000


def text_ids(ratings, items):
    def named(column):
        return pl.format(f"{column}-{{}}", pl.col(column).hash()).alias(column)

    ratings = ratings.with_columns(named("userId"), named("movieId"))
    return [ratings], items.with_columns(named("movieId"))


def small_files(ratings, items):
    return ratings.iter_slices(ratings.height // 2000), items


def heavy_user(ratings, items):
    events = ratings.tail(HEAVY).with_columns(
        userId=pl.lit(0, pl.Int64), movieId=items["movieId"].sample(HEAVY, with_replacement=True)
    )
    return [ratings, events], items


def universal_item(ratings, items):
    return [ratings, ratings.unique("userId").with_columns(movieId=1, rating=5.0)], items


FORMS = {
    "text ids": text_ids,
    "2,000 small files": small_files,
    f"a user with {HEAVY:,} events": heavy_user,
    "an item that everybody has": universal_item,
}


def survey(directory):
    data, workspace = directory / "data", directory / "out"
    ratings, items = pl.read_csv(data / "ratings/first.csv"), pl.read_csv(data / "movies.csv")
    ratings.select("userId", "movieId").tail(100_000).write_csv(pairs := directory / "pairs.csv")
    last = pl.from_epoch(ratings["timestamp"]).dt.date().unique().sort().tail(3)

    def report(label, *arguments, workspace=workspace):
        seconds, _ = measure(RECSYS, *arguments, "--workspace", workspace)
        print(f"  {label:40} {seconds:6.1f} s", flush=True)

    report("check", "check", data)
    report("run", "run", data, *PLAIN)
    report("run, with nothing new", "run", *PLAIN)
    print(f"  {'one list in SQL':40} {lookup(workspace, ratings) * 1000:6.1f} ms")
    report("show user", "show", "user", 1)
    report("show item", "show", "item", items["title"][0])
    report("export", "export", "recommendations", directory / "lists.parquet")
    report("predict 100,000 pairs", "predict", pairs)
    report("evaluate", "evaluate", *PLAIN)
    report(
        "tune, 3 trials", "tune", "--models", "als", "--trials", 3, "--output", directory / "t.toml"
    )
    report("backfill 3 dates", "backfill", "--from", last[0], "--to", last[-1], *PLAIN)
    for label, form in FORMS.items():
        parts, catalogue = form(ratings, items)
        (source := directory / "form" / "data").joinpath("ratings").mkdir(parents=True)
        for number, part in enumerate(parts):
            part.write_csv(source / "ratings" / f"{number:04}.csv")
        catalogue.write_csv(source / "movies.csv")
        report(f"run on {label}", "run", source, *PLAIN, workspace=source.with_name("out"))
        shutil.rmtree(source.parent)


def lookup(workspace, ratings):
    """The median seconds for one user's list, on an open connection."""
    users = np.random.default_rng(0).choice(ratings["userId"], 200).tolist()
    with duckdb.connect(workspace / "recsys.duckdb", read_only=True) as db:

        def fetch(user):
            return db.execute("from recommendations where user_id = ?", [user]).fetchall()

        return statistics.median(timed(fetch, user)[1] for user in users)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for shape in options.shapes:
        print(shape)
        with tempfile.TemporaryDirectory() as scratch:
            generate(shape, Path(scratch) / "data", options.seed)
            survey(Path(scratch))
