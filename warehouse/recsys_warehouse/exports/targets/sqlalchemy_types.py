"""Maps DuckDB's column types to SQLAlchemy's, and compares them with an existing table's."""

from typing import Any

import sqlalchemy as sa
from duckdb.sqltypes import DuckDBPyType
from sqlalchemy.dialects import mssql, mysql

from recsys_tasks.common.sqlalchemy_connections import MYSQL_DIALECTS
from recsys_warehouse.exports.file_formats import NESTED_TYPES, build_json_sql

INTEGER_TYPES = {"tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger"}
# SQL Server's collation is also binary, but its comparisons ignore trailing spaces.
SQL_SERVER_COLLATION = "Latin1_General_100_BIN2"
DECIMAL_DIGITS = 29  # The most integer digits of BigQuery's NUMERIC.
REDSHIFT_MAX_TEXT_BYTES = 65535  # Its TEXT has only 256.
# The existing column types that hold the values of an exported type. Text holds any but bytes.
COMPATIBLE_TYPES: dict[Any, tuple[Any, ...]] = {
    sa.Boolean: (sa.Boolean, sa.Integer, sa.Numeric),
    sa.Integer: (sa.Integer, sa.Numeric, sa.Float),
    sa.Float: (sa.Float,),
    sa.Numeric: (sa.Float,),
    sa.Date: (sa.Date, sa.DateTime),
    sa.DateTime: (sa.DateTime,),
}


class JsonText(sa.types.UserDefinedType):
    """A JSON column whose values are bound as text. SQLAlchemy's JSON would encode them again."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "JSON"


def convert_column(
    expression: str, column_type: DuckDBPyType, dialect: sa.Dialect, key_length: int | None
) -> tuple[sa.types.TypeEngine, str]:
    """Return the type of a column in `dialect`, and DuckDB's SQL for its values.

    `key_length` is the maximum character count of a primary key column, and None for any other.
    """
    type_id = column_type.id
    if type_id in NESTED_TYPES or str(column_type) == "JSON":
        has_json = dialect.name in MYSQL_DIALECTS and not key_length
        json_type = JsonText() if has_json else _build_text_type(dialect, key_length)
        return json_type, build_json_sql(expression)
    if type_id == "boolean":
        return sa.Boolean(), expression
    if type_id in INTEGER_TYPES:
        return sa.BigInteger(), expression
    if type_id in ("ubigint", "hugeint"):
        return sa.Numeric(DECIMAL_DIGITS, 0), f"{expression}::decimal({DECIMAL_DIGITS}, 0)"
    if type_id == "decimal":
        parameters: dict[str, Any] = dict(column_type.children)
        precision = max(parameters["precision"], DECIMAL_DIGITS)
        return sa.Numeric(precision, parameters["scale"]), expression
    if type_id in ("float", "double"):  # MySQL and SQL Server have no NaN or infinity.
        return sa.Double(), f"if(isfinite({expression}), {expression}::double, null)"
    if type_id == "date":
        return sa.Date(), f"if(isfinite({expression}), {expression}, null)"
    if type_id.startswith("timestamp"):  # The DuckDB connection's time zone is UTC.
        timestamp_type = (
            sa.DateTime()
            .with_variant(mysql.DATETIME(fsp=6), *MYSQL_DIALECTS)
            .with_variant(mssql.DATETIME2(), "mssql")
            .with_variant(sa.TIMESTAMP(), "oracle")
        )
        return timestamp_type, f"if(isfinite({expression}), {expression}::timestamp, null)"
    if type_id == "blob":
        return sa.LargeBinary().with_variant(mysql.LONGBLOB(), *MYSQL_DIALECTS), expression
    return _build_text_type(dialect, key_length), f"{expression}::varchar"


def _build_text_type(dialect: Any, length: int | None) -> sa.types.TypeEngine:
    """Return a type for any Unicode text, in which case and trailing spaces are significant."""
    if dialect.name in MYSQL_DIALECTS:
        collation = "utf8mb4_nopad_bin" if dialect.is_mariadb else "utf8mb4_0900_bin"
        options = {"charset": "utf8mb4", "collation": collation}
        return mysql.VARCHAR(length, **options) if length else mysql.LONGTEXT(**options)
    if dialect.name == "mssql":
        return sa.Unicode(length, collation=SQL_SERVER_COLLATION)
    if dialect.name == "redshift":
        return sa.Unicode(REDSHIFT_MAX_TEXT_BYTES)
    return sa.Unicode(length) if length else sa.UnicodeText()


def can_hold_type(existing: sa.types.TypeEngine, exported: sa.types.TypeEngine) -> bool:
    """Return whether a column of the reflected type `existing` accepts values of `exported`."""
    if isinstance(exported, sa.LargeBinary):
        return existing.python_type is bytes
    if isinstance(existing, sa.String | sa.JSON | sa.Uuid | sa.types.NullType):
        return True
    if type(exported) is sa.Numeric and isinstance(existing, sa.Numeric):
        return existing.scale is None or existing.scale >= exported.scale  # MySQL would round.
    return any(
        isinstance(exported, exported_class) and isinstance(existing, existing_classes)
        for exported_class, existing_classes in COMPATIBLE_TYPES.items()
    )
