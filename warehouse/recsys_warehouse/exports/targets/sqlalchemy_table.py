"""Exports rows to a table of any database that has an SQLAlchemy dialect."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import sqlalchemy as sa
from pydantic import ValidationError

from recsys_tasks.common.sql import EXPORT_MARK, identifier, shorten_names
from recsys_tasks.common.sqlalchemy_connections import connect_sqlalchemy
from recsys_tasks.common.urls import unmask_url
from recsys_tasks.errors import InputError, TransientError
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports import export_log
from recsys_warehouse.exports.ownership import OwnerNote, TargetState
from recsys_warehouse.exports.rows import ExportRows
from recsys_warehouse.exports.targets.sqlalchemy_types import can_hold_type, convert_column
from recsys_warehouse.exports.targets.sqlalchemy_writers import WRITER_CLASSES, Batches, TableWriter
from recsys_warehouse.exports.targets.table_ownership import check_existing_table

log = logging.getLogger(__name__)
# InnoDB's keys have at most 3,072 bytes, and a character has up to 4.
MAX_KEY_CHARACTERS = 750


@dataclass(frozen=True)
class ExportColumn:
    name: str
    """Its name in the target."""
    type: sa.types.TypeEngine
    expression: str
    """DuckDB's SQL for its values."""
    is_key: bool


