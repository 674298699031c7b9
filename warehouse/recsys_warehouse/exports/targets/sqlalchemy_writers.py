"""Writes tables through SQLAlchemy, with a subclass for each dialect that needs other SQL."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from alembic.ddl.impl import DefaultImpl
from alembic.migration import MigrationContext
from alembic.operations import Operations

from recsys_tasks.common.serialization import digest
from recsys_tasks.common.sql import STAGING_TABLE_PREFIX
from recsys_tasks.common.sqlalchemy_connections import MYSQL_DIALECTS
from recsys_tasks.errors import InputError

Batches = Iterable[list[dict[str, Any]]]
LOCK_TIMEOUT_SECONDS = 60


class TableWriter:
    """Writes one table. DML is transactional; DDL may commit implicitly."""

    max_batch_values = 100_000

    def __init__(self, connection: sa.Connection, schema: str | None, name: str) -> None:
        self.connection = connection
        self.schema = schema
        self.name = name
        self.staging_name = STAGING_TABLE_PREFIX + digest(name)[:8]

    def prepare_session(self) -> None:
        """Set the session's options, before any other call."""

    def check_replaceable(self) -> None:
        """Raise InputError if replacing the existing table's rows could lose data."""
        inspector = sa.inspect(self.connection)
        for (_, name), keys in inspector.get_multi_foreign_keys(self.schema).items():
            for key in keys:
                delete_rule = key.get("options", {}).get("ondelete", "")
                if key["referred_table"] == self.name:
                    self._check_delete_rule(name, delete_rule)

    def _check_delete_rule(self, referencing_table: str, delete_rule: str) -> None:
        if delete_rule.lower().startswith(("cascade", "set")):
            raise InputError(
                f"A foreign key of {referencing_table} references {self.name} with ON DELETE "
                f"{delete_rule.upper()}, and an export deletes every row. Drop that key, or name "
                "another table with `into`."
            )

    def drop_staging_table(self) -> None:
        """Drop what a killed export has left, which may hold users who have since been erased."""
        # `has_table` fails for an account that has privileges on the target only.
        if self.staging_name in sa.inspect(self.connection).get_table_names(self.schema):
            sa.Table(self.staging_name, sa.MetaData(), schema=self.schema).drop(self.connection)
            self.connection.commit()

    def create_table(self, columns: list[sa.Column], comment: str, batches: Batches) -> None:
        """Create and fill the table under another name, so that it appears with all its rows."""
        self._fill_staging_table(columns, comment, batches)
        self.get_operations().rename_table(self.staging_name, self.name, schema=self.schema)
        self.connection.commit()

    def replace_rows(self, columns: list[sa.Column], batches: Batches) -> None:
        """Replace all rows of the existing table in one transaction."""
        table = sa.Table(self.name, sa.MetaData(), *columns, schema=self.schema)
        self.connection.execute(table.delete())
        for batch in batches:
            self._insert_batch(table, batch)
        self.connection.commit()

    def set_comment(self, comment: str) -> None:
        self.get_operations().create_table_comment(self.name, comment, schema=self.schema)
        self.connection.commit()

    def get_operations(self) -> Operations:
        """Return Alembic's DDL operations, in standard SQL for a dialect that it does not know."""
        dialect = self.connection.dialect
        try:
            DefaultImpl.get_by_dialect(dialect)
        except KeyError:  # Defining the subclass registers it.
            type("StandardImpl", (DefaultImpl,), {"__dialect__": dialect.name})
        return Operations(MigrationContext.configure(self.connection))

    def _fill_staging_table(
        self, columns: list[sa.Column], comment: str | None, batches: Batches
    ) -> sa.Table:
        table = sa.Table(
            self.staging_name,
            sa.MetaData(),
            *columns,
            schema=self.schema,
            comment=comment,
            mysql_engine="InnoDB",
            mariadb_engine="InnoDB",
        )
        table.create(self.connection)
        for batch in batches:
            self._insert_batch(table, batch)
        return table

    def _insert_batch(self, table: sa.Table, batch: list[dict[str, Any]]) -> None:
        self.connection.execute(table.insert(), batch)


class MysqlTableWriter(TableWriter):
    def prepare_session(self) -> None:
        # Without strict mode the server truncates a value that does not fit.
        self.connection.exec_driver_sql(
            f"""set lock_wait_timeout = {LOCK_TIMEOUT_SECONDS}, sql_mode = concat_ws(',',
                nullif(@@sql_mode, ''), 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION')"""
        )
        # Two workspaces would share the staging table. The lock ends with the session.
        database = self.schema or self.connection.dialect.default_schema_name or ""
        lock_name = f"{self.staging_name}_{digest(database)}"
        lock_query = sa.select(sa.func.get_lock(lock_name, LOCK_TIMEOUT_SECONDS))
        if not self.connection.scalar(lock_query):
            raise InputError(
                f"Another export has been writing {self.name} for {LOCK_TIMEOUT_SECONDS} seconds."
            )

    def check_replaceable(self) -> None:
        parameters = {"schema": self.schema, "name": self.name}
        engine_query = """
            select coalesce(engine, 'view'), transactions
            from information_schema.tables left join information_schema.engines using (engine)
            where table_schema = coalesce(:schema, database()) and table_name = :name"""
        for engine, has_transactions in self.connection.execute(sa.text(engine_query), parameters):
            if has_transactions != "YES":
                raise InputError(
                    f"{self.name} ({engine}) has no transactions, so a reader could see a partial "
                    "export. It must be an InnoDB table."
                )
        keys_query = """
            select table_name, delete_rule from information_schema.referential_constraints
            where unique_constraint_schema = coalesce(:schema, database())
                and referenced_table_name = :name"""
        for name, delete_rule in self.connection.execute(sa.text(keys_query), parameters):
            self._check_delete_rule(name, delete_rule)


class BigqueryTableWriter(TableWriter):
    """BigQuery's driver has no transactions, and runs a job for each statement."""

    max_batch_values = 9000  # A query has at most 10,000 parameters.

    def replace_rows(self, columns: list[sa.Column], batches: Batches) -> None:
        staging_table = self._fill_staging_table(columns, None, batches)
        preparer = self.connection.dialect.identifier_preparer
        target = preparer.format_table(sa.Table(self.name, sa.MetaData(), schema=self.schema))
        names = ", ".join(preparer.quote(column.name) for column in columns)
        self.connection.exec_driver_sql(
            f"""merge {target} using {preparer.format_table(staging_table)} on false
            when not matched by source then delete
            when not matched then insert ({names}) values ({names})"""
        )
        self.drop_staging_table()

    def _insert_batch(self, table: sa.Table, batch: list[dict[str, Any]]) -> None:
        self.connection.execute(table.insert().values(batch))


WRITER_CLASSES: dict[str, type[TableWriter]] = {
    **dict.fromkeys(MYSQL_DIALECTS, MysqlTableWriter),
    "bigquery": BigqueryTableWriter,
}
