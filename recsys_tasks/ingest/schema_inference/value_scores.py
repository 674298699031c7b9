"""Scores a column for each role other than the user and the item, from its header and values."""

from collections.abc import Callable

import polars as pl

from recsys_tasks.ingest.schema_inference.column_profile import MAX_LABEL_COUNT, NEARLY_ALL
from recsys_tasks.ingest.schema_inference.reading import ColumnPath, Reading
from recsys_tasks.ingest.schema_inference.roles import DETAIL_ROLES, FEEDBACK_ROLES
from recsys_tasks.ingest.schema_inference.titles import score_catalog_title, score_event_title
from recsys_tasks.ingest.vocabulary import actions, value_headers
from recsys_tasks.ingest.vocabulary.header_scores import (
    find_headers,
    is_self_explanatory,
    score_header,
)
from recsys_tasks.ingest.vocabulary.header_splitting import split_header
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN, LIKELY, POSSIBLE
from recsys_tasks.ingest.vocabulary.statuses import is_return, is_void_header, parse_flag
from recsys_tasks.ingest.vocabulary.words import ORDER_NOUNS

MAX_USERS_PER_ORDER = 3  # on average, which allows for generated and merged data
DATE_WORDS = frozenset({"date", "datetime", "timestamp"})


def _score_order(reading: Reading, path: ColumnPath) -> float:
    """Score a column as the order id. An order has one user, unlike a till's receipt number."""
    score = score_header("order", path.column)
    profile = path.profile
    if not score and split_header(path.column) != ("name",):
        return 0
    user_column = reading.get_column("user", path.table) or path.column
    pair_count = path.table.rows.select(a=user_column, b=path.column).drop_nulls().n_unique()
    if score >= LIKELY:
        return 0 if pair_count > MAX_USERS_PER_ORDER * max(profile.distinct_count, 1) else score
    if profile.match_fraction(r"^#\w*\d") > 0.9:  # `#1001`
        return LIKELY
    # A bare `order` may be a position, and a bare `purchase` an amount.
    is_id = profile.can_be_id and profile.distinct_count > 12
    is_id = is_id and not path.table.is_unique(path.column)
    has_one_user = path.table.is_determined_by(user_column, path.column)
    return LIKELY if score and is_id and (has_one_user or "user" not in reading.roles) else 0


def _score_session(reading: Reading, path: ColumnPath) -> float:
    score = score_header("session", path.column)
    return 0 if 0 < score < CERTAIN and path.profile.is_label else score  # such as `morning`


def _score_event_id(reading: Reading, path: ColumnPath) -> float:
    """Score a candidate key. The lake verifies its uniqueness on all rows."""
    score = score_header("event_id", path.column)
    return score if score and 10 * path.profile.distinct_count > len(path.profile.values) else 0


def _score_price(reading: Reading, path: ColumnPath) -> float:
    score = score_header("price", path.column)
    return score if score and (path.profile.is_empty or path.profile.is_money) else 0


def _score_amount(reading: Reading, path: ColumnPath) -> float:
    score = score_header("amount", path.column)
    if not score or not (path.profile.is_empty or path.profile.is_money):
        return 0
    # Beside a price, a bare `amount` may be a quantity and a bare `total` the order's.
    if score < CERTAIN and "price" in reading.roles:
        return 0
    # An order's total is repeated in each of its lines, or is only in the first.
    order_column = reading.get_column("order", path.table)
    return 0 if path.table.is_determined_by(path.column, order_column) else score


def _score_time(reading: Reading, path: ColumnPath) -> float:
    score = score_header("time", path.column)
    profile = path.profile
    if score >= 90:  # Nothing outranks a plain `timestamp`.
        return score + 20
    if score == value_headers.OTHER_TIME:
        return 0
    if profile.is_clock_time:  # A column of dates, if there is one, outranks it.
        return LIKELY if score == CERTAIN else 0
    if score < CERTAIN:
        is_named_date = score >= LIKELY and not DATE_WORDS.isdisjoint(split_header(path.column))
        if not (profile.is_time or is_named_date) or reading.is_attribute(path):
            return 0
        if not profile.is_time:  # a spreadsheet's day numbers, or an unknown format
            return POSSIBLE if profile.match_fraction(r"\d{4}") > 0.9 else 0
    if not (profile.is_time or profile.is_empty):  # Any column of times outranks it.
        return 0 if profile.is_flag or profile.is_label else LIKELY + score / 200
    if not score and not profile.is_date:  # Long ids can look like times since 1970.
        return 0 if is_self_explanatory(path.column) else POSSIBLE
    if 0 < profile.filled_fraction < 0.5:  # the time of a step that most events never reach
        return LIKELY + score / 200
    # Between similar headers, prefer the column with times of day, or with fewer nulls.
    total = score + 1 if score else LIKELY + 1
    if score >= CERTAIN - 5 and profile.has_time_of_day:
        total += 11
    return total + 0.5 if profile.filled_fraction > 0.9 else total


