"""Measures the sampled values of one column. No measurement depends on the header."""

from contextlib import suppress
from functools import cached_property

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.times import extract_date_parts
from recsys_tasks.ingest.parsing.values import parse_ids, parse_ratings, trim_to_text
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.vocabulary.event_types import RATING_EVENT, is_known_type
from recsys_tasks.ingest.vocabulary.statuses import is_known_status, is_void_status

NEARLY_ALL = 0.9
SUBSAMPLE_SIZE = 1000
MAX_LABEL_COUNT = 50
CLOCK_TIME = r"(?i)^\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?$"
EPOCH_TIME = r"^(?:[89]\d{8}|1\d{9})(?:\d{3})*(?:\.\d+)?$"  # seconds to nanoseconds, since 1995
COMPACT_DATE = r"^(?:19|20)\d\d[01]\d[0-3]\d(?:\d{6})?$"


class ColumnProfile:
    """The sampled `values` of one column. Each measurement is computed when it is first used."""

    def __init__(self, values: pl.Series) -> None:
        self.values = to_text(values) if values.dtype.is_nested() else values

    @cached_property
    def text(self) -> pl.Series:
        """The non-null values, as trimmed text."""
        return trim_to_text(self.values).drop_nulls()

    @cached_property
    def subsample(self) -> pl.Series:
        """At most SUBSAMPLE_SIZE random values as text, which is few enough for slow tests."""
        present = self.values.drop_nulls()
        if len(present) > SUBSAMPLE_SIZE:
            present = present.sample(SUBSAMPLE_SIZE, seed=0)
        return trim_to_text(present).drop_nulls()

    @cached_property
    def distinct_count(self) -> int:
        return self.text.n_unique()

    @property
    def is_empty(self) -> bool:
        return self.subsample.is_empty()

    @property
    def filled_fraction(self) -> float:
        return len(self.text) / max(len(self.values), 1)

    def describe(self) -> str:
        """Return the distinct count and up to three values, for a question."""
        if self.is_empty:
            return "empty"
        examples = self.text.unique(maintain_order=True).head(3).str.head(40)
        text = " | ".join(examples.str.replace_all(r"\s+", " "))
        return f"{self.distinct_count:,} distinct in {len(self.values):,} rows: {text}"

    def match_fraction(self, pattern: str) -> float:
        """Return the fraction of the values that match the regular expression `pattern`."""
        return compute_true_fraction(self.subsample.str.contains(pattern))

    @cached_property
    def numbers(self) -> pl.Series:
        """The subsample as numbers, or an empty series unless nearly all values are numbers.

        Durations, true and false count as numbers.
        """
        for settings in InputSettings(), InputSettings(decimal="."):  # 1,234 is a number either way
            with suppress(InputError):
                parsed = parse_ratings(self.subsample, "", settings, ",").drop_nulls()
                return parsed if len(parsed) >= NEARLY_ALL * len(self.subsample) else parsed.clear()
        return pl.Series(dtype=pl.Float64)

    @property
    def is_numeric(self) -> bool:
        return not self.numbers.is_empty()

    @property
    def is_varied_number(self) -> bool:
        return self.is_numeric and self.distinct_count > 1

    @property
    def is_flag(self) -> bool:
        """Whether the values vary and are all -1, 0 or 1."""
        return self.is_varied_number and self.numbers.is_in([-1.0, 0.0, 1.0]).all()

    @property
    def is_grade(self) -> bool:
        """Whether the values fit a short rating scale: whole or half steps up to 10."""
        doubled = self.numbers * 2
        fits = (doubled.abs() <= 20) & (doubled == doubled.round())
        return self.is_varied_number and compute_true_fraction(fits) >= 0.98 and not self.is_flag

    @property
    def is_right_skewed(self) -> bool:
        """Whether the mean is in the lowest third of the range, as for counts and not ratings."""
        numbers = self.numbers.to_numpy()
        return bool(numbers.mean() < numbers.min() + (numbers.max() - numbers.min()) / 3)

    @property
    def is_money(self) -> bool:
        """Whether most values are numbers, with or without a currency."""
        return self.match_fraction(r"^\W{0,3}\p{L}{0,3}\W{0,3}\d") > 0.5

    @cached_property
    def is_date(self) -> bool:
        """Whether the values are dates, typed or as text, with or without a time of day."""
        if self.values.dtype in (pl.Date, pl.Datetime):
            return not self.is_empty
        if self.match_fraction(r"\d{4}.*\W|\W.*\d{4}|\d[/.-]\w+[/.-]\d|\d年") < NEARLY_ALL:
            return False
        first, second, *_ = extract_date_parts(self.subsample).struct.unnest()
        is_date = first.is_not_null() & (second.cast(pl.Int32, strict=False).fill_null(1) <= 31)
        return compute_true_fraction(is_date) >= NEARLY_ALL

    @cached_property
    def is_time(self) -> bool:
        """Whether the values are dates, times since 1970, or numbers such as 20240131."""
        return self.is_date or self.match_fraction(f"{EPOCH_TIME}|{COMPACT_DATE}") >= NEARLY_ALL

    @property
    def is_clock_time(self) -> bool:
        """Whether the values are times of day without a date."""
        return self.match_fraction(CLOCK_TIME) >= NEARLY_ALL

    @property
    def has_time_of_day(self) -> bool:
        """Whether most values include a time of day other than midnight."""
        if self.match_fraction(EPOCH_TIME) >= NEARLY_ALL:
            return True
        return self.match_fraction(r"\d:\d\d") > 0.5 > self.match_fraction(r"\b0?0:00(:00|$)")

    @property
    def is_label(self) -> bool:
        """Whether the values are a few short words that repeat."""
        is_short = self.match_fraction(r"^\p{L}[\w -]{0,30}$") >= NEARLY_ALL and not self.is_numeric
        return is_short and 1 < self.distinct_count <= 12 and self.distinct_count < len(self.text)

    @cached_property
    def labels(self) -> list[str]:
        """The distinct values if they are at most MAX_LABEL_COUNT short texts, and else none."""
        if self.match_fraction(r"^[\w .:-]{1,40}$") < NEARLY_ALL or self.is_numeric:
            return []
        return self.text.unique().sort().to_list() if self.distinct_count <= MAX_LABEL_COUNT else []

    @cached_property
    def event_type_fraction(self) -> float:
        """The fraction of the values that are known event types."""
        known_types = list(filter(is_known_type, self.labels))
        return compute_true_fraction(self.subsample.is_in(known_types))

    @cached_property
    def status_fraction(self) -> float:
        """The fraction of the values that are known order statuses."""
        known_statuses = list(filter(is_known_status, self.labels))
        return compute_true_fraction(self.subsample.is_in(known_statuses))

    @cached_property
    def void_statuses(self) -> list[str]:
        """The values that mean a cancelled, failed or refunded order."""
        return list(filter(is_void_status, self.labels))

    @property
    def has_rating_events(self) -> bool:
        """Whether any value is an event type that carries a rating, such as `rated`."""
        return self.text.unique().str.contains(RATING_EVENT).any()

    @cached_property
    def is_short_text(self) -> bool:
        """Whether the values are words such as titles, and not codes, addresses or prose."""
        is_words = self.subsample.str.contains(r"(^|[\s(])\p{L}{2,}($|[\s,:'.)])|\p{Han}")
        is_words &= ~self.subsample.str.contains(r"://|^www\.|\S@\S|^[\[{]|\.\w{3,4}$")
        is_words &= self.subsample.str.len_chars() <= 120
        return compute_true_fraction(is_words) >= 0.8 and not (self.is_date or self.is_numeric)

    @cached_property
    def can_be_id(self) -> bool:
        """Whether the values are neither dates, fractional numbers, flags nor prose."""
        if self.is_empty or self.is_date or self.is_clock_time:
            return False
        is_fractional = self.match_fraction(r"^-?\d{1,6}[.,]\d*[1-9]") > 0.1
        is_prose = self.match_fraction(r"(\p{L}{2,} ){8}") > 0.3
        return not (is_fractional or is_prose)

    @cached_property
    def is_small_integer(self) -> bool:
        """Whether at least half of the values are integers of up to six digits.

        Any column that numbers rows has such values, so their overlap with a key proves little.
        """
        return self.match_fraction(r"^-?\d{1,6}([.,]0+)?$") >= 0.5

    @cached_property
    def distinct_ids(self) -> pl.Series:
        """The distinct values, normalised as ids, as text."""
        return (
            parse_ids(self.values.unique(), InputSettings()).cast(pl.String).drop_nulls().unique()
        )

    @cached_property
    def _id_set(self) -> frozenset[str]:
        return frozenset(self.distinct_ids)

    @cached_property
    def _id_subsample(self) -> frozenset[str]:
        step = len(self.distinct_ids) // SUBSAMPLE_SIZE + 1
        return frozenset(self.distinct_ids.sort().gather_every(step))

    def compute_containment(self, other: ColumnProfile) -> float:
        """Return the estimated fraction of this column's distinct ids that `other` has too."""
        return len(self._id_subsample & other._id_set) / max(len(self._id_subsample), 1)


def to_text(values: pl.Series) -> pl.Series:
    """Cast `values` to text. A list of numbers becomes `[1,2]`."""
    if values.dtype.is_nested():
        return ("[" + values.cast(pl.List(pl.String)).list.join(",") + "]").alias(values.name)
    return values.cast(pl.String)


def compute_true_fraction(mask: pl.Series) -> float:
    return int(mask.sum()) / max(len(mask), 1)
