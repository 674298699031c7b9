"""Tests the selected readings against the whole source. Each check asks instead of guessing."""

from collections.abc import Sequence
from itertools import combinations

import polars as pl

from recsys_tasks.ingest.file_versions import get_series, sort_oldest_first
from recsys_tasks.ingest.questions import Choice, Question, UnclearSourceError
from recsys_tasks.ingest.schema_inference.column_profile import NEARLY_ALL
from recsys_tasks.ingest.schema_inference.confidence import (
    get_event_likelihood,
    has_joined_ids,
    may_hold_events,
)
from recsys_tasks.ingest.schema_inference.id_checks import count_single_order_users
from recsys_tasks.ingest.schema_inference.item_lists import find_list_separator, is_bracketed_list
from recsys_tasks.ingest.schema_inference.mapping import FileMapping
from recsys_tasks.ingest.schema_inference.reading import FIXED_SCORE, Reading
from recsys_tasks.ingest.schema_inference.role_questions import build_role_question
from recsys_tasks.ingest.schema_inference.roles import INCIDENTAL_ROLES
from recsys_tasks.ingest.schema_inference.selection import EventSelector
from recsys_tasks.ingest.schema_inference.table_profile import MIN_EVIDENCE_ROWS, TableProfile
from recsys_tasks.ingest.schema_inference.table_questions import build_table_question
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.vocabulary.event_types import KNOWN_TYPES
from recsys_tasks.ingest.vocabulary.spelling import to_name_key

FAR_LARGER_RATIO = 5


def add_column_questions(reading: Reading, settings: InputSettings) -> None:
    """Add the questions that only a complete reading of the events can raise."""
    user = reading.roles.get("user")
    user_count = count_single_order_users(user) if user else 0
    if user and user_count >= MIN_EVIDENCE_ROWS and reading.scores["user"] != FIXED_SCORE:
        other_paths = [path for path in reading.list_free_paths() if path.profile.can_be_id]
        reason = (
            f"None of {user_count:,} values of {user.label} has a second order, so it may "
            "identify an order and not a person."
        )
        reading.questions.insert(0, build_role_question("user", [user, *other_paths], reason))
    item = reading.roles["item"]
    is_decided = settings.exact_ids or settings.interactions.item_separator is not None
    if is_decided or is_bracketed_list(item.profile):
        return
    if separator := find_list_separator(item.profile):
        choices = [
            Choice(f'"{separator}"', item.profile.describe(), {"item_separator": separator}),
            Choice('""', "none: a cell is one id", {"item_separator": ""}),
        ]
        text = f"{item.label} may hold several ids in a cell. What separates them?"
        reading.questions.insert(0, Question(text, "item_separator", choices))


def drop_repeating_views(readings: list[Reading]) -> list[Reading]:
    """Return `readings` without the database views that repeat the rows of a table among them."""
    base_readings = [reading for reading in readings if not reading.table.is_view]
    return [
        reading
        for reading in readings
        if reading in base_readings
        or not any(_have_same_rows(reading, other, min_count=0) for other in base_readings)
    ]


def drop_secondary_tables(readings: list[Reading]) -> list[Reading]:
    """Return only the order lines among `readings`, if no other table can hold further purchases.

    That holds for a smaller table about the same orders, such as their reviews, and for a far
    smaller one without orders, such as a wish list. Tables that can be read together are all kept.
    """
    if len({frozenset(reading.roles).difference(INCIDENTAL_ROLES) for reading in readings}) < 2:
        return readings
    lines = max(readings, key=lambda reading: reading.table.row_count)
    order = lines.roles.get("order")
    if order is None or lines.missing_roles or lines.table.row_count < MIN_EVIDENCE_ROWS:
        return readings

    def is_secondary(reading: Reading) -> bool:
        if reading.missing_roles or set(reading.table.series) & set(lines.table.series):
            return False
        if not reading.roles.keys().isdisjoint({"price", "amount"}):
            return False
        if other_order := reading.roles.get("order"):
            containment = other_order.profile.compute_containment(order.profile)
            is_same_column = to_name_key(other_order.column) == to_name_key(order.column)
            is_contained = containment >= NEARLY_ALL * lines.table.sampled_fraction
            return is_same_column and is_contained
        return FAR_LARGER_RATIO * reading.table.row_count < lines.table.row_count

    return (
        [lines] if all(is_secondary(item) for item in readings if item is not lines) else readings
    )