def _score_event(reading: Reading, path: ColumnPath) -> float:
    score = score_header("event", path.column)
    profile = path.profile
    if score >= CERTAIN:
        return score
    if not score and is_self_explanatory(path.column):
        return 0
    if not profile.event_type_fraction:
        is_named_type = score > 0 and split_header(path.column)[-1] == "type"
        # Beside other feedback, `room_type` is not worth a question, but `feedback_type` is.
        if is_named_type and not value_headers.names_event_type(split_header(path.column)):
            is_named_type = not _has_feedback(reading)
        is_only_column = _count_free_columns(reading) == 1 and _lacks_feedback(reading)
        is_code = is_named_type and profile.is_varied_number and profile.distinct_count <= 12
        is_possible = is_code or (profile.is_label and (is_named_type or is_only_column))
        return POSSIBLE if is_possible and not reading.is_attribute(path) else 0
    if reading.is_attribute(path) or profile.status_fraction > profile.event_type_fraction:
        return 0
    if score and profile.event_type_fraction >= 0.5:
        return LIKELY + score / 2
    if profile.distinct_count == 1:
        return 0
    return LIKELY if profile.event_type_fraction >= 0.9 else POSSIBLE


def _score_status(reading: Reading, path: ColumnPath) -> float:
    """Score a column as the status. One that says "cancelled" scores at least POSSIBLE.

    Only a minority of a shop's orders are void. A returned loan, for example, is not.
    """
    profile = path.profile
    is_sale = "order" in reading.roles or any(
        find_headers(role, reading.table.columns, LIKELY) for role in ("price", "amount")
    )
    words = split_header(path.column)
    if is_void_header(path.column) and value_headers.is_about_order(words):
        is_set = parse_flag(pl.first()).fill_null(profile.is_date)
        void_count = int(profile.text.to_frame().select(is_set).to_series().sum())
        is_flag = profile.distinct_count <= 2 or (profile.is_date and not is_return(path.column))
        if not is_flag or reading.is_attribute(path) or 2 * void_count > len(profile.values):
            return 0
        return LIKELY + 1 if is_sale else POSSIBLE if void_count and not profile.is_date else 0
    score = score_header("status", path.column)
    names_order = score == CERTAIN and not ORDER_NOUNS.isdisjoint(words)
    void_count = int(profile.text.is_in(profile.void_statuses).sum()) if profile.labels else 0
    void_fraction = void_count / max(len(profile.text), 1)
    # The other values show whether these are the statuses of orders.
    is_known = profile.status_fraction - void_fraction >= 0.5 * (1 - void_fraction)
    if not void_count:
        if is_sale and score == CERTAIN and is_known:
            return LIKELY
        return POSSIBLE if names_order and 1 < profile.distinct_count <= MAX_LABEL_COUNT else 0
    if all(map(is_return, profile.void_statuses)) and not (names_order or (is_sale and is_known)):
        return 0
    if not names_order and reading.is_attribute(path):
        return POSSIBLE if score else 0
    is_named = names_order or (is_sale and (score == CERTAIN or (score and is_known)))
    if void_fraction <= 0.5 and (is_named or (is_sale and profile.status_fraction >= NEARLY_ALL)):
        return max(score, LIKELY) + 2
    return POSSIBLE


def _score_completion(reading: Reading, path: ColumnPath) -> float:
    score = score_header("completion", path.column)
    is_number = path.profile.is_empty or path.profile.match_fraction(r"^[\d.,]+ ?%?$") >= 0.9
    if not score or not is_number:
        return 0
    # `progress` may be in seconds.
    return score if (path.profile.numbers > 100).sum() <= 0.25 * len(path.profile.numbers) else 0


