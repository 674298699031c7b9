"""Reads JSON Lines and JSON documents.

A nested object's fields become columns such as `user.id`. Deeper values stay JSON.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from recsys_tasks.common.duckdb_connections import connect_in_memory
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers.table import (
    FAULT,
    LINE,
    Table,
    add_line_numbers,
    create_unique_names,
)
from recsys_tasks.ingest.readers.text_file import TextFile
from recsys_tasks.ingest.vocabulary.header_scores import find_headers

MAX_KEYS = 2000
WHITESPACE = re.compile(r"[\s\ufeff]*")


def read_json(text: TextFile) -> Table:
    """Open JSON as a table of text. DuckDB parses it, because it gives each value as written."""

    def run_query(sql: str, lines: pl.DataFrame, *parameters: object) -> pl.DataFrame:
        objects = "select *, if(json_valid(text), text, null) as object from lines"
        with connect_in_memory() as database:
            database.register("lines", lines)
            return database.sql(f"select {sql} from ({objects})", params=parameters).pl()

    paths: set[tuple[str, ...]] = set()
    row_count = 0
    for lines in _iter_json_lines(text):
        row_count += lines.height
        for structure in (
            run_query("distinct json_structure(object)::text", lines).to_series().drop_nulls()
        ):
            paths.update(_iter_key_paths(json.loads(structure)))
    if not paths:
        return Table(["not JSON objects"] if row_count else [], lambda: iter(()))
    keys = sorted(paths - {path[:1] for path in paths if path[1:]})
    if len(keys) > MAX_KEYS:
        raise InputError(
            f"{text.name} has more than {MAX_KEYS:,} different keys, which is the limit."
        )
    columns = create_unique_names([".".join(path) for path in keys])
    pointers = [
        "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path) for path in keys
    ]

    def iter_batches() -> Iterator[pl.DataFrame]:
        for lines in _iter_json_lines(text):
            cells = run_query("json_extract_string(object, ?) as cells", lines, pointers)["cells"]
            rows = pl.DataFrame(
                [cells.list.get(index).alias(name) for index, name in enumerate(columns)]
            )
            is_invalid = cells.is_null() | ~lines["text"].str.contains(r"^\s*\{")
            yield rows.with_columns(
                lines[LINE],
                pl.when(is_invalid).then(lines["text"]).otherwise(columns[0]).alias(columns[0]),
                pl.when(is_invalid).then(pl.lit("not a JSON object")).alias(FAULT),
            )

    return Table(columns, iter_batches, row_count_estimator=lambda: row_count)


def _iter_key_paths(structure: object) -> Iterator[tuple[str, ...]]:
    """Yield the key paths of a JSON structure, at most two keys deep."""
    for name, inner in structure.items() if isinstance(structure, dict) else ():
        yield from [(name, key) for key in inner] if isinstance(inner, dict) else [(name,)]


def find_wrapped_rows(document: Any) -> list | None:
    """Return the rows of a response such as `{"data": [...], "page": 1}`, or else None."""
    if not isinstance(document, dict):
        return None
    if find_headers("user", list(document)) or find_headers("item", list(document)):
        return None  # The document is itself a row.
    level = [document]
    for _ in range(4):
        pairs = [pair for node in level for pair in node.items() if "link" not in pair[0].lower()]
        lists = [value for _, value in pairs if isinstance(value, list)]
        if tables := [rows for rows in lists if rows and isinstance(rows[0], dict)]:
            return tables[0] if len(tables) == 1 else None
        level = [value for _, value in pairs if isinstance(value, dict)]
    return next((value for value in document.values() if value == []), None)


def _iter_json_lines(text: TextFile) -> Iterator[pl.DataFrame]:
    """Yield batches of numbered lines, each with the JSON text of one row."""
    if _is_document(text) and (records := _parse_records(text)) is not None:
        yield add_line_numbers(pl.Series("text", map(json.dumps, records), pl.String).to_frame(), 1)
        return
    first_line = 1
    for block in text.iter_blocks():
        lines = pl.Series("text", [block[:-1].decode()]).str.split("\n").explode()
        yield add_line_numbers(lines.to_frame(), first_line).filter(
            pl.col("text").str.strip_chars() != ""
        )
        first_line += len(lines)


def _is_document(text: TextFile) -> bool:
    """Return whether the file seems to be one JSON document rather than JSON Lines."""
    with text.path.open(encoding=text.encoding, errors="replace") as file:
        lines = filter(None, (line.strip().lstrip("\ufeff") for line in file))
        first_line = next(lines, "")
        return (
            first_line.startswith("[")
            or first_line.endswith(("{", "[", ","))
            or not next(lines, None)
        )


def _parse_records(text: TextFile) -> list | None:
    """Return the records of a JSON array, or of JSON values that follow one another.

    Returns None if not even the first value parses, so that the lines can be read one by one.
    """
    values = []
    content = ""
    offset = 0
    try:
        content = text.path.read_text(text.encoding)
        while (offset := WHITESPACE.match(content, offset).end()) < len(content):  # type: ignore[union-attr]
            value, offset = json.JSONDecoder().raw_decode(content, offset)
            rows = value if isinstance(value, list) else find_wrapped_rows(value)
            values += [value] if rows is None else rows
    except (ValueError, RecursionError) as error:
        if values or content.lstrip("\ufeff \t\n").startswith("["):
            raise InputError(f"{text.name} is not valid JSON: {error}") from None
        return None
    return values
