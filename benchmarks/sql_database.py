"""Time the extract from MariaDB on two nights, and an export to it.

python benchmarks/sql_database.py URL

URL names a scratch database, whose tables `events` and `bench` are replaced. The password is taken
from RECSYS_SOURCE_PASSWORD and RECSYS_EXPORT_PASSWORD.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from timing import RECSYS, measure

from recsys_tasks.common.sqlalchemy_connections import connect_sqlalchemy

# One event a minute, by 25,000 users. The indexes are those of a typical application's table.
CREATE_EVENTS = """create or replace table events (
    id int primary key, user_id int, item_id int, created_at datetime, index (created_at))"""
INSERT_EVENTS = """insert into events select seq, crc32(seq) mod 25000,
    floor(pow(rand(1), 2) * 5000), timestamp '2023-01-01 00:00:00' + interval seq minute
    from seq_{first}_to_{last}"""
EXTRACT_PROGRAM = """
import pathlib, sys
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.extract import extract
extract(SourceSettings(source=sys.argv[1]), pathlib.Path(sys.argv[2]))
"""


def execute_statement(url, statement):
    with connect_sqlalchemy(url, "RECSYS_SOURCE", "write") as connection:
        connection.exec_driver_sql(statement)
        connection.commit()


def report_time(label, *command):
    seconds, gigabytes = measure(*command)
    print(f"  {label:44} {seconds:6.1f} s {gigabytes:5.2f} GB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url")
    url = parser.parse_args().url
    execute_statement(url, CREATE_EVENTS)
    execute_statement(url, "drop table if exists bench")
    with tempfile.TemporaryDirectory() as directory:
        extract_command = [sys.executable, "-c", EXTRACT_PROGRAM, url, Path(directory, "a", "lake")]
        execute_statement(url, INSERT_EVENTS.format(first=1, last=1_000_000))
        report_time("extract 1,000,000 events", *extract_command)
        execute_statement(url, INSERT_EVENTS.format(first=1_000_001, last=1_010_000))
        report_time("extract, next night with 1% more", *extract_command)
        workspace = ["--workspace", Path(directory, "b")]
        measure(RECSYS, "run", url, "--direct", "--models", "popular", "--top-n", "20", *workspace)
        for label in "export 500,000 rows to a new table", "export them again":
            report_time(
                label, RECSYS, "export", "recommendations", url, "--into", "bench", *workspace
            )


if __name__ == "__main__":
    main()
