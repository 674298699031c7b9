"""Splits CSV and other delimited text into fields. No line is dropped, and no type is inferred."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import polars as pl

from recsys_tasks.ingest.readers.csv_escapes import convert_backslash_escapes
from recsys_tasks.ingest.readers.csv_layout import Layout, find_layout
from recsys_tasks.ingest.readers.table import (
    FAULT,
    LINE,
    TOO_FEW,
    TOO_MANY,
    Table,
    add_line_numbers,
)
from recsys_tasks.ingest.readers.text_file import TextFile
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.vocabulary.spelling import to_name_key
from recsys_tasks.ingest.vocabulary.words import FREE_TEXT

QUOTED = r'"(?:[^"]|"")*"'
# Matches one row, whatever the separator. A line end within a quoted field is part of the row.
RECORD = re.compile(r'(?:(?<![^\n,;\t|]) *"(?:[^"]|"")*+" *(?=[\n,;\t|])|[^\n])*+\n')
# The ASCII unit separator replaces a separator of several bytes, which polars cannot split on.
UNIT_SEPARATOR = "\x1f"
HEAD_BYTES = 1 << 17
MAX_SCANNED_LINES = 2000
ROW_COUNT_SAMPLE_BYTES = 1 << 18


def read_delimited(text: TextFile, settings: InputSettings) -> Table:
    """Open delimited text as a table, finding its separator and header from its first lines."""
    head = convert_backslash_escapes(next(text.iter_blocks(HEAD_BYTES), b"")).decode()
    records = [match[0][:-1] for match in islice(RECORD.finditer(head), MAX_SCANNED_LINES)]
    if not "".join(records).strip():
        return Table([], lambda: iter(()))
    layout = find_layout(text.name, [record.replace("\n", " ") for record in records], settings)
    skip_line_count = sum(record.count("\n") + 1 for record in records[: layout.skip_row_count])

    def iter_batches() -> Iterator[pl.DataFrame]:
        first_line = skip_line_count + 1
        for block_index, block in enumerate(map(convert_backslash_escapes, text.iter_blocks())):
            if block_index == 0:
                block = block.split(b"\n", skip_line_count)[-1]
            if line_count := block.count(b"\n"):
                yield _split_block(block, layout, first_line, line_count)
            first_line += line_count

    def estimate_row_count() -> int:
        blocks = text.iter_blocks(ROW_COUNT_SAMPLE_BYTES)
        sample = next(blocks).decode()
        record_count = sum(1 for _ in RECORD.finditer(sample))
        if next(blocks, None):
            sample_size = len(sample.encode(text.encoding))
            record_count = record_count * text.path.stat().st_size // sample_size
        return max(record_count - layout.skip_row_count, 0)

    title_records = enumerate(records[: max(layout.skip_row_count - 1, 0)], 1)
    title_lines = [
        line_number for line_number, record in title_records if record.strip(layout.separator + " ")
    ]
    return Table(
        layout.columns,
        iter_batches,
        layout.separator,
        title_lines,
        row_count_estimator=estimate_row_count,
    )


def _split_block(block: bytes, layout: Layout, first_line: int, line_count: int) -> pl.DataFrame:
    """Split a block of `line_count` lines into fields, numbering the rows from `first_line`.

    It uses `pl.read_csv` if each line is one complete row, and otherwise `_split_tolerantly`.
    """
    separator = layout.separator
    columns = layout.columns
    if len(separator.encode()) > 1:
        block = block.replace(separator.encode(), UNIT_SEPARATOR.encode())
        separator = UNIT_SEPARATOR
    has_quotes = separator != UNIT_SEPARATOR and b'"' in block
    with suppress(pl.exceptions.PolarsError, OSError):
        rows = pl.read_csv(
            block,
            has_header=False,
            separator=separator,
            quote_char='"' if has_quotes else None,
            schema=dict.fromkeys(columns, pl.String),
        )
        has_all_fields = not rows[columns[-1]].has_nulls() or (
            not has_quotes and block.count(separator.encode()) == line_count * (len(columns) - 1)
        )
        is_padded = has_quotes and any(column.str.starts_with(' "').any() for column in rows)
        if rows.height == line_count and has_all_fields and not is_padded:
            return add_line_numbers(rows, first_line)
    return _split_tolerantly(block.decode(), separator, layout, first_line, has_quotes)


def _split_tolerantly(
    text: str, separator: str, layout: Layout, first_line: int, has_quotes: bool
) -> pl.DataFrame:
    """Split irregular text into fields, and marks rows with too few or too many in FAULT.

    A field counts as quoted only if its quotes enclose it, so a stray quote is plain text.
    """
    separator_pattern = f"\\x{ord(separator):02x}"
    column_count = len(layout.columns)
    field = f"(?: *{QUOTED} *|[^{separator_pattern}\n]*)"
    record = pl.col("record")
    fields = pl.col("fields")
    block = pl.Series("record", [text])
    if has_quotes:
        records = (
            block.str.extract_all(f"{field}(?:{separator_pattern}{field})*\n")
            .explode()
            .str.head(-1)
        )
        records = _split_merged_rows(records, separator_pattern, column_count)
    else:
        records = block.str.head(-1).str.split("\n").explode()

    def split_fields(row: pl.Expr) -> pl.Expr:
        if separator == " ":
            row = row.str.strip_chars().str.replace_all(" +", " ")
        if not has_quotes:
            return row.str.split(separator)
        cell = pl.element().str.head(-1)
        content = cell.str.strip_chars(" ").str.slice(1).str.head(-1)
        unquoted = pl.when(cell.str.contains(f"^ *{QUOTED} *$")).then(
            content.str.replace_all('""', '"')
        )
        return (
            (row + separator)
            .str.extract_all(field + separator_pattern)
            .list.eval(unquoted.otherwise(cell))
        )

    def has_extra_fields() -> pl.Expr:
        return fields.list.slice(column_count).list.join("").str.strip_chars() != ""

    line_counts = record.str.count_matches("\n", literal=True) + 1
    rows = records.to_frame().with_columns(
        (line_counts.cum_sum() - line_counts + first_line).alias(LINE), fields=split_fields(record)
    )
    if re.search(f"&amp{separator_pattern}", text):
        # The program that wrote the file took the semicolon of an HTML entity for a separator.
        repaired = split_fields(record.str.replace_all(f"&amp{separator_pattern}", "&"))
        rows = rows.with_columns(
            fields=pl.when(has_extra_fields()).then(repaired).otherwise(fields)
        )

    cells = [fields.list.get(index, null_on_oob=True) for index in range(column_count - 1)]
    remainder = fields.list.slice(column_count - 1).list.join(layout.separator)
    last_field = fields.list.get(column_count - 1, null_on_oob=True)
    cells.append(pl.when(has_extra_fields()).then(remainder).otherwise(last_field))
    has_too_many = has_extra_fields() & (to_name_key(layout.columns[-1]) not in FREE_TEXT)
    has_missing_fields = fields.list.len() < column_count
    fault = (
        pl.when(has_missing_fields).then(pl.lit(TOO_FEW)).when(has_too_many).then(pl.lit(TOO_MANY))
    )
    named_cells = [
        cell.replace("", None).alias(name) for cell, name in zip(cells, layout.columns, strict=True)
    ]
    return rows.lazy().select(LINE, *named_cells, fault.alias(FAULT)).collect()


def _split_merged_rows(records: pl.Series, delimiter: str, column_count: int) -> pl.Series:
    """Split the records in which two stray quotes have joined several full rows into one."""
    # A row starts with an id or a time. A line of prose may have as many commas, but does not.
    row_pattern = rf"[\w.:/-]*\d[\w.:/-]*(?: [\d:]+)?{delimiter}[^{delimiter}\s][^{delimiter}\n]*"
    row_pattern += rf"(?:{delimiter}[^{delimiter}\n]*){{{column_count - 2}}}"
    if not 2 < column_count < 100 or not records.str.contains("\n", literal=True).any():
        return records
    is_merged = records.str.contains(f"^{row_pattern}(?:\n{row_pattern})+$")
    unsplit = records.reshape((-1, 1)).arr.to_list()
    return records.str.split("\n").zip_with(is_merged, unsplit).explode()
