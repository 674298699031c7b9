"""Starts a release from a copy of the last one, so that the history is not written every night."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from duckdb import DuckDBPyConnection

from recsys_tasks.common.sql import identifier


def record_reusable(database: Path, tables: set[str]) -> None:
    """Records the tables that a later release may reuse, and the file's size and modified time."""
    _record_path(database).write_text(
        json.dumps([_stamp(database), sorted(tables)]), encoding="utf-8"
    )


def start_from(base: Path | None, target: Path, wanted: set[str]) -> set[str]:
    """Copies `base` to `target` if it is unmodified and has some of the `wanted` tables.

    Returns those tables. If there are none, `target` does not exist afterwards.
    """
    with suppress(FileNotFoundError, ValueError):
        if base:
            _, tables = json.loads(_record_path(base).read_bytes())
            if reusable := wanted.intersection(tables):
                shutil.copyfile(base, target)
                if is_as_built(base):  # nobody has written to it, even during the copy
                    return reusable
    target.unlink(missing_ok=True)
    return set()


def is_as_built(database: Path) -> bool:
    """Returns whether the file has the size and modified time that were recorded."""
    with suppress(FileNotFoundError, ValueError):
        return bool(json.loads(_record_path(database).read_bytes())[0] == _stamp(database))
    return False


def drop_all_but(db: DuckDBPyConnection, kept: set[str]) -> None:
    """Drops every table and view of the current database that is not in `kept`."""
    relations = db.execute(
        """select table_schema, table_name, if(table_type = 'VIEW', 'view', 'table')
        from information_schema.tables where table_catalog = current_database()"""
    ).fetchall()
    names = {f"{schema}.{identifier(name)}": kind for schema, name, kind in relations}
    drops = [f"drop {kind} {name}" for name, kind in names.items() if name not in kept]
    # The checkpoint frees their blocks for the new tables.
    db.execute("; ".join(["begin", *drops, "commit", "checkpoint"]))


def _record_path(database: Path) -> Path:
    """Returns the path of the JSON file that `record_reusable` writes beside a database."""
    return database.with_suffix(".json")


def _stamp(database: Path) -> list[int]:
    """Returns a file's size and modification time, which show whether it has been written to."""
    status = database.stat()
    return [status.st_size, status.st_mtime_ns]
