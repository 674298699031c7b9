"""Parses a batch of raw rows into typed rows. Each row is accepted, or rejected with a cause."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from recsys_tasks.ingest.parsing import values
from recsys_tasks.ingest.parsing.event_details import DETAIL_ROLES, parse_event_details
from recsys_tasks.ingest.parsing.order_statuses import STATUS_ROLES, merge_statuses
from recsys_tasks.ingest.parsing.rejected_text import format_shown_cells, is_aligned
from recsys_tasks.ingest.parsing.times import parse_times
from recsys_tasks.ingest.readers.table import FAULT, LINE, TOO_FEW
from recsys_tasks.ingest.settings import InputSettings, SourceSettings
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.event_types import RATING_EVENT

MAX_ID_LENGTH = 1000
MAX_FIELD_LENGTH = 1_000_000
TITLE_ROW = "a title row"
TOTAL_ROW = "a total row"
HEADER_ROW = "a repeated header"
NOTE_ROW = "a note or row of units"
BLANK_ROW = "blank"
PLACEHOLDER_ITEM = "the item is a placeholder such as (not set)"
# The causes of rows that are not data. They are listed, but do not count towards `max_rejected`.
NON_DATA_CAUSES = [TITLE_ROW, TOTAL_ROW, HEADER_ROW, NOTE_ROW, PLACEHOLDER_ITEM]
TOTAL_PATTERN = r"(?i)^\s*(?:(?:grand |sub-?)?totals?|sum|average|summe|gesamt)\s*:?\s*$"
NO_RATING_PATTERN = r"(?i)^\s*(?:(?:not?|un)[ _-]?(?:given|rated|rating|known|available)|none)\s*$"
NOTE_PATTERN = r"^\s*(?:```|#|//|\(\d+ rows?\)\s*$)"
UNIT_PATTERN = r"^\s*(?:[\[(].*[\])]|-+)?\s*$"


@dataclass
class ParsedRows:
    """One parsed batch: its valid rows, both typed and raw, and its rejected rows."""

    rows: pl.DataFrame
    """The line number and a typed column for each role. Events without a user are included."""
    raw_rows: pl.DataFrame
    """The raw values of the same rows."""
    rejected: pl.DataFrame | None
    invalid_values: dict[int, str] = field(default_factory=dict)
    """The value that could not be parsed, by line number, for up to 10 lines a column."""


def get_raw_times(batch: pl.DataFrame, roles: dict[str, str]) -> pl.Series | None:
    """Return the unparsed time of each row, joined from several columns if necessary."""
    if "year" in roles:
        date_columns = [roles["year"], roles["month"], roles["day"]]
        return batch.select(pl.concat_str(date_columns, separator="-")).to_series()
    if "clock" in roles:
        # A workbook or a database formats a date as a timestamp at midnight.
        midnight = r"[ T]00:00:00(\.0+)?(\+00:00)?$"
        date = pl.col(roles["time"]).cast(pl.String).str.replace(midnight, "")
        timestamp = pl.concat_str(date, roles["clock"], separator=" ", ignore_nulls=True)
        return batch.select(timestamp).to_series()
    return batch[roles["time"]] if "time" in roles else None


def drop_itemless_events(
    batch: pl.DataFrame, file: SourceFile, types_with_items: set[str]
) -> pl.DataFrame:
    """Remove events of types that never have an item, such as `session_start`.

    Count them in `file.itemless`, and add the types that have an item to `types_with_items`.
    """
    if "event" not in file.roles or (items := batch[file.roles["item"]]).dtype == pl.Null:
        return batch
    types = batch.select(values.normalize_text(pl.col(file.roles["event"]))).to_series()
    is_blank = items.is_null() if items.dtype.is_integer() else values.trim_to_text(items).is_null()
    types_with_items.update(types.filter(~is_blank).unique().drop_nulls())
    is_itemless = (is_blank & ~types.is_in(list(types_with_items))).fill_null(False)
    if FAULT in batch.columns:  # A truncated row has no item either.
        is_itemless &= batch[FAULT].is_null()
    for name, count in types.filter(is_itemless).alias("type").value_counts().rows():
        file.itemless[name] = file.itemless.get(name, 0) + count
    return batch.filter(~is_itemless) if is_itemless.any() else batch


def parse_batch(
    batch: pl.DataFrame,
    file: SourceFile,
    settings: SourceSettings,
    separator: str,
    day_first: Callable[[], bool],
) -> ParsedRows:
    """Parse the columns that have a role, and separate the valid rows from the rejected.

    `day_first` is called only if the batch has dates such as 01/02/2024. Blank rows are dropped
    and not listed as rejected.
    """
    parsed = _parse_columns(batch, file, settings, separator, day_first)
    rows = pl.DataFrame(parsed.columns)
    faults = [(mask, cause) for mask, cause in parsed.faults if mask.any()]
    # A header or total row causes a fault, puts text in an id, or has "total" in the last row.
    has_text_ids = pl.String in [rows.schema.get(name) for name in ("user_id", "item_id")]
    ends_with_total = re.search(TOTAL_PATTERN, str(batch[file.columns[0]][-1]))
    if not (faults or has_text_ids or ends_with_total or FAULT in batch.columns):
        return ParsedRows(rows, batch, None)
    causes = _find_rejection_causes(batch, file, faults)
    is_valid = causes.is_null()
    if is_valid.all():
        return ParsedRows(rows, batch, None)
    rejected = _select_rejected_rows(batch, rows, causes, file, separator)
    return ParsedRows(
        with_integer_ids(rows.filter(is_valid)),
        batch.filter(is_valid),
        rejected,
        parsed.invalid_values,
    )


@dataclass
class _ParsedBatch:
    """The typed columns of a batch, and the faults that parsing them found."""

    columns: dict[str, pl.Series]
    faults: list[tuple[pl.Series, str]] = field(default_factory=list)
    """Pairs of a mask of invalid rows and their cause. A row gets the first cause that applies."""
    invalid_values: dict[int, str] = field(default_factory=dict)

    def add_column(self, name: str, raw: pl.Series, typed: pl.Series, cause: str) -> None:
        """Store `typed` as the column `name`, and record `cause` where `raw` was not parsed."""
        self.columns[name] = typed
        if typed.null_count() > raw.null_count():
            is_invalid = typed.is_null() & values.trim_to_text(raw).is_not_null()
            self.faults.append((is_invalid, cause))
            examples = raw.filter(is_invalid).head(10).cast(pl.String).str.head(60)
            self.invalid_values.update(
                zip(self.columns["line"].filter(is_invalid), examples, strict=False)
            )


def _parse_columns(
    batch: pl.DataFrame,
    file: SourceFile,
    settings: SourceSettings,
    separator: str,
    day_first: Callable[[], bool],
) -> _ParsedBatch:
    roles = file.roles
    parsed = _ParsedBatch({"line": batch[LINE]})
    columns = parsed.columns
    if file.kind == "interactions" and "user" not in roles:
        columns["user_id"] = pl.repeat(None, batch.height, dtype=pl.Int64, eager=True)
    _parse_ids(parsed, batch, file, settings.input)
    _parse_rating_and_weight(parsed, batch, file, settings.input, separator)
    if (raw_times := get_raw_times(batch, roles)) is not None:
        times = parse_times(raw_times, file.name, settings, day_first)
        parsed.add_column("at", raw_times, times, "the time is not a date")
    for role in ("event", "tag"):
        if role in roles:
            columns[role] = batch.select(values.normalize_text(pl.col(roles[role]))).to_series()
    if file.event_type:
        columns["event"] = pl.repeat(file.event_type, batch.height, eager=True)
    columns.update(
        parse_event_details(batch, file, columns.get("weight"), settings.input, separator)
    )
    if "status" in roles:
        raw_statuses = [batch[roles[role]] for role in STATUS_ROLES if role in roles]
        columns.update(merge_statuses(raw_statuses, settings, day_first))
    if "tag" in roles:
        parsed.faults.append((columns["tag"].is_null(), "no tag"))
    if file.kind in ("items", "users"):
        max_field_length = pl.max_horizontal(pl.col(file.columns).cast(pl.String).str.len_chars())
        is_too_long = batch.select(max_field_length).to_series() > MAX_FIELD_LENGTH
        parsed.faults.append(
            (is_too_long, f"a field is longer than {MAX_FIELD_LENGTH:,} characters")
        )
    return parsed


def _parse_ids(
    parsed: _ParsedBatch, batch: pl.DataFrame, file: SourceFile, settings: InputSettings
) -> None:
    """Add the id columns. A missing user is a fault only in the table of users."""
    faults = parsed.faults
    for role in (role for role in ("user", "item", "tag_id") if role in file.roles):
        ids = values.parse_ids(batch[file.roles[role]], settings)
        parsed.columns[role.removesuffix("_id") + "_id"] = ids
        if ids.has_nulls() and role == "item":
            is_placeholder = values.is_placeholder(batch[file.roles[role]])
            faults.append((is_placeholder & ids.is_null(), PLACEHOLDER_ITEM))
        if ids.has_nulls() and (role != "user" or file.kind == "users"):
            faults.append((ids.is_null(), f"no {role} id"))
        if ids.dtype == pl.String:
            cause = f"the {role} id is longer than {MAX_ID_LENGTH:,} characters"
            faults.append((ids.str.len_chars() > MAX_ID_LENGTH, cause))
            faults.append((ids.str.contains("\n", literal=True), "a quote is left open"))
            if not settings.exact_ids:
                is_rounded = ids.str.contains(values.ROUNDED_ID)
                faults.append((is_rounded, f"a spreadsheet has rounded the {role} id"))


def _parse_rating_and_weight(
    parsed: _ParsedBatch,
    batch: pl.DataFrame,
    file: SourceFile,
    settings: InputSettings,
    separator: str,
) -> None:
    roles = file.roles
    for role in (role for role in ("rating", "weight") if role in roles):
        raw = batch[roles[role]]
        location = f"{file.name}, column {roles[role]}"
        column_settings = settings
        if role == "weight" and "rating" in roles:
            column_settings = values.with_decimal_mark_from(batch[roles["rating"]], settings)
        if role == "rating" and "rated_if" in roles:
            is_rating = pl.col(roles["rated_if"]).cast(pl.String).str.contains(RATING_EVENT)
            raw = batch.select(pl.when(is_rating).then(roles[role])).to_series()
        parse = values.parse_ratings if role == "rating" else values.parse_numbers
        numbers = parse(raw, location, column_settings, separator)
        if role == "rating" and numbers.null_count() > raw.null_count():
            raw = raw.set(
                raw.cast(pl.String).str.contains(NO_RATING_PATTERN).fill_null(False), None
            )
        parsed.add_column(role, raw, numbers.cast(pl.Float32), f"the {role} is not a number")


def _select_rejected_rows(
    batch: pl.DataFrame, rows: pl.DataFrame, causes: pl.Series, file: SourceFile, separator: str
) -> pl.DataFrame:
    """Return `line`, `cause`, `text` and `user_id` of each rejected row that is not blank."""
    user = rows["user_id"].cast(pl.String) if "user" in file.roles else pl.lit(None, pl.String)
    when_aligned = pl.when(is_aligned(batch, file))
    return (
        batch.with_columns(causes.alias("#cause"), when_aligned.then(user).alias("#user"))
        .filter(pl.col("#cause") != BLANK_ROW)
        .select(
            line=LINE,
            cause="#cause",
            text=when_aligned.then(format_shown_cells(file, separator)),
            user_id="#user",
        )
    )


def with_integer_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert ids to integers if they were text only because of rows that have been removed."""
    id_names = [name for name in ("user_id", "item_id") if name in rows.columns]
    integer_columns = [values.parse_plain_integers(rows[name]) for name in id_names]
    return rows.with_columns(column for column in integer_columns if column is not None)


