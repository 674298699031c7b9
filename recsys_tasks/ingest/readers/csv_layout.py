"""Finds the separator and the header of a text file from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath
from statistics import mean, median

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers.table import create_unique_names
from recsys_tasks.ingest.settings import SETTABLE_ROLES, InputSettings
from recsys_tasks.ingest.source_entry import COMPRESSED
from recsys_tasks.ingest.vocabulary.file_names import get_named_kind
from recsys_tasks.ingest.vocabulary.header_scores import is_header_like
from recsys_tasks.ingest.vocabulary.spelling import to_name_key

SEPARATORS = ("::", "\t", ",", ";", "|", " ")
HEAD_LINES = 30
HEADER_LIMIT_HINT = (
    f"The limit is {HEAD_LINES - 1} lines above the header. Remove the lines above it, or skip "
    "them in a `query` with read_csv('FILE', skip = LINE_COUNT)."
)
NUMBER = re.compile(r"[\d.:/ -]*\d[\d.:/ -]*")

MOVIELENS_100K_GENRES = (  # noqa: SIM905
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
).split()
MOVIELENS_COLUMNS = {
    ("u.data", "\t"): "user_id item_id rating timestamp",
    ("u.item", "|"): "item_id title release_date video_release_date imdb_url "
    + " ".join(f"genres={genre}" for genre in MOVIELENS_100K_GENRES),
    ("u.user", "|"): "user_id age gender occupation zip_code",
    ("ratings.dat", "::"): "user_id item_id rating timestamp",
    ("movies.dat", "::"): "item_id title genres",
    ("users.dat", "::"): "user_id gender age occupation zip_code",
    ("tags.dat", "::"): "user_id item_id tag timestamp",
}


@dataclass(frozen=True)
class Layout:
    """The separator, column names and header position of a delimited text file."""

    separator: str
    columns: list[str]
    skip_row_count: int
    """The number of rows before the first row of data."""


def find_layout(name: str, lines: list[str], settings: InputSettings) -> Layout:
    """Return the layout of the file `name`, inferred from its first `lines`.

    If no header is recognised, the first full row is used as one, but gives no column a role.
    """
    separators = [settings.separator] if settings.separator else SEPARATORS
    rows_by_separator = {
        candidate: [_split_cells(line, candidate) for line in lines[:HEAD_LINES]]
        for candidate in separators
    }
    non_blank_lines = [line for line in lines[:HEAD_LINES] if line.strip()]
    tables = (settings.interactions, settings.items, settings.users, settings.tags)
    configured_names = {
        to_name_key(column)
        for table in tables
        for role in SETTABLE_ROLES
        if (column := getattr(table, role))
    }
    for candidate in separators:
        _check_header_line_limit(name, lines, candidate, configured_names)
    if not non_blank_lines:
        raise InputError(f"{name} starts with {HEAD_LINES} blank lines. {HEADER_LIMIT_HINT}")
    uniform_separators = [
        candidate
        for candidate in separators
        if _has_uniform_width(rows_by_separator[candidate], len(non_blank_lines))
    ]
    # Decimal commas split the rows evenly too, but not the header.
    header_separators = [
        candidate
        for candidate in uniform_separators
        if candidate in non_blank_lines[0] and candidate != " "
    ]
    separator = next(iter(header_separators + uniform_separators), None)
    separator = separator or max(
        separators, key=lambda candidate: sum(candidate in line for line in non_blank_lines)
    )
    rows = rows_by_separator[separator]
    column_count = Counter(len(row) for row in rows if row).most_common(1)[0][0]
    header_index = next(index for index, row in enumerate(rows) if len(row) == column_count)

    kind = get_named_kind(name, settings)
    matches_configured_names = not settings.interactions.files and column_count == len(
        settings.interactions.names
    )
    if (kind or matches_configured_names) and (
        names := list(settings.table(kind or "interactions").names)
    ):
        repeats_names = list(map(to_name_key, rows[header_index])) == list(map(to_name_key, names))
        has_header = repeats_names or _has_header_row(rows[header_index:])
        return Layout(separator, create_unique_names(names), header_index + 1 if has_header else 0)
    file_name = PurePosixPath(COMPRESSED.sub("", name.lower())).name
    movielens_columns = MOVIELENS_COLUMNS.get((file_name, separator), "").split()
    if len(movielens_columns) == column_count and not is_header_like(rows[header_index][0]):
        return Layout(separator, movielens_columns, 0)

    headers = [
        (_count_header_cells(row, configured_names), candidate == separator, -index, candidate)
        for candidate in separators
        # Spaces within a title or a column name are not separators.
        if candidate != " " or separator == " "
        for index, row in enumerate(rows_by_separator[candidate])
        if len(row) > 1
    ]
    if headers and (best_header := max(headers))[0]:
        header_index = -best_header[2]
        separator = best_header[3]
    header = rows_by_separator[separator][header_index]
    if not _count_header_cells(header, configured_names):
        # In a data row, a value such as "Movie" must not assign a role to its column.
        header = [
            f"value {cell}" if _count_header_cells([cell], configured_names) else cell
            for cell in header
        ]
    while (
        len(header) > 1
        and not header[-1].strip()
        and _is_column_blank(rows_by_separator[separator], len(header))
    ):
        header = header[:-1]
    return Layout(separator, create_unique_names(header), header_index + 1)


def _check_header_line_limit(
    name: str, lines: list[str], separator: str, configured_names: set[str]
) -> None:
    """Raise InputError if the table starts with a header after the first HEAD_LINES lines."""
    if separator == " " or len(lines) <= HEAD_LINES:
        return

    def count_filled_cells(line: str) -> int:
        return sum(bool(cell.strip()) for cell in _split_cells(line, separator))

    def is_header(line: str) -> bool:
        return _count_header_cells(_split_cells(line, separator), configured_names) > 1

    head = lines[:HEAD_LINES]
    head_cell_count = median(map(count_filled_cells, head))
    candidates = (
        index
        for index, line in enumerate(lines[HEAD_LINES:], HEAD_LINES)
        if line.count(separator) >= max(head_cell_count, 1)
        and count_filled_cells(line) > head_cell_count
        and is_header(line)
    )
    if (index := next(candidates, None)) is None:
        return
    column_count = len(_split_cells(lines[index], separator))

    def is_row(line: str) -> bool:
        return len(_split_cells(line, separator)) == column_count

    # A spreadsheet pads a title, or a label and its value, to the width of the table.
    has_rows_in_head = head_cell_count > 2 and mean(map(is_row, head)) > 0.5
    has_header_in_head = any(
        is_header(line) and count_filled_cells(line) >= column_count for line in head
    )
    has_rows_below = mean(is_row(line) for line in lines[index:] if line.strip()) > 0.9
    if has_rows_below and not has_rows_in_head and not has_header_in_head:
        raise InputError(f"{name} has {index} lines above its header. {HEADER_LIMIT_HINT}")


def _split_cells(line: str, separator: str) -> list[str]:
    if not line.strip():
        return []
    if len(separator) > 1:
        return line.split(separator)
    # The csv module refuses very long fields, and a line's start is enough here.
    prefix = line[:100_000].replace("\0", "").replace("\r", " ")
    return next(csv.reader([prefix], delimiter=separator, skipinitialspace=True))


def _has_uniform_width(rows: list[list[str]], non_blank_count: int) -> bool:
    """Return whether most lines split into the same number of fields."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0) > non_blank_count * 0.6


def _is_column_blank(rows: list[list[str]], column_number: int) -> bool:
    """Return whether the column at `column_number`, counted from 1, is blank in every row."""
    return not any(row[column_number - 1].strip() for row in rows if len(row) >= column_number)


def _has_header_row(rows: list[list[str]]) -> bool:
    """Return whether the first row has no digits and is above a column of numbers."""
    data_rows = [row for row in rows[1:] if len(row) == len(rows[0])]
    has_numbers = any(all(map(NUMBER.fullmatch, column)) for column in zip(*data_rows, strict=True))
    return has_numbers and all(re.fullmatch(r"\D+", cell) for cell in rows[0])


def _count_header_cells(row: list[str], configured_names: set[str]) -> int:
    """Return the number of column names in `row`. A single word among numbers is a value."""
    names = {
        to_name_key(cell)
        for cell in row
        if len(cell) < 60 and (to_name_key(cell) in configured_names or is_header_like(cell))
    }
    is_single_word = len(names) == 1 and not min(names).endswith("id")
    return 0 if is_single_word and any(map(NUMBER.fullmatch, row)) else len(names)
