"""Exports rows to a PostgreSQL table in one transaction, without blocking its readers."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import psycopg
from psycopg.errors import ExclusionViolation, NotNullViolation, UniqueViolation

from recsys_tasks.common.postgres import connect_postgres, describe_postgres_error
from recsys_tasks.common.sql import EXPORT_MARK, identifier, literal, shorten_names
from recsys_tasks.common.urls import strip_mask, unmask_url
from recsys_tasks.errors import InputError
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports.locking import create_temporary_path
from recsys_warehouse.exports.ownership import TargetState
from recsys_warehouse.exports.rows import ExportRows
from recsys_warehouse.exports.targets import postgres_types
from recsys_warehouse.exports.targets.postgres_keys import TableKeys
from recsys_warehouse.exports.targets.postgres_merge import merge_by_key, merge_whole_rows
from recsys_warehouse.exports.targets.postgres_types import ColumnType
from recsys_warehouse.exports.targets.table_ownership import check_existing_table

STAGING = "pg_temp.recsys_staging"
# In the comment, after the owner note and before the exported columns as a JSON array.
COLUMNS_MARK = " Columns: "
# Times without a zone are in UTC, and floats are compared by their exact text.
SETTINGS = {"lock_timeout": "60s", "timezone": "UTC", "extra_float_digits": "3"}


class PostgresTarget:
    """A table, whose comment holds the owner note.

    It is never dropped, so its grants, indexes, views and added columns stay.
    """

    def __init__(
        self, workspace: Workspace, rows: ExportRows, connection: psycopg.Connection
    ) -> None:
        self._workspace = workspace
        self._rows = rows
        self._connection = connection
        self._table = ".".join(map(identifier, rows.export.database_name.split(".", 1)))
        self._names = shorten_names(rows.columns)
        self._types: dict[str, str] = {}
        self._cells: list[str] = []
        for name, column_type in rows.column_types.items():
            type_name, cell = postgres_types.convert_column(identifier(name), column_type)
            self._types[self._names[name]] = type_name
            self._cells.append(cell)
        self._previous_columns: list[str] = []
        self._existing_types: dict[str, ColumnType] = {}
        self._comment = ""
        self._can_alter = True
        self._is_export = False

    @classmethod
    @contextmanager
    def connect(cls, workspace: Workspace, rows: ExportRows) -> Iterator[Self]:
        url = str(rows.export.to)
        try:
            with connect_postgres(unmask_url(url)) as connection:
                for name, value in SETTINGS.items():
                    connection.execute(f"set local {name} = {literal(value)}")
                yield cls(workspace, rows, connection)
        except psycopg.Error as error:
            reason, hint = describe_postgres_error(error, strip_mask(url) != url)
            if isinstance(error, UniqueViolation | NotNullViolation):
                hint = " If other columns now identify a row, name them in `key`."
            raise InputError(
                f"Cannot export {rows.export.subject} to {url}: {reason}.{hint}"
            ) from None

    def read_state(self) -> TargetState:
        columns = self._connection.execute(
            """select attname, format_type(atttypid, atttypmod), format_type(atttypid, -1),
                coalesce(obj_description(attrelid, 'pg_class'), ''), pg_has_role(relowner, 'usage')
            from pg_attribute join pg_class t on t.oid = attrelid
            where attrelid = to_regclass(%s) and attnum > 0 and not attisdropped""",
            [self._table],
        ).fetchall()
        if not columns:
            return TargetState(exists=False)
        self._existing_types = {name: ColumnType(full, base) for name, full, base, *_ in columns}
        *_, self._comment, self._can_alter = columns[0]
        _, mark, note = self._comment.partition(EXPORT_MARK)
        note, _, columns_note = note.partition(COLUMNS_MARK)
        with suppress(ValueError):
            self._previous_columns, _ = json.JSONDecoder().raw_decode(columns_note)
        self._is_export = check_existing_table(
            self._workspace,
            self._rows.export,
            bool(mark),
            self._existing_types.keys(),
            self._types.keys(),
        )
        return TargetState(True, note.strip(), is_unmarked_export=bool(mark))

    def replace_rows(self, owner_note: str) -> None:
        if self._existing_types:
            self._create_filled_table(STAGING, "on commit drop")
            # This mode keeps out other writers, but neither readers nor checks of foreign keys.
            self._connection.execute(f"lock table {self._table} in share row exclusive mode")
        else:
            self._create_filled_table(self._table)
        keys = TableKeys.from_table(self._connection, self._table)
        changes_before, changes_after = self._plan_key_changes(keys)
        self._alter_table(self._table, changes_before)
        if self._existing_types:
            self._adjust_columns(keys)
            self._apply_difference(keys)
        self._alter_table(self._table, changes_after)
        user_comment = self._comment.partition(EXPORT_MARK)[0].strip()
        columns_note = COLUMNS_MARK + json.dumps(list(self._types), ensure_ascii=False)
        comment = f"{user_comment} {EXPORT_MARK} {owner_note}{columns_note}".strip()
        if self._can_alter and comment != self._comment:
            self._connection.execute(f"comment on table {self._table} is {literal(comment)}")

    def _create_filled_table(self, table: str, options: str = "") -> None:
        definition = ", ".join(f"{identifier(name)} {type_}" for name, type_ in self._types.items())
        self._connection.execute(f"create table {table} ({definition}) {options}")
        # DuckDB writes a file far faster than Python could pass the rows on one by one.
        with create_temporary_path(self._workspace) as path:
            self._rows.db.execute(
                f"""copy (select {", ".join(self._cells)} from {self._rows.table})
                to {literal(path)} (format csv, header false, force_quote *)"""
            )
            command = f"copy {table} from stdin (format csv)"
            with path.open("rb") as file, self._connection.cursor().copy(command) as copy:
                while block := file.read(2**20):
                    copy.write(block)

    def _plan_key_changes(self, keys: TableKeys) -> tuple[list[str], list[str]]:
        has_usable_key = keys.primary_key and set(keys.primary_key) <= self._types.keys()
        # One night's odd rows must not change an inferred key under a replica.
        if not self._can_alter or (has_usable_key and self._rows.is_key_inferred):
            return [], []
        return keys.plan_changes(tuple(self._names[name] for name in self._rows.get_key()))

    def _adjust_columns(self, keys: TableKeys) -> None:
        """Adds and widens the target's columns, and gives the staging table the same types."""
        staging_changes = []
        for name, exported in self._types.items():
            if not (existing := self._existing_types.get(name)):
                self._alter_table(self._table, [f"add column {identifier(name)} {exported}"])
            elif existing.name == exported:
                continue
            elif self._needs_widening(name, exported, existing):
                self._change_type(name, exported, keys)
            else:
                cast = existing.build_cast_sql(name)
                staging_changes.append(
                    f"alter {identifier(name)} type {existing.name} using {cast}"
                )
        if staging_changes:
            self._alter_table(STAGING, [", ".join(staging_changes)])

    def _needs_widening(self, name: str, exported: str, existing: ColumnType) -> bool:
        if not (self._is_export and self._can_alter and existing.is_widenable):
            return False
        return not postgres_types.can_hold_values(
            self._connection, STAGING, name, exported, existing
        )

    def _change_type(self, name: str, type_name: str, keys: TableKeys) -> None:
        column = identifier(name)
        change = f"alter {column} type {type_name} using {column}::text::{type_name}"
        try:
            with self._connection.transaction():
                self._alter_table(self._table, [change])
        except psycopg.DataError:  # The old values do not fit the new type.
            if keys.referenced_keys:
                raise
            self._connection.execute(f"delete from {self._table}")
            self._alter_table(self._table, [change])

    def _apply_difference(self, keys: TableKeys) -> None:
        """Changes only the rows that differ, as deleting a row fires `on delete cascade`."""
        connection = self._connection
        columns = list(self._types)
        identifying_columns = set(keys.primary_key).union(*keys.referenced_keys)
        added_columns = sorted(self._existing_types.keys() - columns - identifying_columns)
        if dropped_columns := [name for name in added_columns if name in self._previous_columns]:
            # A column that is no longer exported must not keep its last values.
            defaults = ", ".join(f"{identifier(name)} = default" for name in dropped_columns)
            connection.execute(f"update {self._table} set {defaults}")
        connection.execute(f"analyze {STAGING}")
        if key := self._choose_merge_key(keys):
            try:
                with connection.transaction():
                    merge_by_key(connection, self._table, STAGING, columns, key, added_columns)
            except UniqueViolation, ExclusionViolation:
                # An update checks other unique indexes row by row, so two rows cannot swap values.
                if keys.referenced_keys:
                    raise
            else:
                # A table without a unique index may have had two rows with one key.
                count_query = f"select count(*) from {self._table}"
                if connection.execute(count_query).fetchall() == [(self._rows.row_count,)]:
                    return
        merge_whole_rows(connection, self._table, STAGING, columns)

    def _choose_merge_key(self, keys: TableKeys) -> tuple[str, ...]:
        """Returns the columns by which old and new rows are matched, or none."""
        long_names = {short: long for long, short in self._names.items()}
        configured_key = tuple(self._names.get(name, name) for name in self._rows.export.key)
        for key in [*keys.referenced_keys, configured_key, keys.primary_key]:
            is_exported = key and set(key) <= long_names.keys()
            if is_exported and self._rows.is_key(tuple(long_names[name] for name in key)):
                return key
        return tuple(self._names[name] for name in self._rows.get_key())

    def _alter_table(self, table: str, clauses: list[str]) -> None:
        for clause in clauses:
            self._connection.execute(f"alter table {table} {clause}")
