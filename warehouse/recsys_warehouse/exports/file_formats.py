"""Serializes the rows of an export as Parquet, CSV or JSON."""

import re
from pathlib import Path

from recsys_tasks.common.sql import identifier, literal
from recsys_tasks.config.exports import FORMATS
from recsys_warehouse import queries
from recsys_warehouse.exports.formula_guard import escape_formula, escape_formula_sql
from recsys_warehouse.exports.rows import ExportRows

NESTED_TYPES = {"list", "array", "struct", "tuple", "map", "union", "variant"}
STRING_OR_NON_FINITE = r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity'


def get_format(rows: ExportRows) -> str:
    """Returns DuckDB's name for the format of the export's file."""
    return FORMATS[Path(rows.export.to).suffix.lower()]


def write_file(rows: ExportRows, path: Path) -> None:
    """Writes the rows to `path`, in the format of the export's file."""
    file_format = get_format(rows)
    cells = []
    for name, column_type in rows.column_types.items():
        cell = identifier(name)
        alias = escape_formula(name) if file_format == "csv" else name
        if file_format == "csv" and not queries.is_number(column_type):
            cell = escape_formula_sql(f"{cell}::varchar")
        elif file_format == "json" and re.search("FLOAT|DOUBLE|JSON", str(column_type)):
            cell = f"{build_json_sql(cell)}::json"
        cells.append(f"{cell} as {identifier(alias)}")
    query = f"select {', '.join(cells)} from {rows.table}"
    rows.db.execute(f"copy ({query}) to {literal(path)} (format {file_format})")


def build_json_sql(expression: str) -> str:
    """Returns SQL for the JSON text of `expression`, with null for NaN and infinities.

    DuckDB writes those bare, which RFC 8259 forbids. RE2 has no conditional replacement, so each
    string and each such number gains a marker, which then is removed after strings.
    """
    marked = rf"regexp_replace(text, {literal(STRING_OR_NON_FINITE)}, '\1' || chr(1), 'g')"
    valid = f"""replace(replace({marked}, '"' || chr(1), '"'), chr(1), 'null')"""
    checked = f"if(contains(text, 'NaN') or contains(text, 'Infinity'), {valid}, text)"
    return f"list_transform([to_json({expression})::varchar], lambda text: {checked})[1]"
