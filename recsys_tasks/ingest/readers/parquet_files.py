"""Reads Parquet files.

Lists become `a|b`, a struct's fields become columns such as `user.id`, and deeper values become
JSON.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers.table import Table, add_line_numbers, create_unique_names
from recsys_tasks.redaction import sensitive

BATCH_ROWS = 1_000_000


def parse_hive_partitions(name: str) -> dict[str, str | None]:
    """Return the Hive partition values in a path such as `date=2024-01-05/part-0.parquet`."""
    return {
        column: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for column, value in re.findall(r"([^/=]+)=([^/]*)/", name)
    }


def _scan_parquet(path: Path) -> pl.LazyFrame:
    """Scan a Parquet file, with the columns of `find_utc_int96_columns` typed as UTC."""
    scan = partial(pl.scan_parquet, path, glob=False, hive_partitioning=False)
    if not (utc_columns := find_utc_int96_columns(path)):
        return scan()

    def resolve_type(column_path: str, dtype: Any) -> Any:
        if isinstance(dtype, pl.Struct):
            return pl.Struct(
                {
                    field.name: resolve_type(f"{column_path}.{field.name}", field.dtype)
                    for field in dtype.fields
                }
            )
        # Nanoseconds, polars' default for INT96, overflow for dates such as 0001-01-01.
        return pl.Datetime("us", "UTC") if column_path in utc_columns else dtype

    schema = {name: resolve_type(name, dtype) for name, dtype in scan().collect_schema().items()}
    return scan(schema=schema)


def _check_column_types(name: str, path: Path) -> None:
    """Raise InputError if the file's metadata is invalid, or has a type on which polars panics."""
    import pyarrow.parquet

    try:
        schema = pyarrow.parquet.read_metadata(path).schema
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} cannot be read: {sensitive(error)}") from None
    for column in schema:
        if column.converted_type == "INTERVAL":
            raise InputError(
                f"{name}, column {column.path}: Parquet intervals are not read. "
                "Export the column as a number of seconds."
            )


def find_utc_int96_columns(path: Path) -> set[str]:
    """Return the dotted paths of the INT96 columns that hold UTC instants.

    INT96 has no time zone annotation, and Spark writes it in UTC. An embedded Arrow schema states
    each column's zone, so it takes precedence unless the data came from Spark.
    """
    metadata_keys = pl.read_parquet_metadata(path).keys()
    is_from_spark = any(key.startswith("org.apache.spark.") for key in metadata_keys)
    if "ARROW:schema" in metadata_keys and not is_from_spark:
        return set()
    import pyarrow.parquet  # polars does not expose physical types.

    return {
        column.path
        for column in pyarrow.parquet.read_metadata(path).schema
        if column.physical_type == "INT96"
    }


def read_parquet(name: str, path: Path) -> Table:
    """Open a Parquet file as a flat table, with the partition values in `name` as columns too."""
    _check_column_types(name, path)
    rows = _scan_parquet(path)
    structs = [column for column, dtype in rows.collect_schema().items() if dtype == pl.Struct]
    rows = rows.unnest(structs, separator=".") if structs else rows
    schema = rows.collect_schema()
    binary_formats = {
        name: _infer_binary_format(rows.select(pl.nth(index)))
        for index, (name, dtype) in enumerate(schema.items())
        if getattr(dtype, "inner", dtype) == pl.Binary
    }
    values = [
        _flatten_column(pl.nth(index), dtype, binary_formats.get(name))
        for index, (name, dtype) in enumerate(schema.items())
    ]
    partitions = {
        column: value
        for column, value in parse_hive_partitions(name).items()
        if column not in schema
    }
    values += [pl.lit(value, pl.String) for value in partitions.values()]
    columns = create_unique_names([*schema, *partitions])
    rows = rows.with_columns(**dict(zip(columns, values, strict=True))).select(columns)

    def count_rows() -> int:
        return rows.select(pl.len()).collect().item()

    def iter_batches() -> Iterator[pl.DataFrame]:
        for offset in range(0, count_rows(), BATCH_ROWS):
            yield add_line_numbers(rows.slice(offset, BATCH_ROWS).collect(), offset + 1)

    binary_columns = [name for name, binary_format in binary_formats.items() if binary_format]
    return Table(
        columns, iter_batches, binary_columns=binary_columns, row_count_estimator=count_rows
    )


def _flatten_column(column: pl.Expr, dtype: pl.DataType, binary_format: str | None) -> pl.Expr:
    """Convert a column to numbers, times or text. Durations become seconds."""
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        element = _flatten_column(pl.element(), dtype.inner, binary_format).cast(pl.String)  # type: ignore[arg-type]
        return column.cast(pl.List(dtype.inner)).list.eval(element).list.join("|")
    if dtype.is_nested():
        return pl.struct(value=column).struct.json_encode().str.slice(len('{"value":')).str.head(-1)
    if dtype == pl.Binary and binary_format != "text":
        return as_uuid(column.bin.encode("hex")) if binary_format else column.bin.encode("hex")
    if dtype == pl.Duration:
        return column.dt.total_milliseconds() / 1000
    return column if dtype.is_numeric() or dtype.is_temporal() else column.cast(pl.String)


def as_uuid(digits: pl.Expr) -> pl.Expr:
    """Adds a UUID's dashes to values of 32 hex digits, and leaves other values as they are."""
    groups = "".join(f"([0-9a-f]{{{length}}})" for length in (8, 4, 4, 4, 12))
    return digits.str.replace(f"^{groups}$", "$1-$2-$3-$4-$5")


def _infer_binary_format(values: pl.LazyFrame) -> str | None:
    """Return what a binary column holds: "text", "uuid", or None for anything else."""
    sample = values.drop_nulls().head(1000).collect().to_series()
    sample = sample.explode().drop_nulls() if sample.dtype.is_nested() else sample
    with suppress(pl.exceptions.PolarsError):
        if not sample.cast(pl.String).str.contains(r"[\x00-\x08]").any():
            return "text"
    return "uuid" if (sample.bin.size() == 16).all() else None