def _find_rejection_causes(
    batch: pl.DataFrame, file: SourceFile, faults: list[tuple[pl.Series, str]]
) -> pl.Series:
    """Return the first cause for rejecting each row, or null for a valid row.

    For speed, only the rows that match a cheap prefilter get the full checks.
    """
    roles = {role: column for role, column in file.roles.items() if column in file.columns}
    id_columns = [column for role, column in roles.items() if role in ("user", "item", "tag_id")]
    foreign_keys = [join.column for join in file.joins if join.column in file.columns]
    id_columns = id_columns or foreign_keys
    cells = pl.col(file.columns).cast(pl.String).fill_null("")
    first_cell = pl.col(file.columns[0]).cast(pl.String)
    ids = pl.col(id_columns).cast(pl.String)

    fault = pl.lit(None, pl.String)
    if FAULT in batch.columns:
        # A row with too few fields is accepted if it has every column that it requires.
        last_required_column = max(
            [*foreign_keys, *(roles[role] for role in roles.keys() - set(DETAIL_ROLES))],
            key=file.columns.index,
        )
        # If it has text where other rows have a numeric id, it is the remainder of a split line.
        is_number = ids.str.contains(r"^[-\d. ]+$")
        is_line_remainder = pl.any_horizontal(~is_number & (is_number.mean() > 0.5))
        fault = pl.when(
            (pl.col(FAULT) != TOO_FEW) | pl.col(last_required_column).is_null() | is_line_remainder
        ).then(FAULT)
    fault = pl.coalesce(fault, *(pl.when(mask).then(pl.lit(cause)) for mask, cause in faults))
    is_header = pl.all_horizontal(pl.col(column).cast(pl.String) == column for column in id_columns)
    is_candidate = pl.any_horizontal(ids.str.contains(f"{TOTAL_PATTERN}|^```|^[(\\[]")) | is_header
    is_candidate |= first_cell.str.contains(TOTAL_PATTERN)
    indexed_rows = batch.with_columns(fault.alias(FAULT)).with_row_index("#row")
    candidates = indexed_rows.filter(pl.col(FAULT).is_not_null() | is_candidate)
    causes = pl.repeat(None, batch.height, dtype=pl.String, eager=True)
    if candidates.is_empty():
        return causes

    has_fault = pl.col(FAULT).is_not_null()
    # A complete row that is not the last may be an item with the id "Total".
    is_incomplete = has_fault | pl.any_horizontal(cells == "")
    is_total = first_cell.str.contains(TOTAL_PATTERN) & (
        is_incomplete | (pl.col(LINE) == batch[LINE][-1])
    )
    is_total |= pl.any_horizontal(ids.str.contains(TOTAL_PATTERN)) & has_fault
    has_one_cell = pl.sum_horizontal(cells != "") == 1
    cause = (
        pl.when(pl.all_horizontal(cells.str.strip_chars() == ""))
        .then(pl.lit(BLANK_ROW))
        .when(is_header)
        .then(pl.lit(HEADER_ROW))
        .when(is_total)
        .then(pl.lit(TOTAL_ROW))
        .when(
            (first_cell.str.contains(NOTE_PATTERN) & has_one_cell)
            | pl.all_horizontal(cells.str.contains(UNIT_PATTERN))
        )
        .then(pl.lit(NOTE_ROW))
        .otherwise(FAULT)
    )
    return causes.scatter(candidates["#row"], candidates.select(cause).to_series())
