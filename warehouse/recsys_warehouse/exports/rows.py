"""The rows of an export, from a table or a query, and the columns that identify each."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

from recsys_tasks import tables
from recsys_tasks.common.sql import identifier
from recsys_tasks.config.exports import Export
from recsys_tasks.errors import InputError
from recsys_warehouse import queries

RESULT = "exported_rows"
# Rows that are not a table of the register take the first of these keys that is unique in them.
USUAL_KEYS = [
    ("user_id", "row_rank", "rank"),
    ("user_id", "rank"),
    ("model", "user_id", "rank"),
    ("item_id", "rank"),
    ("model", "item_id", "rank"),
    ("list", "segment", "rank"),
    ("user_id", "item_id"),
    ("item_id", "related_item_id"),
    ("item_id", "similar_item_id"),
    ("user_id",),
    ("item_id",),
]


@dataclass(frozen=True)
class ExportRows:
    """`table` is the name under which `db` has the rows."""

    db: DuckDBPyConnection
    table: str
    export: Export

    @classmethod
    def from_export(cls, db: DuckDBPyConnection, export: Export) -> ExportRows:
        """Finds the table, or runs the query. It runs once, since it may draw at random."""
        if export.query:
            db.register("query_result", queries.query(db, export.query))
            db.execute(f"create or replace temp table {RESULT} as from query_result")
            return cls(db, RESULT, export)
        if export.table not in (known := queries.table_names(db)):
            raise InputError(
                f"There is no table {export.table!r} to export. Choose from: {', '.join(known)}."
            )
        return cls(db, export.table, export)

    @property
    def columns(self) -> list[str]:
        return self.db.table(self.table).columns

    @property
    def column_types(self) -> dict[str, DuckDBPyType]:
        return dict(zip(self.columns, self.db.table(self.table).types, strict=True))

    @property
    def row_count(self) -> int:
        return len(self.db.table(self.table))

    @property
    def is_key_inferred(self) -> bool:
        return not self.export.key and self.table not in tables.BY_NAME

    def get_key(self) -> tuple[str, ...]:
        """Returns the columns that identify a row, or none. A wrong `key` raises."""
        columns = self.columns
        configured = self.export.key
        subject = self.export.subject
        if missing := [name for name in configured if name not in columns]:
            raise InputError(
                f"key: {subject} has no column {missing[0]!r}. It has: {', '.join(columns)}."
            )
        if configured and not self.is_key(configured):
            raise InputError(
                f"key: in {subject}, {', '.join(configured)} is repeated or empty in some rows."
            )
        if not self.is_key_inferred:
            return configured or tables.BY_NAME[self.table].primary_key
        dated = [("as_of", *key) for key in USUAL_KEYS]
        keys = dated if self.table.startswith(f"{tables.NAMED_HISTORY}.") else USUAL_KEYS + dated
        # An item's id and rank may be unique by chance in a few users' lists.
        owners = {"user_id"}.intersection(columns)
        fitting = (key for key in keys if owners <= set(key) <= set(columns))
        return next(filter(self.is_key, fitting), ())

    def is_key(self, columns: tuple[str, ...]) -> bool:
        """Returns whether `columns` are unique in the rows, and never null."""
        names = list(map(identifier, columns))
        faults = " or ".join(["count(*) > 1", *(f"{name} is null" for name in names)])
        query = f"select 1 from {self.table} group by {', '.join(names)} having {faults} limit 1"
        return not self.db.execute(query).fetchall()
