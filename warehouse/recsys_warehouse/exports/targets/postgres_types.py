"""Maps DuckDB's columns to PostgreSQL's, and widens a column that cannot hold its values."""

import re
from dataclasses import dataclass

import psycopg
from duckdb.sqltypes import DuckDBPyType

from recsys_tasks.common.sql import identifier
from recsys_warehouse.exports.file_formats import NESTED_TYPES, build_json_sql

# By DuckDB's type id, as PostgreSQL reports them. Any other scalar type is exported as text.
SCALAR_TYPES = {
    "boolean": "boolean",
    **dict.fromkeys(["tinyint", "smallint", "integer", "utinyint", "usmallint"], "integer"),
    **dict.fromkeys(["uinteger", "bigint"], "bigint"),
    **dict.fromkeys(["ubigint", "hugeint", "uhugeint", "bignum", "decimal"], "numeric"),
    "float": "real",
    "double": "double precision",
    "date": "date",
    "time": "time without time zone",
    "time with time zone": "time with time zone",
    "timestamp with time zone": "timestamp with time zone",
    **dict.fromkeys(
        ["timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"], "timestamp without time zone"
    ),
    "interval": "interval",
    "uuid": "uuid",
    "blob": "bytea",
}
# Any other type, such as an enum or numeric(5, 2), is a choice that an export does not change.
WIDENABLE_TYPES = {*SCALAR_TYPES.values(), "smallint", "character varying", "jsonb"}


@dataclass(frozen=True)
class ColumnType:
    """The type of an existing column."""

    name: str
    """With its length or precision, such as `character varying(10)`."""
    base_name: str
    """Without those. A cast to `name` would truncate, where an assignment raises."""

    def build_cast_sql(self, column: str) -> str:
        return f"{identifier(column)}::text::{self.base_name}"

    @property
    def is_widenable(self) -> bool:
        element_name = self.name.removesuffix("[]")
        return re.sub(r"(?<=varying)\(\d+\)", "", element_name) in WIDENABLE_TYPES


def convert_column(expression: str, column_type: DuckDBPyType) -> tuple[str, str]:
    """Returns PostgreSQL's type for a column, and DuckDB's SQL for the text that COPY reads."""
    if column_type.id in ("list", "array"):
        element_type = dict(column_type.children)["child"]
        assert isinstance(element_type, DuckDBPyType)
        element_name, element = convert_column("element", element_type)
        if element_type.id not in NESTED_TYPES:
            escaped = rf"""regexp_replace({element}, '["\\]', '\\\0', 'g')"""
            quoted = f"""[coalesce('"' || {escaped} || '"', 'NULL') for element in {expression}]"""
            name = "bigint" if element_name == "integer" else element_name
            return f"{name}[]", f"'{{' || array_to_string({quoted}, ',') || '}}'"
    # PostgreSQL's text and jsonb cannot hold NUL.
    if column_type.id in NESTED_TYPES or str(column_type) == "JSON":
        return (
            "jsonb",
            rf"regexp_replace({build_json_sql(expression)}, '(\\\\)|\\u0000', '\1', 'g')",
        )
    if column_type.id == "blob":
        return "bytea", rf"'\x' || hex({expression})"
    if column_type.id in SCALAR_TYPES:
        return SCALAR_TYPES[column_type.id], f"{expression}::varchar"
    return "text", f"replace({expression}::varchar, chr(0), '')"


def can_hold_values(
    connection: psycopg.Connection, table: str, column: str, exported: str, existing: ColumnType
) -> bool:
    """Returns whether each value of a column of type `exported` survives the type `existing`."""
    name = identifier(column)
    round_trip = f"{name}::text::{existing.name}::text::{exported}"
    query = f"select from {table} where {round_trip} is distinct from {name} limit 1"
    try:
        with connection.transaction():
            return not connection.execute(query).rowcount
    except psycopg.DataError:
        return False
