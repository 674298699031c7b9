"""The table that every reader returns: named columns, and batches of numbered rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import polars as pl

from recsys_tasks.ingest.vocabulary.spelling import to_snake_case

LINE = "#line"
# A batch has this column only where the reader found rows it could not split.
FAULT = "#fault"
TOO_FEW = "too few fields"
TOO_MANY = "too many fields"


@dataclass
class Table:
    """An open file. Each call of `batches` reads its rows from the start, numbered in LINE."""

    columns: list[str]
    batches: Callable[[], Iterator[pl.DataFrame]]
    separator: str = ","
    title_lines: list[int] = field(default_factory=list)
    """The line number of each row above the header."""
    has_final_newline: bool = True
    binary_columns: list[str] = field(default_factory=list)
    """The binary columns that were read as text or as UUIDs."""
    encoding: str | None = None
    """The codec that a text file is decoded with."""
    row_count_estimator: Callable[[], int] | None = None
    """Set by a reader that can estimate the row count without reading every batch."""

    def estimate_row_count(self) -> int:
        """Return the row count: exact for Parquet and in-memory tables, approximate for text."""
        if self.row_count_estimator:
            return self.row_count_estimator()
        return sum(batch.height for batch in self.batches())


def create_unique_names(cells: list[str]) -> list[str]:
    """Return column names that polars takes literally, with none empty and none repeated."""
    names: list[str] = []
    for column_number, cell in enumerate(cells, 1):
        name = (
            cell.strip().strip("#^$*").strip()
            if to_snake_case(cell)
            else f"unnamed_{column_number}"
        )
        names.append(f"{name}#{column_number}" if name in names else name)
    return names


def add_line_numbers(rows: pl.DataFrame, first_line: int) -> pl.DataFrame:
    return rows.with_row_index(LINE, first_line)
