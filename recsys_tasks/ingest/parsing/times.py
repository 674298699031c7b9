"""Parses times from text and numbers into UTC. A value that cannot be parsed becomes null."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.values import parse_numbers, trim_to_text
from recsys_tasks.ingest.questions import UnclearSourceError, build_setting_question
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.redaction import sensitive

UTC = pl.Datetime("us", "UTC")
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = f"(?:{'|'.join(MONTHS)})[a-z]*"
DATE_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>\d{{1,4}}|{MONTH})(?:st|nd|rd|th)?[-/. ]+(?<b>\d{{1,2}}|{MONTH})(?:st|nd|rd|th)?"
    r"[-/., ]+(?<c>\d{4}|\d{1,2})"
    r"(?:(?:t|,? +|:| at )(?<hour>\d{1,2})"
    r"(?::(?<minute>\d\d)(?::(?<second>\d\d)(?<fraction>[.,]\d+)?)?)?"
    r" ?(?<meridiem>[ap]m)?)? ?(?<utc>z|utc|gmt)? ?"
    r"(?:(?<sign>[-+])(?<offset_hours>\d\d):?(?<offset_minutes>\d\d)?)?$"
)
# As `date` prints it: Tue Apr 03 18:00:09 +0000 2012.
YEAR_AFTER_CLOCK = r"^([a-z]{3} [a-z]{3} +\d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$"
# RFC 2822's zone names, and others that denote one offset. CST, also China's, is in DATE_REWRITES.
ZONE_OFFSETS = {
    **{"ut": "+00", "est": "-05", "edt": "-04", "cdt": "-05", "mst": "-07", "mdt": "-06"},
    **{"pst": "-08", "pdt": "-07", "wet": "+00", "west": "+01", "cet": "+01", "cest": "+02"},
    **{"eet": "+02", "eest": "+03", "jst": "+09", "kst": "+09", "aest": "+10", "aedt": "+11"},
}
# Each pattern and its replacement turn one spelling into a spelling of DATE_PATTERN.
DATE_REWRITES = (
    (YEAR_AFTER_CLOCK, "$1 $3 $2"),
    # A zone's name after its offset: JavaScript, RFC 2822, Java and Go write one.
    (r"(:\d\d(?:\.\d+)? ?(?:z|(?:gmt)?[-+][\d:]{4,5}))(?: ?\(.*\)|\[.*\]| [a-z]{3,5})$", "$1"),
    (r"(gmt|utc)([-+])(\d(?::\d\d)?)$", "${1}${2}0${3}"),
    (r"^([a-z]{3}, .*) cst$", "$1 -06"),
    (r"([ap])\.m\.", "${1}m"),
    (r" ?(?:(?:星期|周)\S|\([月火水木金土日]\))", ""),  # the day of the week
    (r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?(\d.*)?$", "$1-$2-$3 $4"),
)
YEAR_LAST = r"^\D*(\d{1,2})[-/. ]+(\d{1,2})[-/., ]+(\d{2,4})"
EXCEL_UNIX_EPOCH_DAY = 25569  # Excel's day number for 1 January 1970


class AmbiguousDatesError(UnclearSourceError):
    """A file does not show the order of day and month. Another file of its table still may."""


def infer_day_first(
    batches: Iterable[pl.Series], location: str, known_order: bool | None
) -> bool | None:
    """Return whether dates such as 01/02/2024 start with the day, or None if nothing shows it.

    Raises AmbiguousDates if the order matters and `known_order`, the order from elsewhere, is None.
    """
    example = None
    for values in batches:
        text = values.cast(pl.String).unique(maintain_order=True)
        groups = text.str.extract_groups(YEAR_LAST).struct.unnest()
        first, second, year = groups.cast(pl.Int32, strict=False)
        if (year < 32).any() and (first > 12).any() and year.n_unique() > first.n_unique():
            example = sensitive(text.filter(first > 12)[0])
            formats = {"%y-%m-%d": "the year first", "%d-%m-%y": "the day first"}
            question = build_setting_question("What is their format?", "time_format", formats)
            question = replace(question, allows_text=True)
            summary = f"{location}: dates such as {example} may start with the year."
            raise UnclearSourceError(summary, [question])
        day_first_count = ((first > 12) & (second <= 12)).sum()
        month_first_count = ((second > 12) & (first <= 12)).sum()
        if day_first_count or month_first_count:
            return day_first_count > month_first_count
        example = example or next(iter(text.filter(first != second)), None)
    if example and known_order is None:
        orders = {True: "the day comes first", False: "the month comes first"}
        raise AmbiguousDatesError(
            f"{location}: day and month cannot be told apart in dates such as "
            f"{sensitive(example)}.",
            [build_setting_question("Does the day come first?", "day_first", orders)],
        )
    return None


def parse_times(
    values: pl.Series, location: str, settings: SourceSettings, day_first: Callable[[], bool]
) -> pl.Series:
    """Return the values as UTC times. `location` names the file in errors.

    `day_first` is called only if there are dates such as 01/02/2024.
    """
    times = _parse_column(values, location, settings, day_first)
    # Times before 1900 are placeholders, such as 0001-01-01.
    is_placeholder = times < datetime.fromisoformat("1900-01-01T00:00Z")
    return times.scatter(is_placeholder.arg_true(), None) if is_placeholder.any() else times


def depends_on_timezone(
    values: pl.Series, settings: SourceSettings, day_first: Callable[[], bool]
) -> bool:
    """Return whether valid raw times are local: they name no zone, and are no Unix times."""
    try:
        utc_times, tokyo_times = (
            _parse_column(values, "", settings.model_copy(update={"timezone": zone}), day_first)
            for zone in ("UTC", "Asia/Tokyo")
        )
    except InputError:  # a small number, which the rest of its column showed to be seconds
        return False
    return not utc_times.equals(tokyo_times)


def _parse_column(
    values: pl.Series, location: str, settings: SourceSettings, day_first: Callable[[], bool]
) -> pl.Series:
    """Parse a column of times, trying the fast formats before the general parser."""
    zone = settings.timezone
    pattern = settings.input.time_format
    if values.dtype in (pl.Date, pl.Datetime):
        return to_utc(values, zone)
    if pattern and "%" in pattern:
        return to_utc(trim_to_text(values).str.to_datetime(pattern, strict=False), zone)
    numeric = values.cast(pl.Int64, strict=False) if not values.dtype.is_float() else values
    if numeric.null_count() == values.null_count():
        return _parse_numeric_times(numeric, location, settings)
    for iso_format in ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z"):
        if values.dtype == pl.String and values.head(1).str.contains(r"^\d{4}-").all():
            if values.head(1).str.to_datetime(iso_format, strict=False).has_nulls():
                continue
            parsed = values.str.to_datetime(iso_format, strict=False, time_unit="us")
            if parsed.null_count() == values.null_count() and (parsed.dt.year() > 999).all():
                return to_utc(parsed, zone)
    text = trim_to_text(values)
    distinct = text.drop_nulls().unique()
    times = parse_date_text(distinct, zone, distinct.str.contains(YEAR_LAST).any() and day_first())
    if times.has_nulls():
        numeric = parse_numbers(distinct.str.replace(".*:.*", ""), location, settings.input, ",")
        times = times.fill_null(_parse_numeric_times(numeric, location, settings))
    return text.replace_strict(distinct, times, default=None, return_dtype=UTC)


def to_utc(values: pl.Series, zone: str) -> pl.Series:
    """Convert times to UTC. Those without a time zone are taken to be in `zone`."""
    if getattr(values.dtype, "time_zone", None):
        return values.dt.convert_time_zone("UTC").cast(UTC)
    naive = values.cast(pl.Datetime("us"))
    local = naive.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    if local.null_count() > naive.null_count():
        # A time in the hour that the clocks skip is read as an hour later.
        later = naive.dt.offset_by("1h")
        local = local.fill_null(
            later.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        )
    return local.dt.convert_time_zone("UTC")


def _parse_numeric_times(values: pl.Series, location: str, settings: SourceSettings) -> pl.Series:
    """Parse numbers as times since 1970, as dates such as 20240131, or as Excel day numbers.

    The unit of a time since 1970, from seconds to nanoseconds, follows from its size.
    """
    time_format = settings.input.time_format
    zone = settings.timezone
    if time_format == "excel":
        seconds = ((values.cast(pl.Float64) - EXCEL_UNIX_EPOCH_DAY) * 86400).round()
        return to_utc((seconds * 1e6).cast(pl.Int64, strict=False).cast(pl.Datetime("us")), zone)
    if not time_format and values.count() and values.is_between(25_000, 60_000).all():
        units = {"excel": "days since 1900", "seconds": "seconds since 1970"}
        raise UnclearSourceError(
            f"{location}: {sensitive(values.drop_nulls()[0])} could be a spreadsheet's day "
            "number or seconds since 1970.",
            [build_setting_question("Which is it?", "time_format", units)],
        )
    if not time_format and values.count() and values.is_between(1900, 2100).all():
        summary = f"{location}: times such as {sensitive(values.drop_nulls()[0])} look like years."
        raise UnclearSourceError(
            f"{summary} Read the events without times:",
            [],
            "interactions",
            settings.input,
            {"time": ""},
        )
    if values.is_between(10**8, 10**11).all():
        return (values * 1_000_000).cast(pl.Int64).cast(UTC)
    epoch_value = pl.first()
    microseconds = (
        pl.when(epoch_value < -(10**10))
        .then(None)
        .when(epoch_value < 10**11)
        .then(epoch_value * 1_000_000)
        .when(epoch_value < 10**14)
        .then(epoch_value * 1000)
        .when(epoch_value < 10**17)
        .then(epoch_value)
        .otherwise(epoch_value // 1000)
    )
    epoch_times = (
        values.to_frame().select(microseconds.cast(pl.Int64, strict=False).cast(UTC)).to_series()
    )
    is_date = values.is_between(19e6, 21e6) | values.is_between(19e12, 21e12)
    if time_format or not is_date.any():
        return epoch_times
    digits = values.cast(pl.Int64, strict=False).cast(pl.String).str.pad_end(14, "0")
    calendar_times = to_utc(digits.str.to_datetime("%Y%m%d%H%M%S", strict=False), zone)
    return calendar_times.zip_with(is_date.fill_null(False), epoch_times)


def extract_date_parts(text: pl.Series) -> pl.Series:
    """Return a struct of the groups of DATE_PATTERN, which are null where the text is no date."""
    lowercase = text.str.normalize("NFKC").str.to_lowercase()
    parts = lowercase.str.extract_groups(DATE_PATTERN)
    if parts.struct.field("a").null_count() == text.null_count():
        return parts
    for pattern, replacement in DATE_REWRITES:
        lowercase = lowercase.str.replace(pattern, replacement)
    zone_names = lowercase.str.extract(r" ([a-z]+)$")
    offsets = zone_names.replace_strict(ZONE_OFFSETS, default=None, return_dtype=pl.String)
    with_offsets = lowercase.str.replace(r"[a-z]+$", "") + offsets
    return with_offsets.fill_null(lowercase).str.extract_groups(DATE_PATTERN)


def parse_date_text(text: pl.Series, zone: str, day_first: bool) -> pl.Series:
    """Parse dates and times written as text, such as `3 Apr 2012 6:00 pm`, into UTC."""
    parts = extract_date_parts(text)

    def parse_group(name: str) -> pl.Expr:
        month = pl.col(name).str.head(3).replace_strict(MONTHS, range(1, 13), default=None)
        return pl.coalesce(pl.col(name).cast(pl.Int64, strict=False), month, 0)

    first = parse_group("a")
    second = parse_group("b")
    third = parse_group("c")
    year_first = pl.col("a").str.contains(r"^\d{4}$")
    month_first = pl.col("a").str.contains(MONTH) | ~(pl.col("b").str.contains(MONTH) | day_first)
    century = pl.when(third > 99).then(0).when(third < 69).then(2000).otherwise(1900)
    date = (
        pl.when(year_first)
        .then(pl.format("{}-{}-{}", first, second, third))
        .when(month_first)
        .then(pl.format("{}-{}-{}", third + century, first, second))
        .otherwise(pl.format("{}-{}-{}", third + century, second, first))
    )
    am_pm = pl.col("meridiem")
    hour = parse_group("hour")
    hour = pl.when(am_pm.is_null()).then(hour).otherwise(hour % 12 + (am_pm == "pm") * 12)
    fraction = pl.col("fraction").str.replace(",", ".").fill_null("")
    iso_text = pl.format(
        "{} {}:{}:{}{}", date, hour, parse_group("minute"), parse_group("second"), fraction
    )
    offset = (parse_group("offset_hours") * 60 + parse_group("offset_minutes")) * pl.when(
        sign="-"
    ).then(-1).otherwise(1)
    naive, shift, is_zoned = parts.struct.unnest().select(
        naive=iso_text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False, time_unit="us"),
        shift=pl.duration(minutes=offset),
        is_zoned=pl.col("utc").is_not_null() | pl.col("sign").is_not_null(),
    )
    return to_utc(naive - shift, "UTC").zip_with(is_zoned, to_utc(naive, zone))
