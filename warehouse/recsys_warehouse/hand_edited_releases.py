"""Moves releases in which someone made tables to `kept/`, and erases users from them."""

import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import duckdb

from recsys_tasks import tables
from recsys_tasks.common import files
from recsys_tasks.common.files import DATABASE
from recsys_tasks.common.sql import identifier, literal
from recsys_tasks.errors import BusyError
from recsys_tasks.lake.erasure import ErasedUsers
from recsys_tasks.workspace.erasure import load_erased_users
from recsys_tasks.workspace.run import get_current_time
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.connection import in_memory
from recsys_warehouse.incremental import is_as_built

TABLES_WITH_USER_ID = """
    select schema_name, table_name
    from duckdb_columns() join duckdb_tables() using (database_name, schema_name, table_name)
    where database_name = 'scrubbed' and lower(column_name) = 'user_id'
"""

OBJECTS = """
    select table_schema, table_name from information_schema.tables where table_catalog = 'found'
    union select schema_name, function_name from duckdb_functions() where database_name = 'found'
"""

STORED_LISTS = r"(\d+-\d+T\d+|filtered)(-(?P<name>\w+))?"

log = logging.getLogger(__name__)


def erase(workspace: Workspace) -> None:
    """Removes the erased users from every table in `kept/` that has a `user_id`."""
    erased, busy = load_erased_users(workspace), []
    directories = files.list_matching(workspace.directory / "kept", files.RELEASE_NAME)
    for database in filter(Path.exists, (directory / DATABASE for directory in directories)):
        try:
            _scrub(database, erased)
        except duckdb.Error as error:
            busy.append(f"{database}: {error}")
    if busy:
        advice = "The users are erased but for these files. Close or delete them, and erase again."
        raise BusyError("\n".join([advice, *busy]))


def _scrub(database: Path, erased: ErasedUsers) -> None:
    """Rewrites one database without the erased users.

    It writes a new file, because deleted rows can still be read from an old one.
    """
    draft = database.with_suffix(".draft")
    for path in draft, wal_path(draft):
        path.unlink(missing_ok=True)
    with in_memory(database.with_name("spill")) as db:
        db.execute(
            f"attach {literal(database)} as found (read_only); attach ':memory:' as scrubbed"
        )
        db.execute("copy from database found to scrubbed; detach found")
        for names in db.execute(TABLES_WITH_USER_ID).fetchall():
            table = ".".join(map(identifier, ["scrubbed", *names]))
            ids = db.sql(f"select distinct user_id::varchar from {table}").pl().to_series()
            db.execute(
                f"delete from {table} where user_id::varchar in ?::varchar[]",
                [erased.find_erased_ids(ids)],
            )
        for name in tables.ITEMS.name, tables.USERS.name:
            with suppress(duckdb.CatalogException):
                rows = db.table(f"scrubbed.{name}").pl()
                if erased.find_mentioned_ids(rows):
                    db.register("remaining", erased.remove_from(rows, "attributes"))
                    db.execute(f"create or replace table scrubbed.{name} as from remaining")
        # The product made this table and these columns, and their text may name the users.
        db.execute("drop table if exists scrubbed.rejected_rows")
        for table, column in ("runs", "config"), ("runs", "error"), ("items", "keywords"):
            with suppress(duckdb.CatalogException, duckdb.BinderException):
                db.execute(f"update scrubbed.{table} set {column} = null")
        db.execute(f"attach {literal(draft)} as fresh (storage_version 'v1.4.0')")
        db.execute("copy from database scrubbed to fresh; detach fresh")
    files.replace(draft, database)
    wal_path(database).unlink(missing_ok=True)


def new_release_directory(parent: Path) -> Path:
    """Returns a unique folder path under `parent`, named by the time. It is not created."""
    return parent / f"{get_current_time():%Y%m%dT%H%M%S}-{uuid4().hex[:6]}"


def is_untouched(database: Path) -> bool:
    """Returns whether nothing has been written to a release. It does not see an idle writer."""
    return is_as_built(database) and not wal_path(database).exists()


def is_edited(database: Path) -> bool | None:
    """Returns whether someone added a table, view or macro to a release.

    Returns None if the file cannot be opened, as when someone has it open for writing.
    """
    if not database.exists():
        return False
    try:
        with in_memory(database.with_name("spill")) as db:
            db.execute(f"attach {literal(database)} as found (read_only)")
            objects = [] if is_untouched(database) else db.execute(OBJECTS).fetchall()
    except duckdb.Error:
        return None
    # The names of the lists vary. Each that a release has is the end of a stored table's name.
    stored = [
        re.fullmatch(STORED_LISTS, name) for schema, name in objects if schema == tables.STORED
    ]
    lists = {match["name"] for match in stored if match}
    return not all(_is_ours(schema, name, lists) for schema, name in objects)


def _is_ours(schema: str, name: str, lists: set[str]) -> bool:
    """Returns whether the product itself makes a table or view of this name."""
    if schema in (tables.NAMED, tables.NAMED_HISTORY):
        return name in lists
    if schema == tables.STORED and re.fullmatch(STORED_LISTS, name):
        return True
    return name in tables.BY_NAME and tables.BY_NAME[name].schema == schema


def move_to_kept(database: Path, workspace: Workspace) -> None:
    """Moves an edited release to `kept/` with a warning. One that is being served is copied."""
    directory = new_release_directory(workspace.directory / "kept")
    directory.mkdir(parents=True)
    if database.parent == workspace.directory:  # still being served
        shutil.copyfile(database, directory / DATABASE)
    else:
        database.rename(directory / DATABASE)
    if wal_path(database).exists():
        wal_path(database).rename(wal_path(directory / DATABASE))
    log.warning(
        "Someone wrote to the warehouse. That file, with their tables, is now in %s", directory
    )


def wal_path(database: Path) -> Path:
    """Returns the path of a database's write-ahead log."""
    return database.with_name(database.name + ".wal")
