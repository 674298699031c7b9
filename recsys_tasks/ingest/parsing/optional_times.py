"""Parses the times of an optional role, for which an unreadable value is null and no error."""

from collections.abc import Callable
from contextlib import suppress

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.times import UTC, parse_times
from recsys_tasks.ingest.parsing.values import trim_to_text
from recsys_tasks.ingest.settings import SourceSettings

# A number with fewer digits than 20240131 is neither a date nor a time since 1970.
SHORT_NUMBER = r"^-?\d{1,7}(?:[.,]\d+)?$"


def parse_optional_times(
    raw_times: pl.Series, settings: SourceSettings, is_day_first: Callable[[], bool]
) -> pl.Series:
    """Return `raw_times` as UTC times, with null for each value that is no time.

    The `time_format` setting describes the events' time column. It is tried first, and the
    standard formats are tried for the other values.
    """
    if raw_times.dtype in (pl.Date, pl.Datetime):
        return parse_times(raw_times, raw_times.name, settings, is_day_first)
    texts = trim_to_text(raw_times)
    times = pl.repeat(None, len(texts), dtype=UTC, eager=True)
    if settings.input.time_format not in (None, "seconds"):
        with suppress(InputError):
            times = parse_times(texts, texts.name, settings, is_day_first)
    standard_input = settings.input.model_copy(update={"time_format": None, "decimal": "."})
    standard_settings = settings.model_copy(update={"input": standard_input})
    texts = texts.set(texts.str.contains(SHORT_NUMBER).fill_null(False), None)
    return times.fill_null(parse_times(texts, texts.name, standard_settings, is_day_first))
