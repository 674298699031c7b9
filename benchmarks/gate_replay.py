"""Replays a real log through `recsys run`, a file a day, and counts refusals and warnings.

    python benchmarks/gate_replay.py online-retail/
    python benchmarks/gate_replay.py 'cosmetics/*.parquet' --time event_time
    python benchmarks/gate_replay.py globo/clicks.parquet --time clicked_at \\
        --catalogue globo/articles.parquet --published published_at

A directory must hold a file for each day. Parquet is split by the date of `--time`. With a
catalogue, each night gets the items published so far, and those of the last two days are eligible.
"""

import argparse
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl
from timing import RECSYS


def deliver_days(options: argparse.Namespace, data: Path) -> Iterator[str]:
    """Writes one day's files for each iteration, and yields the day."""
    if not options.time:
        for path in sorted(Path(options.log).iterdir()):
            shutil.copy(path, data)
            yield path.name
        return
    events = pl.read_parquet(options.log)
    days = events.with_columns(day=pl.col(options.time).dt.date()).sort("day")
    for (day,), rows in days.partition_by("day", as_dict=True, include_key=False).items():
        rows.write_parquet(data / f"events-{day}.parquet")
        if options.catalogue:
            published = pl.col(options.published).dt.date()
            items = pl.read_parquet(options.catalogue).filter(published <= day)
            items = items.with_columns(is_recent=published > day - timedelta(2))
            items.write_parquet(data / "articles.parquet")
        yield str(day)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("log")
    for name in "--time", "--catalogue", "--published":
        parser.add_argument(name)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "data").mkdir()
        rules = 'rules.eligible = "is_recent"' if options.catalogue else ""
        (directory / "recsys.toml").write_text(f'source = "data"\nmodels = ["als"]\n{rules}')
        exit_codes: Counter[int] = Counter()
        for day in deliver_days(options, directory / "data"):
            result = subprocess.run(
                [RECSYS, "run", "--direct"], cwd=directory, capture_output=True, text=True
            )
            exit_codes[result.returncode] += 1
            if result.returncode:
                print(day, result.stderr[-600:], flush=True)
        with duckdb.connect(directory / "workspace" / "recsys.duckdb", read_only=True) as db:
            print("Nights by exit code:", dict(exit_codes))
            print("Events:", db.sql("select sum(events) from user_items").fetchall()[0][0])
            query = "select name, count(*), max(detail) from checks where status = 'warning'"
            for row in db.sql(f"{query} group by 1 order by 1").fetchall():
                print("Warnings:", *row)


if __name__ == "__main__":
    main()
