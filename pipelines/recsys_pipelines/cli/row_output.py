"""Prints rows to standard output as a table, CSV or JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain, islice

from recsys_pipelines.terminal import escape_controls, print_table, say

MAX_TABLE_ROWS = 1000
Rows = Iterable[Sequence[object]]


def print_rows(columns: Sequence[str], rows: Rows, form: str) -> None:
    """Prints rows in the format `form`: "table", "csv" or "json". Only a table has a row limit."""
    rows = iter(rows)
    first = list(islice(rows, 1))  # a query that fails at once prints nothing
    {"csv": _print_csv, "json": _print_json, "table": _print_table}[form](
        columns, chain(first, rows)
    )
    sys.stdout.flush()  # a closed pipe then fails here, where click handles it


def _print_table(columns: Sequence[str], rows: Rows) -> None:
    shown = list(islice(rows, MAX_TABLE_ROWS + 1))
    print_table(columns, shown[:MAX_TABLE_ROWS])
    if shown[MAX_TABLE_ROWS:]:
        say(f"The first {MAX_TABLE_ROWS:,} rows. --format csv gives them all.", err=True)


def _print_csv(columns: Sequence[str], rows: Rows) -> None:
    from recsys_warehouse.exports.formula_guard import escape_formula

    to_text = escape_controls if sys.stdout.isatty() else str
    # The writer quotes only the line breaks that are in its terminator, so that holds CR and LF.
    writer = csv.writer(_LineFeedWriter(), lineterminator="\r\n")
    for row in chain([columns], rows):
        writer.writerow(
            escape_formula(to_text(cell)) if isinstance(cell, str) else cell for cell in row
        )


class _LineFeedWriter:
    """A file-like object that writes CSV rows to stdout, ending each with LF instead of CRLF."""

    def write(self, line: str) -> None:
        sys.stdout.write(line.removesuffix("\r\n") + "\n")


def _print_json(columns: Sequence[str], rows: Rows) -> None:
    """Prints a JSON array, one row a line. A repeated column name gains its position: `rank_4`."""
    names = [f"{name}_{n + 1}" if name in columns[:n] else name for n, name in enumerate(columns)]
    sys.stdout.write("[")
    for number, row in enumerate(rows):
        record = json.dumps(dict(zip(names, map(_json_value, row), strict=True)), default=str)
        sys.stdout.write(f"{',' if number else ''}\n{record}")
    sys.stdout.write("\n]\n")


def _json_value(value: object) -> object:
    """Converts a value for JSON, recursively. NaN and infinity become null."""
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_json_value(element) for element in value]
    if isinstance(value, dict):
        return {str(key): _json_value(element) for key, element in value.items()}
    return value