def require_one_table(
    readings: list[Reading], mappings: dict[str, FileMapping], selector: EventSelector
) -> None:
    """Raise UnclearSourceError unless `readings` are parts of one table, without repeated rows.

    Their roles may differ only in that later files of a series have more, or that a file's name
    gives its event type.
    """
    files = [file for reading in readings for file in reading.table.files]
    roles_by_file = {file.name: item.roles for item in readings for file in item.table.files}
    roles_by_series: dict[str, frozenset[str]] = {}
    has_lost_role = False
    for file in sort_oldest_first(files, lambda file: file.modified):
        mapping = mappings[file.name]
        roles = frozenset(roles_by_file[file.name]) - {*INCIDENTAL_ROLES, "status", "completion"}
        if mapping.event_type:
            roles -= {"weight", "event"}
        has_lost_role |= not roles >= roles_by_series.get(get_series(file), roles)
        roles_by_series[get_series(file)] = roles

    def may_repeat(one: Reading, other: Reading) -> bool:
        event_types = {mappings[item.table.files[0].name].event_type for item in (one, other)}
        meanings = {KNOWN_TYPES.get(event_type or "") for event_type in event_types}
        if len(meanings) > 1 or all(map(selector.is_established, (one, other))):
            return False
        if one.table.layout == other.table.layout or set(one.table.series) & set(
            other.table.series
        ):
            return False  # The lake counts the events of overlapping exports once.
        is_view = one.table.is_view or other.table.is_view
        # Rows whose ids are joined cannot be compared before they are read.
        is_joined = has_joined_ids(one) or has_joined_ids(other)
        return is_view or is_joined or _have_same_rows(one, other, min_count=10)

    if has_lost_role or len(set(roles_by_series.values())) > 1:
        summary = "Tables with different columns could hold the events."
    elif any(may_repeat(*pair) for pair in combinations(readings, 2)):
        summary = "Tables that may repeat each other's rows could hold the events."
    else:
        return
    tables = [item.table for item in sorted(readings, key=get_event_likelihood, reverse=True)]
    question = build_table_question("Which should be read?", tables, selector.graph.tables, True)
    raise UnclearSourceError(summary, [question], "interactions", selector.settings)


def _have_same_rows(one: Reading, other: Reading, min_count: int) -> bool:
    """Return whether more than half, and more than `min_count`, of one's rows are the other's."""
    roles = [
        role
        for role in ("item", "user", "order", "rating")
        if one.get_column(role, one.table) and other.get_column(role, other.table)
    ]
    if "item" not in roles or len(roles) < 2:
        return False
    frames = [
        reading.table.rows.select(**{role: reading.roles[role].column for role in roles})
        .cast(pl.String)
        .unique()
        for reading in (one, other)
    ]
    shared_count = frames[0].join(frames[1], on=roles, how="semi", nulls_equal=True).height
    return shared_count > max(min(frame.height for frame in frames) / 2, min_count)


def require_no_larger_table(
    readings: list[Reading], unused_tables: Sequence[TableProfile], selector: EventSelector
) -> None:
    """Raise UnclearSourceError if an unused table that could hold events is far larger."""
    section = selector.settings.interactions
    tables = [table for table in unused_tables if not (table.named_kind or table.is_view)]
    if not tables:
        return
    row_count = sum(reading.table.row_count for reading in readings)
    larger_tables = [
        table
        for table in tables
        if table.row_count > FAR_LARGER_RATIO * max(row_count, 2)
        if may_hold_events(reading := selector.get_reading(table))
        if not (reading.missing_roles and section.user and section.item)
    ]
    if larger_tables:
        tables = [*larger_tables, *(reading.table for reading in readings)]
        summary = (
            f"{readings[0].table.name} can be read as the events, but the far larger "
            f"{larger_tables[0].name} would not be used."
        )
        text = "Which table holds the events?"
        question = build_table_question(text, tables, selector.graph.tables, allows_all=True)
        raise UnclearSourceError(summary, [question], "interactions", selector.settings)
