"""Orders files by age, and recognises the files that are versions of one another."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from recsys_tasks.ingest.source_entry import strip_rotation
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.spelling import to_snake_case

DELTA_WORDS = r"deltas?|updates?|changes?|changed|incr|incremental|increments?|diffs?|patch"
MONTH = r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
MONTH += r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
VERSION_WORDS = re.compile(
    rf"{DELTA_WORDS}|{MONTH}|(mon|tues?|wed|wednes|thu|thurs|fri|sat|satur|sun)(day)?"
    r"|full|latest|current|recent|before|daily|snapshot|new|old|final|copy|v"
)
RANDOM_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}")
YEAR, TWO_DIGITS, GAP = r"((?:19|20)\d\d)", r"(\d\d)", r"(?:[-_./]|/\w+=)?"
YEAR_FIRST = re.compile(rf"(?<!\d){YEAR}{GAP}{TWO_DIGITS}{GAP}{TWO_DIGITS}")
YEAR_LAST = re.compile(rf"(?<!\d){TWO_DIGITS}{GAP}{TWO_DIGITS}{GAP}{YEAR}")
SHORT_YEAR = re.compile(rf"(?<!\d){TWO_DIGITS}[-_.]?{TWO_DIGITS}[-_.]?{TWO_DIGITS}(?!\d)")
DAY_MONTH = re.compile(rf"(?<!\d)(\d\d?){GAP}([a-z]{{3}})[a-z]*{GAP}{YEAR}", re.IGNORECASE)
NO_YEAR = re.compile(rf"(?<!\d){TWO_DIGITS}[-_.]?{TWO_DIGITS}(?!\d)")
MONTHLY = re.compile(rf"(?<!\d){YEAR}{GAP}{TWO_DIGITS}(?!\d)")
NameDate = tuple[int, ...]  # the day's number, then any later digits of the name, such as a time


def get_series(file: SourceFile) -> str:
    """Return what the names of a file's versions and shards have in common.

    That is the path without its suffix, numbers, random ids and words such as `latest`.
    """
    stem = re.sub(r"\.\w+$", "", strip_rotation(RANDOM_ID.sub("", file.path)))
    words = re.findall(r"[^\W\d_]+", to_snake_case(stem))
    return "_".join(word for word in words if not VERSION_WORDS.fullmatch(word))


def is_named_delta(file: SourceFile) -> bool:
    """Return whether the file's path has a word such as `delta` or `updates`."""
    return bool(re.search(rf"(?<![a-z])({DELTA_WORDS})(?![a-z])", to_snake_case(file.path)))


def sort_oldest_first[F: SourceFile](files: Sequence[F], sort_key: Callable[[F], Any]) -> list[F]:
    """Sort files by `sort_key`, then reorders those with dates in their names by those dates."""
    order = sorted(files, key=lambda file: (sort_key(file), file.name))
    for dates in _group_comparable_dates(files):
        positions = [position for position, file in enumerate(order) if file.name in dates]
        get_runs_by_date = sorted(
            (order[position] for position in positions), key=lambda file: dates[file.name]
        )
        for position, file in zip(positions, get_runs_by_date, strict=True):
            order[position] = file
    return order


def parse_days_in_names(files: Sequence[SourceFile]) -> dict[str, int]:
    """Return the ordinal of the day in each file's name, for the names that have a date."""
    return {
        name: date[0] for dates in _group_comparable_dates(files) for name, date in dates.items()
    }


def _group_comparable_dates(files: Sequence[SourceFile]) -> list[dict[str, NameDate]]:
    """Return the dates in file names, in groups within which they can be compared.

    Dates such as 2024-01-31 form one group across all series. Any other form could be a number that
    is no date, so it counts only if every such name in the series fits it.
    """
    full_dates = {
        f.name: date for f in files if (date := _parse_date_in_name(f, YEAR_FIRST, "%Y%m%d"))
    }
    series: dict[str, list[SourceFile]] = {}
    for file in files:
        if file.name not in full_dates and re.search(r"\d\d", file.path):
            series.setdefault(get_series(file), []).append(file)
    return [full_dates, *map(_parse_series_dates, series.values())]


def _parse_series_dates(files: list[SourceFile]) -> dict[str, NameDate]:
    """Return each file's date, if one format fits all the names and gives an unambiguous order."""

    def parse_all(pattern: re.Pattern, date_format: str) -> dict[str, NameDate]:
        dates = {
            f.name: date for f in files if (date := _parse_date_in_name(f, pattern, date_format))
        }
        return dates if len(dates) == len(files) else {}

    day_first, month_first = parse_all(YEAR_LAST, "%d%m%Y"), parse_all(YEAR_LAST, "%m%d%Y")
    if (
        day_first
        and month_first
        and sorted(day_first, key=day_first.__getitem__)
        != sorted(month_first, key=month_first.__getitem__)
    ):
        return {}
    if (
        by_name := day_first
        or month_first
        or parse_all(DAY_MONTH, "%d%b%Y")
        or parse_all(MONTHLY, "%Y%m")
    ):
        return by_name
    # In names such as 260301 and 260302, the year comes first if the first two digits are constant.
    if len({re.sub(r"\D", "", file.path)[:2] for file in files}) == 1 and (
        by_name := parse_all(SHORT_YEAR, "%y%m%d")
    ):
        return by_name
    by_name = parse_all(NO_YEAR, "%m%d") or parse_all(NO_YEAR, "%d%m")
    days = sorted(date[0] for date in by_name.values())
    if not days or days[-1] - days[0] <= 270:
        return by_name
    # A gap of nine months means that the names cross New Year. Without such a gap, they may cover
    # a whole year, and then its start is unknown.
    last_before_gap = next((day for day, later in pairwise(days) if later - day > 270), None)
    if last_before_gap is None:
        return {}
    return {
        name: (day + 366 * (day <= last_before_gap), *rest)
        for name, (day, *rest) in by_name.items()
    }


def _parse_date_in_name(file: SourceFile, pattern: re.Pattern, date_format: str) -> NameDate | None:
    """Return the date that `pattern` finds in the file's path, or None if none is valid."""
    name = RANDOM_ID.sub("", file.path)
    if not (match := pattern.search(name)):
        return None
    text = "".join(match.groups())
    try:
        # Without a year, any leap year will do.
        day = datetime.strptime(
            *(
                (text, date_format)
                if "%y" in date_format.lower()
                else (text + "2000", date_format + "%Y")
            )
        )
    except ValueError:
        return None
    return day.toordinal(), *map(int, re.findall(r"\d+", name[match.end() :]))
