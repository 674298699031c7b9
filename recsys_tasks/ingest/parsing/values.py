"""Parses ids and numbers from text. A value that cannot be parsed becomes null."""

import polars as pl

from recsys_tasks.ingest.questions import UnclearSourceError, build_setting_question
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.redaction import sensitive

# What Google Analytics and similar tools report in place of a value.
ANALYTICS_PLACEHOLDERS = [
    *("(not set)", "(none)", "(other)", "(not provided)", "(not available)"),
    *("(data not available)", "(data deleted)", "(unknown)", "(null)", "(blank)", "(empty)"),
]
NULL_SPELLINGS = [
    "",
    "NULL",
    "null",
    "\\N",
    "NaN",
    "nan",
    "None",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaT",
    "undefined",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    *ANALYTICS_PLACEHOLDERS,
]
# A spreadsheet shows a long id like this, and its last digits are gone.
ROUNDED_ID = r"^-?\d(?:[.,]\d+[eE]\+?|[eE]\+)\d+$"
BOOLEAN = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
# Such as `4 stars`, `4.0 out of 5 stars` and `Rated 4/5`.
GRADE = (
    r"(?i)^(?:rated:? )?(?<grade>\d+(?:[.,]\d+)?) ?(?:(?:/|out of|of) ?(?<top>\d+))? ?"
    r"(?:-?stars?(?: rating)?|points?)?$"
)
NUL = "\0"  # Fixed-width exports pad values with it.
SPACES = r"[\s'’]"  # noqa: RUF001


def trim_to_text(values: pl.Series) -> pl.Series:
    """Return the values as trimmed text, with null for spellings such as `NULL` and `N/A`."""
    text = values.cast(pl.String).str.strip_chars_end(NUL).str.strip_chars()
    is_value = ~pl.first().is_in(NULL_SPELLINGS)
    return text.to_frame().select(pl.when(is_value).then(pl.first())).to_series()


def is_placeholder(values: pl.Series) -> pl.Series:
    """Return a mask of the values that are in ANALYTICS_PLACEHOLDERS."""
    return values.cast(pl.String).str.strip_chars().is_in(ANALYTICS_PLACEHOLDERS).fill_null(False)


def normalize_text(column: pl.Expr) -> pl.Expr:
    """Normalises accents and spaces, so that text that looks the same is equal. Blank is null."""
    text = column.cast(pl.String)
    # Normalising is slow, and ASCII does not need it.
    accented = pl.when(text.str.len_bytes() > text.str.len_chars()).then(text)
    normal = accented.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    return pl.coalesce(normal, text).str.strip_chars_end(NUL).str.strip_chars().replace("", None)


def parse_plain_integers(values: pl.Series) -> pl.Series | None:
    """Return the values as Int64 if that loses nothing, such as a leading zero, or else None."""
    if not (values.dtype.is_integer() or values.dtype == pl.String):
        return None
    for subset in values.head(100), values:  # Most text fails early, in the first 100 values.
        integers = subset.cast(pl.Int64, strict=False)
        if integers.null_count() > subset.null_count():
            return None
    if values.dtype == pl.String:
        # Only what sorts before "1" can start with a sign or a zero.
        candidates = values.filter(values < "1")
        if (candidates.cast(pl.Int64).cast(pl.String) != candidates).any():
            return None
    return integers


def parse_ids(values: pl.Series, settings: InputSettings) -> pl.Series:
    """Return the values as Int64 ids if all are plain integers, or else as text.

    Unless `exact_ids` is set, they are trimmed, `17850.0` becomes `17850`, and `NULL` becomes null.
    """
    if (integers := parse_plain_integers(values)) is not None:
        return integers
    if settings.exact_ids:
        text = values.cast(pl.String).replace("", None)
    else:
        text = trim_to_text(values)
        if text.str.contains_any([".0", ",0"]).any():  # a search is far cheaper than a replacement
            text = text.str.replace(r"^(-?\d+)[.,]0{1,2}$|^(-?\d+)\.0{4,}$", "$1$2")
    return text if (integers := parse_plain_integers(text)) is None else integers


