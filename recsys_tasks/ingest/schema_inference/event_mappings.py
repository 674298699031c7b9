"""Turns readings into the mapping of each file, with what only its own name or rows show."""

import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from recsys_tasks.ingest.file_versions import get_series
from recsys_tasks.ingest.schema_inference.item_lists import is_bracketed_list
from recsys_tasks.ingest.schema_inference.mapping import FileMapping, SourceHistory
from recsys_tasks.ingest.schema_inference.reading import ColumnPath, Reading
from recsys_tasks.ingest.schema_inference.table_profile import Profiler
from recsys_tasks.ingest.source_file import Join, SourceFile
from recsys_tasks.ingest.vocabulary.event_types import KNOWN_TYPES, find_event_type
from recsys_tasks.ingest.vocabulary.spelling import to_name_key, to_snake_case

Mappings = dict[str, FileMapping]


def build_file_mappings(reading: Reading, **properties: Any) -> Mappings:
    """Return the mapping of each file of the reading, in that file's spelling of the columns."""
    mappings = {}
    for file in reading.table.files:
        by_key = {to_name_key(column): column for column in file.columns}
        spellings = {
            column: by_key[to_name_key(column)]
            for column in reading.table.columns
            if column not in file.columns
        }
        roles = {
            role: spellings.get(path.label, path.label) for role, path in reading.roles.items()
        }
        joins = tuple(
            join.model_copy(update={"column": spellings.get(join.column, join.column)})
            for join in _list_joins(reading)
        )
        mappings[file.name] = FileMapping(reading.kind, roles, joins=joins, **properties)
    return mappings


def _list_joins(reading: Reading) -> list[Join]:
    """Return the joins that give the reading's joined columns, each after those that it needs."""
    joins: dict[tuple, Join] = {}
    for role, path in sorted(
        reading.roles.items(), key=lambda pair: pair[0] not in ("user", "item")
    ):
        source = ColumnPath(reading.table, path.references[0].column) if path.references else path
        for depth, reference in enumerate(path.references, 1):
            steps = path.references[:depth]
            column = path.references[depth].column if steps != path.references else path.column
            target = ColumnPath(reference.table, column, steps)
            join = Join(
                column=source.label,
                series=reference.table.series,
                key=reference.key,
                is_required=role in ("user", "item"),
            )
            join = joins.get(steps, join)
            columns = join.columns | {target.label: column}
            joins[steps] = join.model_copy(update={"columns": columns})
            source = target
    return list(joins.values())


def build_event_mappings(
    readings: list[Reading], profiler: Profiler, history: SourceHistory
) -> Mappings:
    """Return the mapping of each file of the events."""
    settings = profiler.settings
    mappings: Mappings = {}
    for reading in readings:
        separator = settings.interactions.item_separator
        previous_files = history.list_similar_files(reading.table, "interactions")
        if separator is None and not settings.exact_ids:
            was_list = any(file.item_separator == "," for file in previous_files)
            separator = "," if was_list or is_bracketed_list(reading.roles["item"].profile) else ""
        weight_unit = "quantity" if reading.has_quantities else None
        mappings |= build_file_mappings(
            reading, item_separator=separator or None, weight_unit=weight_unit
        )
    if settings.interactions.event != "":
        untyped = [item for item in readings if _lacks_types(item, settings.interactions.event)]
        for name, event_type in _find_types_in_names(untyped, history).items():
            mappings[name] = replace(_drop_role(mappings[name], "event"), event_type=event_type)
    if settings.interactions.rating is None:
        for reading in readings:
            for file in _list_unrated_files(reading, profiler):
                mappings[file.name] = _drop_role(mappings[file.name], "rating")
    return mappings


def _drop_role(mapping: FileMapping, role: str) -> FileMapping:
    return replace(mapping, roles={key: name for key, name in mapping.roles.items() if key != role})


def _lacks_types(reading: Reading, configured_column: str | None) -> bool:
    """Return whether the table has no event types or ratings, or only one constant type code."""
    event = reading.roles.get("event")
    if event is None:
        return "rating" not in reading.roles
    return not configured_column and event.profile.distinct_count == 1 and event.profile.is_numeric


def _find_types_in_names(readings: list[Reading], history: SourceHistory) -> dict[str, str]:
    """Return the event type in each file's name, as in `views.csv` beside `purchases.csv`.

    The result is empty unless the names differ in type, because one type distinguishes no events.
    """
    types = {file.name: _find_type_in_name(file) for item in readings for file in item.table.files}
    all_types = set(types.values()) | {
        _find_type_in_name(file)
        for file in history.deleted_files
        if file.kind == "interactions" and not file.roles.keys() & {"rating", "event"}
    }
    known_types = set(filter(None, all_types))
    has_negative_type = any(KNOWN_TYPES[event_type][0] <= 0 for event_type in known_types)
    if len(known_types) > 1 or (has_negative_type and len(all_types) > 1):
        return {name: event_type for name, event_type in types.items() if event_type}
    return {}


def _find_type_in_name(file: SourceFile) -> str | None:
    """Return the event type in the name of the file or, failing that, of its nearest directory."""
    for part in reversed(PurePosixPath(file.path).parts):
        if event_type := find_event_type(re.findall("[a-z]+", to_snake_case(part.split(".")[0]))):
            return event_type
    return None


def _list_unrated_files(reading: Reading, profiler: Profiler) -> list[SourceFile]:
    """Return the files of each series whose ratings are all 1, if others have real ratings.

    Such a series is a history, which says only that an item was seen.
    """
    table = reading.table
    column = reading.get_column("rating", table)
    if len(table.series) < 2 or not column or not (table[column].numbers > 1).any():
        return []
    unrated_files: list[SourceFile] = []
    for series in table.series:
        profile = profiler.profile_files([f for f in table.files if get_series(f) == series])
        ratings = profile[profile.find_columns(column)[0]].numbers
        # A few rows in a file that is named as ratings may be one star each.
        min_row_count = 20 if re.search("rating|review", series) else 2
        if len(ratings) >= min_row_count and (ratings == 1).all():
            unrated_files += profile.files
    return unrated_files