class SqlalchemyTarget:
    """A table, whose comment holds the owner note.

    It is never dropped, so its grants, indexes, views and added columns stay.
    """

    def __init__(self, workspace: Workspace, rows: ExportRows, connection: sa.Connection) -> None:
        self._workspace = workspace
        self._rows = rows
        self._connection = connection
        schema, _, name = rows.export.database_name.rpartition(".")
        writer_class = WRITER_CLASSES.get(connection.dialect.name, TableWriter)
        self._writer = writer_class(connection, schema or None, name)
        self._names = shorten_names(rows.columns)
        # By lower-case name, as most dialects ignore the case of a column name.
        self._existing_columns: dict[str, Any] = {}
        self._existing_key: list[str] = []
        self._comment = ""
        self._is_export = False

    @classmethod
    @contextmanager
    def connect(cls, workspace: Workspace, rows: ExportRows) -> Iterator[Self]:
        url = unmask_url(str(rows.export.to))
        action = f"export {rows.export.subject} to"
        try:
            with connect_sqlalchemy(url, "RECSYS_EXPORT", action) as connection:
                target = cls(workspace, rows, connection)
                target._writer.prepare_session()
                yield target
        except TransientError as error:  # The other exports must still run.
            raise InputError(error.marked) from None

    def read_state(self) -> TargetState:
        inspector = sa.inspect(self._connection)
        table = (self._writer.name, self._writer.schema)
        if not inspector.has_table(*table):
            self._writer.drop_staging_table()  # An erasure stops here if there is no table.
            return TargetState(exists=False)
        columns = inspector.get_columns(*table)
        self._existing_columns = {column["name"].lower(): column for column in columns}
        self._existing_key = inspector.get_pk_constraint(*table)["constrained_columns"]
        supports_comments = self._connection.dialect.supports_comments
        if supports_comments:
            self._comment = inspector.get_table_comment(*table)["text"] or ""
        _, mark, note = self._comment.partition(EXPORT_MARK)
        has_export_mark = bool(mark)
        if not supports_comments:  # The export log is then the only record.
            has_export_mark = export_log.has_written(self._workspace, self._rows.export)
        self._is_export = check_existing_table(
            self._workspace,
            self._rows.export,
            has_export_mark,
            self._existing_columns.keys(),
            {name.lower() for name in self._names.values()},
        )
        is_unmarked_export = bool(mark) or not supports_comments
        return TargetState(True, note.strip(), is_unmarked_export=is_unmarked_export)

    def replace_rows(self, owner_note: str) -> None:
        key = self._rows.get_key()
        user_comment, mark, previous_note = self._comment.partition(EXPORT_MARK)
        comment = f"{user_comment.strip()} {EXPORT_MARK} {owner_note}".strip()
        if not self._existing_columns:
            self._create_table(key, comment)
            return
        self._writer.drop_staging_table()
        self._writer.check_replaceable()
        self._check_existing_key()
        columns = self._adjust_columns()
        self._writer.replace_rows(_define_columns(columns), self._read_batches(columns))
        is_comment_current = mark and _is_same_owner(previous_note.strip(), owner_note)
        if self._connection.dialect.supports_comments and not is_comment_current:
            try:
                self._writer.set_comment(comment)
            except sa.exc.DBAPIError:  # The rows are committed, so the export has succeeded.
                log.warning(
                    "Cannot store the owner in the comment of %s. That needs the ALTER privilege.",
                    self._writer.name,
                )

    def _check_existing_key(self) -> None:
        """Raise InputError if the rows would violate the table's primary key."""
        names = {short_name.lower(): name for name, short_name in self._names.items()}
        key = tuple(names.get(name.lower(), "") for name in self._existing_key)
        if key and all(key) and not self._rows.is_key(key):
            raise InputError(
                f"The primary key of {self._writer.name} is {', '.join(key)}, which is repeated "
                f"or null in {self._rows.export.subject}. If other columns now identify a row, "
                "drop the table and export again."
            )

    def _create_table(self, key: tuple[str, ...], comment: str) -> None:
        columns = self._convert_columns([self._names[name] for name in key])
        if any(self._is_too_long(column) for column in columns if column.is_key):
            key = ()
            columns = self._convert_columns([])
        definitions = _define_columns(columns)
        if key:
            definitions.append(
                sa.PrimaryKeyConstraint(*(f"c{self._rows.columns.index(name)}" for name in key))
            )
        try:
            self._writer.create_table(definitions, comment, self._read_batches(columns))
        except Exception:
            with suppress(sa.exc.SQLAlchemyError):
                self._connection.rollback()
                self._writer.drop_staging_table()
            raise

    def _convert_columns(self, key: list[str]) -> list[ExportColumn]:
        """Return the exported columns, for a table whose primary key is `key`."""
        columns = []
        for name, column_type in self._rows.column_types.items():
            is_key = self._names[name].lower() in map(str.lower, key)
            key_length = MAX_KEY_CHARACTERS // len(key) if is_key else None
            target_type, expression = convert_column(
                identifier(name), column_type, self._connection.dialect, key_length
            )
            columns.append(ExportColumn(self._names[name], target_type, expression, is_key))
        return columns

    def _adjust_columns(self) -> list[ExportColumn]:
        """Add and convert the existing table's columns, and return the columns to insert.

        DDL may commit implicitly, so all checks come first and it keeps the old rows readable.
        """
        columns = []
        added_columns = []
        converted_columns = []
        for column in self._convert_columns(self._existing_key):
            if not (existing := self._existing_columns.get(column.name.lower())):
                added_columns.append(column)
                columns.append(column)
                continue
            column = replace(column, name=existing["name"])
            if not can_hold_type(existing["type"], column.type):
                self._check_convertible(column, existing["type"])
                converted_columns.append(column)
            elif isinstance(existing["type"], sa.String):
                expression = f"({column.expression})::varchar"
                column = replace(column, type=existing["type"], expression=expression)
            if self._is_too_long(column):
                raise InputError(
                    f"A value is too long for {self._writer.name}.{column.name}, which is "
                    f"{column.type}. Widen that column, or drop the table and export again."
                )
            columns.append(column)
        if added_columns or converted_columns:
            operations = self._writer.get_operations()
            with operations.batch_alter_table(self._writer.name, self._writer.schema) as table:
                for column in added_columns:
                    table.add_column(sa.Column(column.name, column.type))
                for column in converted_columns:
                    is_nullable = self._existing_columns[column.name.lower()]["nullable"]
                    table.alter_column(
                        column.name, type_=column.type, existing_nullable=is_nullable
                    )
        return columns

    def _check_convertible(self, column: ExportColumn, existing_type: sa.types.TypeEngine) -> None:
        if not self._is_export:
            raise InputError(
                f"{self._writer.name}.{column.name} is {existing_type}, but the export has "
                f"{column.type}. No export has written that table, so it is left alone."
            )

    def _is_too_long(self, column: ExportColumn) -> bool:
        """Return whether a value exceeds the column's length. MySQL would cut trailing spaces."""
        if not (isinstance(column.type, sa.String) and column.type.length):
            return False
        condition = f"length({column.expression}) > {column.type.length}"
        query = f"select 1 from {self._rows.table} where {condition} limit 1"
        return bool(self._rows.db.execute(query).fetchall())

    def _read_batches(self, columns: list[ExportColumn]) -> Batches:
        """Yield the rows as parameters for the columns of `_define_columns`."""
        cells = ", ".join(f"{column.expression} as c{i}" for i, column in enumerate(columns))
        batch_size = max(self._writer.max_batch_values // len(columns), 1)
        relation = self._rows.db.sql(f"select {cells} from {self._rows.table}")
        for batch in relation.to_arrow_reader(batch_size):
            yield batch.to_pylist()


def _define_columns(columns: list[ExportColumn]) -> list[Any]:
    """Return SQLAlchemy's columns. Their keys name the bind parameters, which need plain names."""
    return [
        sa.Column(column.name, column.type, key=f"c{index}", autoincrement=False)
        for index, column in enumerate(columns)
    ]


def _is_same_owner(previous_note: str, owner_note: str) -> bool:
    """Return whether two owner notes differ at most in the host.

    A container has a new host name on each run, and ALTER TABLE makes readers wait.
    """
    try:
        previous_owner, owner = map(OwnerNote.model_validate_json, (previous_note, owner_note))
    except ValidationError:
        return previous_note == owner_note
    return (previous_owner.id, previous_owner.workspace) == (owner.id, owner.workspace)