def _score_weight(reading: Reading, path: ColumnPath) -> float:
    score = score_header("weight", path.column)
    profile = path.profile
    if not score or profile.is_empty:
        return score
    # A few unreadable values are bad rows. If most are, it is something else: `137 lbs`.
    if not profile.is_numeric and (score < CERTAIN or profile.match_fraction(r"\d ?\p{L}") > 0.5):
        return 0
    if split_header(path.column) == ("weight",) and "order" in reading.roles:  # a parcel's
        return LIKELY
    if score >= CERTAIN - 1:
        return score
    is_of_item = path.table.is_determined_by(path.column, reading.get_column("item", path.table))
    return 0 if profile.distinct_count > 3 and is_of_item else score


def _score_rating(reading: Reading, path: ColumnPath) -> float:
    score = score_header("rating", path.column)
    profile = path.profile
    words = split_header(path.column)
    if score >= CERTAIN and profile.is_varied_number and (profile.numbers * 2 % 1 != 0).any():
        item_column = reading.get_column("item", path.table)  # It may be the item's mean rating.
        return 0 if path.table.is_determined_by(path.column, item_column) else score
    if score >= CERTAIN or (score >= LIKELY and profile.is_empty):
        return score
    is_value = "event" in reading.roles and value_headers.is_event_value(words)
    if is_value and (reading.roles["event"].profile.has_rating_events or profile.is_empty):
        return LIKELY
    if (not score and is_self_explanatory(path.column)) or reading.is_attribute(path):
        return 0
    if score >= LIKELY:
        return score if profile.is_numeric else POSSIBLE if profile.is_label else 0
    action = value_headers.find_action(words)
    if action is not None and profile.is_flag:
        # A 0 in `clicked` is an opinion. A 0 in `bought`, or in `liked` beside a play count or an
        # event type, may not be one.
        is_opinion = action == actions.PASSIVE or "like" in path.column.lower()
        return LIKELY if is_opinion and not {"event", "weight"} & reading.roles.keys() else POSSIBLE
    if score > POSSIBLE:
        is_bounded = profile.is_varied_number and profile.numbers.is_between(0, 10).all()
        if profile.is_flag or profile.is_grade or (is_bounded and not profile.is_right_skewed):
            return LIKELY + 1
        return POSSIBLE if profile.is_varied_number or profile.is_label else 0
    if (score and action is None and not is_value) or _lacks_feedback(reading):
        return POSSIBLE + profile.is_grade if profile.is_varied_number else 0
    is_scale = profile.is_grade and profile.distinct_count > 2 and not profile.is_right_skewed
    return POSSIBLE if is_scale else 0


def _score_title(reading: Reading, path: ColumnPath) -> float:
    item_column = reading.get_column("item", path.table)
    if reading.kind == "interactions":
        return score_event_title(path.table, path.column, item_column, "rating" in reading.roles)
    return score_catalog_title(path.table, path.column, item_column)


def _score_published(reading: Reading, path: ColumnPath) -> float:
    score = score_header("published", path.column)
    return score if score and path.profile.is_time else 0


def _score_tag(reading: Reading, path: ColumnPath) -> float:
    return score_header("tag", path.column) or score_header("tag_id", path.column) / 2


def _count_free_columns(reading: Reading) -> int:
    """Return the number of the table's own columns that have no role, or only a detail role."""
    used = {path for role, path in reading.roles.items() if role not in DETAIL_ROLES}
    return sum(not path.references and path not in used for path in reading.paths)


def _lacks_feedback(reading: Reading) -> bool:
    """Return whether the table has no feedback yet, and so few columns that one may be it."""
    return not _has_feedback(reading) and _count_free_columns(reading) <= 4


def _has_feedback(reading: Reading) -> bool:
    return not reading.roles.keys().isdisjoint({*FEEDBACK_ROLES, "order"})


VALUE_SCORERS: dict[str, Callable[[Reading, ColumnPath], float]] = {
    "order": _score_order,
    "session": _score_session,
    "event_id": _score_event_id,
    "price": _score_price,
    "amount": _score_amount,
    "time": _score_time,
    "event": _score_event,
    "status": _score_status,
    "completion": _score_completion,
    "weight": _score_weight,
    "rating": _score_rating,
    "title": _score_title,
    "published": _score_published,
    "tag": _score_tag,
    "tag_id": lambda reading, path: score_header("tag_id", path.column),
}
