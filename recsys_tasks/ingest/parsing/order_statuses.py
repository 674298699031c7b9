"""Parses the `status` role: status labels, or a void flag or void time such as `cancelled_at`."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import polars as pl

from recsys_tasks.ingest.parsing import values
from recsys_tasks.ingest.parsing.optional_times import parse_optional_times
from recsys_tasks.ingest.settings import FURTHER_STATUS_ROLES, SourceSettings
from recsys_tasks.ingest.vocabulary.statuses import is_void_header, is_void_status, parse_flag

STATUS_ROLES = ("status", *FURTHER_STATUS_ROLES)
MAX_STATUS_LENGTH = 100
ISO_DATE = r"^\d{4}-\d\d-\d\d"
# Databases write times such as 1970-01-01 and 9999-12-31 for "never".
MIN_VOID_TIME = datetime(1971, 1, 1, tzinfo=UTC)
MAX_VOID_TIME_AHEAD = timedelta(days=365)


def merge_statuses(
    raw_columns: list[pl.Series], settings: SourceSettings, is_day_first: Callable[[], bool]
) -> dict[str, pl.Series]:
    """Return the statuses of the first of `raw_columns`, but void where another one is."""
    merged = _parse_statuses(raw_columns[0], settings, is_day_first)
    for raw_statuses in raw_columns[1:]:
        columns = _parse_statuses(raw_statuses, settings, is_day_first)
        statuses = columns.pop("status")
        labels = statuses.drop_nulls().unique()
        void_labels = [
            label for label in labels if label == raw_statuses.name or is_void_status(label)
        ]
        is_void = statuses.is_in(void_labels).fill_null(False)
        merged = columns | merged | {"status": statuses.zip_with(is_void, merged["status"])}
    return merged


def _parse_statuses(
    raw_statuses: pl.Series, settings: SourceSettings, is_day_first: Callable[[], bool]
) -> dict[str, pl.Series]:
    """Return the column `status`, and `voided_at` if `raw_statuses` has times.

    Under a header such as `is_cancelled` or `refunded_at`, the status of a row with a true flag or
    a time is that header, and that of a row with a false flag is null.
    """
    header = raw_statuses.name
    labels = _normalize_labels(raw_statuses.cast(pl.String))
    if settings.input.interactions.void_statuses is not None or not is_void_header(header):
        return {"status": labels}
    times = parse_optional_times(raw_statuses, settings, is_day_first)
    has_void_time = pl.col("time").is_between(
        MIN_VOID_TIME, datetime.now(UTC) + MAX_VOID_TIME_AHEAD
    )
    is_time = pl.col("time").is_not_null() | pl.col("label").str.contains(ISO_DATE)
    flag = parse_flag(pl.col("label"))
    columns = pl.DataFrame({"label": labels, "time": times}).select(
        status=pl.when(flag | has_void_time)
        .then(pl.lit(header))
        .when(flag.is_null() & ~is_time)
        .then("label"),
        voided_at=pl.when(has_void_time).then("time"),
    )
    if not columns["voided_at"].count():
        columns = columns.drop("voided_at")
    return columns.to_dict()


def _normalize_labels(texts: pl.Series) -> pl.Series:
    """Return `texts` trimmed, with `3.0` as `3`. Each distinct value is normalized once."""
    distinct_texts = texts.drop_nulls().unique()
    label = values.normalize_text(pl.first()).str.replace(r"^(-?\d+)\.0+$", "$1")
    label = label.str.head(MAX_STATUS_LENGTH)
    labels = values.trim_to_text(distinct_texts).to_frame().select(label).to_series()
    return texts if labels.equals(distinct_texts) else texts.replace(distinct_texts, labels)
