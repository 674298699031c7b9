"""Adds the columns that only complete a role, such as the time of day beside a date."""

from contextlib import suppress
from functools import partial

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.times import parse_times
from recsys_tasks.ingest.schema_inference.column_profile import (
    NEARLY_ALL,
    SUBSAMPLE_SIZE,
    compute_true_fraction,
)
from recsys_tasks.ingest.schema_inference.reading import FIXED_SCORE, ColumnPath, Reading
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.ingest.vocabulary.header_scores import score_header
from recsys_tasks.ingest.vocabulary.header_splitting import split_header
from recsys_tasks.ingest.vocabulary.score_levels import LIKELY
from recsys_tasks.ingest.vocabulary.spelling import to_name_key
from recsys_tasks.ingest.vocabulary.value_headers import LATER_STEP_TIME, is_event_value
from recsys_tasks.ingest.vocabulary.words import CHANGE_TIMES

MAX_STEP_HOURS = 90 * 24
DATE_PARTS = ("year", "month", "day")


def add_attribute_companions(reading: Reading) -> None:
    """Add the time of a row's last change, and the title of items whose id is their title."""
    for path in sorted(reading.list_free_paths(), key=lambda path: to_name_key(path.column)):
        if to_name_key(path.column) in CHANGE_TIMES:
            reading.roles.setdefault("changed", path)
    item = reading.roles.get("item")
    if reading.kind == "items" and item and score_header("title", item.column):
        reading.roles.setdefault("title", item)


def complete_time(reading: Reading, paths: list[ColumnPath]) -> None:
    """Give a date its time of day from `paths`. Without a date, use a year, month and day."""
    date = reading.roles.get("time")
    if date is None:
        by_words = {(path.references, split_header(path.column)): path for path in paths}
        for references in dict.fromkeys(path.references for path in paths):
            if all((references, (part,)) in by_words for part in DATE_PARTS):
                reading.roles |= {part: by_words[references, (part,)] for part in DATE_PARTS}
                return
        return
    if date.profile.has_time_of_day:
        return
    # `order_time` completes `order_date`, and `time` completes any date.
    date_words = split_header(date.column)
    is_named_date = not {"date", "dat", "day"}.isdisjoint(date_words)
    clock_words = {"time", "hour", "of", "day", *date_words}
    for path in (path for path in paths if path.references == date.references):
        words = split_header(path.column)
        is_named_clock = "time" in words and is_named_date and clock_words.issuperset(words)
        if is_named_clock and (path.profile.is_clock_time or path.profile.is_empty):
            reading.roles["clock"] = path
            return
        if reading.scores["time"] != FIXED_SCORE and _is_finer_time(path, date):
            reading.roles["time"] = path
            return


def _is_finer_time(path: ColumnPath, date: ColumnPath) -> bool:
    """Return whether `path` has times of day, within a day of the dates in `date`."""
    score = score_header("time", path.column)
    if score < 0 or score == LATER_STEP_TIME or not path.profile.is_time:
        return False
    if not path.profile.has_time_of_day:
        return False
    return _lags_within(path, date, -14, 36)


def find_earliest_time(paths: list[ColumnPath]) -> list[ColumnPath]:
    """Return the one of `paths` that the others follow within weeks, as a return follows a loan."""
    return [
        path
        for path in paths
        if all(_lags_within(other, path, 1, MAX_STEP_HOURS) for other in paths if other != path)
    ]


def _lags_within(path: ColumnPath, start: ColumnPath, min_hours: int, max_hours: int) -> bool:
    """Return whether nearly all times of `path` are `min_hours` to `max_hours` after `start`."""
    if path.table is not start.table:
        return False
    for is_day_first in False, True:
        with suppress(InputError):
            times, start_times = (
                parse_times(
                    values.head(SUBSAMPLE_SIZE), "", SourceSettings(), partial(bool, is_day_first)
                )
                for values in (path.profile.values, start.profile.values)
            )
            hours = (times - start_times).dt.total_hours().drop_nulls()
            if compute_true_fraction(hours.is_between(min_hours, max_hours)) >= NEARLY_ALL:
                return True
    return False


def add_rating_condition(reading: Reading, was_conditional: bool) -> None:
    """Record that a column such as `event_value` is a rating only in events such as `rated`."""
    if not {"rating", "event"} <= reading.roles.keys():
        return
    event = reading.roles["event"]
    is_value = is_event_value(split_header(reading.roles["rating"].column))
    is_conditional = event.profile.has_rating_events or reading.scores["rating"] == LIKELY
    if was_conditional or (is_value and is_conditional):
        reading.roles["rated_if"] = event
