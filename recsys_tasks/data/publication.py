"""The times at which the catalogue's items became available: the `published` role."""

from datetime import datetime

import numpy as np
import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.optional_times import parse_optional_times
from recsys_tasks.ingest.parsing.times import UTC, infer_day_first
from recsys_tasks.ingest.settings import SourceSettings

YEAR = r"^\s*(19\d\d|20\d\d)(?:\.0+)?\s*$"


def parse_publication_times(
    catalogue: pl.DataFrame, attribute_names: list[str], settings: SourceSettings
) -> pl.Series | None:
    """Return each row's publication time in `settings.timezone`, or null where it is unreadable.

    Of `attribute_names`, the first with a time counts. Returns None if there are no names.
    """
    if not attribute_names:
        return None
    times = pl.repeat(None, catalogue.height, dtype=UTC, eager=True)
    for name in attribute_names:
        if name in catalogue.columns:  # An older snapshot may lack the column.
            times = times.fill_null(_parse_column(catalogue[name], settings))
    return times.dt.convert_time_zone(settings.timezone)


def is_published_by(times: pl.Series | None, cutoff_time: datetime, default: bool) -> np.ndarray:
    """Return a mask of the `times` up to `cutoff_time`. It is `default` where there is no time."""
    if times is None:
        return np.array(default)
    is_published = times.dt.epoch("us") <= round(cutoff_time.timestamp() * 1e6)
    return is_published.fill_null(default).to_numpy()


def _parse_column(column: pl.Series, settings: SourceSettings) -> pl.Series:
    """Parse one attribute. A year is its 1 January, and a date of ambiguous order is null."""
    if column.dtype.is_nested():
        return pl.repeat(None, len(column), dtype=UTC, eager=True)
    day_first = settings.input.day_first
    if not column.dtype.is_temporal():
        column = column.cast(pl.String).str.replace(YEAR, "$1-01-01")
    try:
        if day_first is None:
            day_first = infer_day_first([column], column.name, None)
    except InputError:
        day_first_times = parse_optional_times(column, settings, lambda: True)
        month_first_times = parse_optional_times(column, settings, lambda: False)
        return day_first_times.set(day_first_times.ne_missing(month_first_times), None)
    return parse_optional_times(column, settings, lambda: bool(day_first))