def parse_numbers(
    values: pl.Series, location: str, settings: InputSettings, separator: str
) -> pl.Series:
    """Parse Float64 from numbers with either decimal mark or grouped digits, H:MM:SS or yes/no.

    `location` names the column in errors. `separator` is the file's field separator: a semicolon
    suggests decimal commas.
    """
    if values.dtype != pl.String:
        return _replace_out_of_range(values.cast(pl.Float64, strict=False))
    plain = values.cast(pl.Float64, strict=False)
    may_group_by_points = settings.decimal == "," or separator == ";"
    if plain.null_count() == values.null_count() and not may_group_by_points:
        return _replace_out_of_range(plain)
    text = trim_to_text(values).str.normalize("NFKC").str.replace("\u2212", "-")
    mark = settings.decimal or _infer_decimal_mark(text, location, separator)
    group = r"\." if mark == "," else ","
    is_grouped = text.str.contains(
        rf"^[-+]?[1-9]\d{{0,2}}(?:(?:{group}|{SPACES})\d{{3}})+(?:[.,]\d*)?$"
    )
    text = text.str.replace_all(f"{group}|{SPACES}", "").zip_with(is_grouped.fill_null(False), text)
    result = text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
    if result.null_count() > text.null_count():
        clock = text.str.extract_groups(r"^(\d+):(\d\d):(\d\d(?:\.\d+)?)$").struct.unnest()
        hours, minutes, seconds = clock.cast(pl.Float64)
        booleans = text.str.to_lowercase().replace_strict(BOOLEAN, default=None)
        result = result.fill_null(hours * 3600 + minutes * 60 + seconds).fill_null(booleans)
    return _replace_out_of_range(result)


def parse_ratings(
    values: pl.Series, location: str, settings: InputSettings, separator: str
) -> pl.Series:
    """Parse numbers, and ratings in words such as `4 out of 5 stars`.

    A rating with a different maximum from most others, such as 7/10 among 4/5, becomes null.
    """
    parsed = parse_numbers(values, location, settings, separator)
    if parsed.null_count() == values.null_count():
        return parsed
    scale_maximum = pl.col("top")
    parts = trim_to_text(values).str.extract_groups(GRADE).struct.unnest()
    grade = pl.when(
        scale_maximum.is_null() | (scale_maximum == scale_maximum.drop_nulls().mode().min())
    ).then("grade")
    return parsed.fill_null(parts.select(grade.str.replace(",", ".").cast(pl.Float64)).to_series())


def with_decimal_mark_from(values: pl.Series, settings: InputSettings) -> InputSettings:
    """Return the settings with the decimal mark that `values` show, unless one is set already.

    Ratings such as 4,5 show how to read a quantity such as 1.234 beside them.
    """
    if settings.decimal or values.dtype != pl.String:
        return settings
    marks = values.unique().str.extract(r"^\d+([.,])\d\d?$").drop_nulls().unique()
    return settings.model_copy(update={"decimal": marks[0]}) if len(marks) == 1 else settings


def _infer_decimal_mark(text: pl.Series, location: str, separator: str) -> str:
    """Return the decimal mark that the values use, or raises InputError if it is ambiguous."""
    matches_either_mark = text.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
    unambiguous = text.filter(~matches_either_mark)
    comma_count = unambiguous.str.contains(r"^[^,]*\d,\d+(?:[eE].*)?$|\.\d{3}\.\d{3}$").sum()
    point_count = unambiguous.str.contains(r"^[^.]*\d\.\d+(?:[eE].*)?$|,\d{3},\d{3}$").sum()
    ambiguous = text.filter(matches_either_mark & (text.str.contains(",") | (separator == ";")))
    if len(ambiguous) and not comma_count and not point_count:
        marks = {".": "1,234 is over a thousand", ",": "1.234 is over a thousand"}
        raise UnclearSourceError(
            f"{location}: {sensitive(ambiguous[0])} could have decimals or thousands.",
            [build_setting_question("Which is the decimal mark?", "decimal", marks)],
        )
    return (
        ","
        if comma_count and (comma_count >= point_count or not matches_either_mark.any())
        else "."
    )


def _replace_out_of_range(values: pl.Series) -> pl.Series:
    """Replaces with null the values that the lake's 32-bit floats cannot hold."""
    is_in_range = values.abs() < 1e38
    return values if is_in_range.all() else values.set(~is_in_range.fill_null(True), None)
