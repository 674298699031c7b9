"""Turns a database query into entries, with one for each time slice of an event table.

The newest slice is read on every run. For each older one the database computes a row count and a
checksum, and the slice is read again only if those have changed.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path

from recsys_tasks.common.serialization import digest
from recsys_tasks.common.sql import literal
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles
from recsys_tasks.ingest.sources.database_base import Database, as_subquery
from recsys_tasks.ingest.sources.database_drivers import connect

SLICED_YEAR_COUNT = 10  # All older rows share one slice.
EPOCH_PATTERN = r"1\d{9}(\d{3})*(\.\d+)?|[2-9]\d{9}(\d{3})*"


@dataclass(frozen=True)
class TimeColumn:
    """A column whose values sort by time."""

    quoted_name: str
    newest_day: date
    format_literal: Callable[[date], str]
    """Returns the start of a day as an SQL literal in the column's format."""


@dataclass(frozen=True)
class TimeSlice:
    label: str
    condition: str
    totals: list[tuple]
    """The row count and checksum of each group of its rows."""


def list_query_entries(
    database: Database,
    source: str,
    name: str,
    query: str,
    settings: InputSettings,
    temporary_files: TemporaryFiles,
    time_column: str | None = None,
    checksum_columns: Sequence[str] = (),
) -> list[Entry]:
    """Return the entries for the rows of `query`: `name`, or `name/PERIOD` for each time slice.

    `database` is open on `source`. The rows are sliced if the values of `time_column` sort by
    time and the dialect has a checksum. A change in `checksum_columns` makes a slice stale.
    Column names are unquoted.
    """
    select = f"select * from {as_subquery(query)}"
    entries = []
    checksum = database.build_checksum([database.quote(column) for column in checksum_columns])
    if time_column and checksum and (time := _inspect_time_column(database, select, time_column)):
        cutoff_day = time.newest_day - timedelta(days=settings.late_days)
        columns = database.list_columns(select)
        for time_slice in _list_slices(database, select, time, checksum, cutoff_day):
            slice_select = f"{select} where {time_slice.condition}"
            fetch = partial(_dump_slice, source, slice_select, settings, temporary_files)
            fingerprint = digest(repr((columns, time_slice.totals)))
            entries.append(Entry(f"{name}/{time_slice.label}", fingerprint, fetch, ".csv"))
        name += "/recent"
        cutoff_literal = time.format_literal(cutoff_day)
        select += f" where {time.quoted_name} >= {cutoff_literal} or {time.quoted_name} is null"
    path = temporary_files.path()
    database.dump(select, path)
    return [*entries, Entry(name, None, partial(Path, path), ".csv")]


def _dump_slice(
    source: str, select: str, settings: InputSettings, temporary_files: TemporaryFiles
) -> Path:
    """Write a slice as CSV over a new connection, when its entry is fetched.

    A row that has changed since the listing changes the next run's totals, so it is read then.
    """
    path = temporary_files.path()
    with connect(source, settings.encoding) as database:
        database.dump(select, path)
    return path


def _list_slices(
    database: Database, select: str, time: TimeColumn, checksum: str, cutoff_day: date
) -> list[TimeSlice]:
    """Return the slices before `cutoff_day` that have rows.

    They are months in the year of `cutoff_day` and the previous year, and years before that.
    """
    first_year = cutoff_day.year - SLICED_YEAR_COUNT
    recent_years = (cutoff_day.year - 1, cutoff_day.year)
    months = [date(year, month, 1) for year in recent_years for month in range(1, 13)]
    start_days = {str(year): date(year, 1, 1) for year in range(first_year, recent_years[0])}
    start_days |= {f"{month:%Y-%m}": month for month in months if month < cutoff_day}
    labels = [f"before {first_year}", *start_days]
    upper_bounds = [time.format_literal(day) for day in (*start_days.values(), cutoff_day)]
    column = time.quoted_name
    cases = [f"when {column} >= {bound} then {i + 1}" for i, bound in enumerate(upper_bounds)]
    slice_index = f"case {' '.join(reversed(cases))} else 0 end"
    group_terms = ", ".join([slice_index, *database.list_checksum_groups(column)])
    groups = database.fetch_rows(
        f"select {slice_index}, count(*), {checksum} from {as_subquery(select)} "
        f"where {column} < {upper_bounds[-1]} group by {group_terms}"
    )
    slices = []
    for index, (lower_bound, upper_bound) in enumerate(pairwise([None, *upper_bounds])):
        if totals := sorted(row[1:] for row in groups if row[0] == index):
            condition = f"{column} < {upper_bound}"
            if lower_bound:
                condition += f" and {column} >= {lower_bound}"
            slices.append(TimeSlice(labels[index], condition, totals))
    return slices


def _inspect_time_column(database: Database, select: str, column: str) -> TimeColumn | None:
    """Return the format and newest day of `column`, or None if its values do not sort by time."""
    quoted_name = database.quote(column)
    maximum = database.fetch_maximum(select, quoted_name)
    format_literal: Callable[[date], str]
    parse_day: Callable[[str], date]
    if re.match(r"\d{4}-\d\d-\d\d", maximum):
        is_text = _is_text(database, select, quoted_name)
        format_literal = _format_iso_literal if is_text else database.format_date_literal
        parse_day = _parse_iso_day
    elif re.fullmatch(EPOCH_PATTERN, maximum) and not _is_text(database, select, quoted_name):
        units_per_second = 10 ** (len(maximum.split(".")[0]) - 10)
        format_literal = partial(_format_epoch_literal, units_per_second)
        parse_day = partial(_parse_epoch_day, units_per_second)
    else:
        return None
    tomorrow = datetime.now(UTC).date() + timedelta(days=1)
    try:
        newest_day = parse_day(maximum)
        if newest_day >= tomorrow:  # A time in the future must not move the cutoff.
            past_rows = f"{select} where {quoted_name} < {format_literal(tomorrow)}"
            newest_day = parse_day(database.fetch_maximum(past_rows, quoted_name))
    except ValueError:
        return None
    return TimeColumn(quoted_name, newest_day, format_literal) if newest_day.year > 1900 else None


def _parse_iso_day(value: str) -> date:
    return date.fromisoformat(value[:10])


def _format_iso_literal(day: date) -> str:
    return literal(day.isoformat())


def _parse_epoch_day(units_per_second: int, value: str) -> date:
    return datetime.fromtimestamp(float(value) / units_per_second, UTC).date()


def _format_epoch_literal(units_per_second: int, day: date) -> str:
    return str((day - date(1970, 1, 1)).days * 86400 * units_per_second)


def _is_text(database: Database, select: str, quoted_name: str) -> bool:
    values = f"select {quoted_name} from {as_subquery(select)} where {quoted_name} is not null"
    return isinstance(database.fetch_rows(database.limit_rows(values, 1))[0][0], str)
