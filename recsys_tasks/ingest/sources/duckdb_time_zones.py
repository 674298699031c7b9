"""Marks timestamp columns as UTC in DuckDB, which reads Parquet's INT96 without a time zone."""

from typing import TYPE_CHECKING, Any

from recsys_tasks.common.sql import identifier

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def cast_columns_to_utc(database: DuckDBPyConnection, table: str, column_paths: set[str]) -> str:
    """Return a subquery of the SQL expression `table`, with `column_paths` cast to TIMESTAMPTZ.

    A struct's field has a dotted path. The time zone of `database` must be UTC.
    """

    def format_type(column_path: str, dtype: Any) -> str:
        if dtype.id != "struct":
            return "timestamptz" if column_path in column_paths else str(dtype)
        fields = (
            f"{identifier(name)} {format_type(f'{column_path}.{name}', field_type)}"
            for name, field_type in dtype.children
        )
        return f"struct({', '.join(fields)})"

    relation = database.sql(f"from {table}")
    columns = (
        f"{identifier(name)}::{format_type(name, dtype)} as {identifier(name)}"
        for name, dtype in zip(relation.columns, relation.types, strict=True)
    )
    return f"(select {', '.join(columns)} from {table})"
