"""The bookshop as a source that tests can cut, grow and spoil."""

import csv
import shutil
from pathlib import Path

import duckdb
import polars as pl
from builders import BOOKSHOP

with (BOOKSHOP / "ratings.csv").open() as file:
    HEADER, *ROWS = csv.reader(file)
TABLES = {
    "recommendations": "* exclude (run_id)",
    **dict.fromkeys(["model_recommendations", "similar_items", "popular_items"], "*"),
    **dict.fromkeys(["items", "users", "user_items"], "*"),
}


def stock(recsys, rows=ROWS, config=""):
    """Write the source, and a config that names it."""
    recsys.write("data/ratings.csv", "".join(",".join(row) + "\n" for row in [HEADER, *rows]))
    shutil.copy(BOOKSHOP / "items.csv", recsys.directory / "data")
    recsys.write("recsys.toml", f'source = "data"\nmodels = ["als", "tfidf"]\n{config}')


def before(day):
    return [row for row in ROWS if row[3] < day]


def tables(workspace: Path):
    with duckdb.connect(workspace / "recsys.duckdb", read_only=True) as db:
        return {
            table: db.sql(f"select {columns} from {table} order by all").fetchall()
            for table, columns in TABLES.items()
        }


def served(recsys):
    """The number of the run whose lists are served."""
    ((run_id,),) = recsys.sql("select distinct run_id from recommendations")
    assert recsys.sql("select run_id from runs where served") == [(run_id,)]
    return int(run_id[:5])


def checks(recsys):
    """The last run's."""
    query = "select name, status from checks where run_id = (select max(run_id) from runs)"
    return dict(recsys.sql(query))


def holding(workspace, text):
    """The files that hold a text: as bytes, or within their compression."""

    def holds(path):
        if text.encode() in path.read_bytes():
            return True
        if path.suffix == ".parquet":
            return text in repr(pl.read_parquet(path).rows())
        if path.suffix == ".duckdb":
            with duckdb.connect(path, read_only=True) as db:
                names = db.sql("show tables").fetchall()
                return any(text in repr(db.sql(f"from {name}").fetchall()) for (name,) in names)

    paths = (path for path in workspace.rglob("*") if path.is_file() and holds(path))
    return {path.relative_to(workspace).as_posix() for path in paths}
