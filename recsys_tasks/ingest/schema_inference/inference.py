"""Infers the `TableMapping` of a source, or raises an error that asks about it."""

from collections.abc import Sequence

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.file_versions import get_series
from recsys_tasks.ingest.schema_inference import checks
from recsys_tasks.ingest.schema_inference.attribute_tables import (
    AttributeTableFinder,
    is_descriptive,
)
from recsys_tasks.ingest.schema_inference.confidence import get_event_likelihood, may_hold_events
from recsys_tasks.ingest.schema_inference.event_mappings import (
    build_event_mappings,
    build_file_mappings,
)
from recsys_tasks.ingest.schema_inference.headerless import lacks_header
from recsys_tasks.ingest.schema_inference.mapping import FileMapping, SourceHistory, TableMapping
from recsys_tasks.ingest.schema_inference.reading import Reading
from recsys_tasks.ingest.schema_inference.reading_builder import ReadingBuilder
from recsys_tasks.ingest.schema_inference.references import ReferenceGraph
from recsys_tasks.ingest.schema_inference.roles import FEEDBACK_ROLES, MEANING_ROLES
from recsys_tasks.ingest.schema_inference.selection import EventSelector
from recsys_tasks.ingest.schema_inference.table_profile import Profiler, TableProfile
from recsys_tasks.ingest.schema_inference.table_questions import raise_if_unclear
from recsys_tasks.ingest.settings import TABLE_TYPES
from recsys_tasks.ingest.source_entry import is_sheet
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.file_names import get_configured_kind
from recsys_tasks.ingest.vocabulary.header_scores import find_headers
from recsys_tasks.ingest.vocabulary.own_outputs import is_output


def infer_mapping(
    files: Sequence[SourceFile], profiler: Profiler, history: SourceHistory
) -> TableMapping:
    """Return how each of `files` is read. Raises InputError if that is not certain."""
    settings = profiler.settings
    for kind in TABLE_TYPES:
        patterns = settings.table(kind).files
        all_files = (*files, *history.deleted_files)
        if patterns and all(get_configured_kind(file.name, settings) != kind for file in all_files):
            names = dict.fromkeys(profiler.get_table_name(file) for file in files)
            raise InputError(
                f"No file matches files = {list(patterns)} of [input.{kind}]. "
                f"The source has: {', '.join(list(names)[:12])}"
            )
    files = [
        file
        for file in files
        if file.columns
        and (get_configured_kind(file.name, settings) or not is_output(file.columns))
    ]
    return _reuse_mapping(files, profiler, history) or _build_mapping(files, profiler, history)


def _build_mapping(
    files: Sequence[SourceFile], profiler: Profiler, history: SourceHistory
) -> TableMapping:
    settings = profiler.settings
    tables = profiler.group_files(files)
    selector = EventSelector(ReferenceGraph(tables), settings, history)
    events = selector.select_readings()
    if not selector.is_configured and not any(map(selector.is_established, events)):
        events = checks.drop_secondary_tables(checks.drop_repeating_views(events))
    if len(events) > 1:
        events.sort(key=get_event_likelihood, reverse=True)
    for reading in events:
        if selector.is_established(reading):  # A schedule must not stop for an old question.
            reading.questions = []
        elif not reading.missing_roles:
            checks.add_column_questions(reading, settings)
        if reading.missing_roles or selector.is_configured:
            raise_if_unclear(reading, tables, settings)
    mappings = build_event_mappings(events, profiler, history)
    event_tables = {reading.table for reading in events}
    other_tables = [table for table in tables if table not in event_tables]
    if not selector.is_configured:
        checks.require_one_table(events, mappings, selector)
        if events and not any(map(selector.is_established, events)):
            checks.require_no_larger_table(events, other_tables, selector)
    for reading in events:
        raise_if_unclear(reading, tables, settings)

    attributes = AttributeTableFinder(other_tables, events, settings, history).find_readings()
    if not events and not any(file.kind == "interactions" for file in history.deleted_files):
        _require_only_catalog(attributes, selector)
    for reading in attributes:
        raise_if_unclear(reading, tables, settings)
        table = reading.table
        is_side_table = not table.named_kind and is_descriptive(table)
        mappings |= build_file_mappings(reading, is_descriptive=is_side_table)
    return TableMapping(mappings)


def _reuse_mapping(
    files: Sequence[SourceFile], profiler: Profiler, history: SourceHistory
) -> TableMapping | None:
    """Return the mapping of similar earlier files, or None if a file has no such precedent.

    So unchanged files are not opened, and the few rows of a quiet day decide nothing.
    """

    def get_signature(file: SourceFile) -> tuple:
        return (
            get_series(file),
            get_configured_kind(file.name, profiler.settings),
            tuple(file.columns),
        )

    earlier_files = sorted(history.current_files, key=lambda file: (file.is_present, file.modified))
    by_signature = {get_signature(file): file for file in earlier_files}
    unused_digests = {file.digest for file in earlier_files if not file.roles}
    mappings = {}
    for file in files:
        if earlier_file := by_signature.get(get_signature(file)):
            mappings[file.name] = FileMapping.from_file(earlier_file)
        elif file.digest not in unused_digests:
            return None
    changed_events = [
        file
        for file in files
        if file.name in profiler.changed_names and file.name in mappings
        if mappings[file.name].kind == "interactions"
    ]
    # A joined table of orders may show its status only now.
    joined_series = {
        name
        for mapping in mappings.values()
        if "status" not in mapping.roles and profiler.settings.interactions.status is None
        for join in mapping.joins
        for name in join.series
    }
    for file in (file for file in files if file.name in profiler.changed_names):
        if get_series(file) in joined_series and find_headers("status", file.columns):
            return None
    for table in profiler.group_files(changed_events):
        if _shows_new_role(table, mappings[table.files[0].name], profiler):
            return None
    return TableMapping(mappings)


def _shows_new_role(table: TableProfile, mapping: FileMapping, profiler: Profiler) -> bool:
    """Return whether an unused column has gained a role, such as one that used to be empty."""
    free_columns = [column for column in table.columns if column not in mapping.roles.values()]
    open_roles = [
        role
        for role in MEANING_ROLES
        if role not in mapping.roles and find_headers(role, free_columns, min_score=1)
    ]
    if not open_roles:
        return False
    section = profiler.settings.interactions
    roles = (
        ReadingBuilder(table, "interactions", section, previous_roles=mapping.roles).build().roles
    )
    return any(role in roles and not roles[role].profile.is_empty for role in open_roles)


def _require_only_catalog(attributes: list[Reading], selector: EventSelector) -> None:
    """Raise InputError if a source without events has a table that may hold some.

    Continuing with a catalogue alone would hide that the events were not understood.
    """
    by_table = {reading.table: reading for reading in attributes}
    has_catalog = any(reading.kind == "items" for reading in attributes)

    def is_harmless(reading: Reading) -> bool:
        table = reading.table
        attribute_reading = by_table.get(table)
        if (
            attribute_reading
            and attribute_reading.kind == "items"
            and not attribute_reading.missing_roles
        ):
            item_columns = find_headers("item", table.columns)
            if any(map(table.is_unique, item_columns or [attribute_reading.roles["item"].column])):
                return True
            has_event_roles = reading.roles.keys() & {"order", "time", *FEEDBACK_ROLES}
            # The further rows of a product's variants have no title, or describe a catalogue.
            title = attribute_reading.roles.get("title")
            is_side_table = len(attributes) > 1 or (title and title.profile.filled_fraction < 0.9)
            return not has_event_roles and bool(is_side_table or not may_hold_events(reading))
        may_be_prose = table.name.lower().endswith(".txt") or is_sheet(table.name)
        is_prose = may_be_prose and not reading.roles and not lacks_header(table)
        return has_catalog and bool(attribute_reading or is_prose) and not reading.questions

    if suspects := [reading for reading in selector.readings if not is_harmless(reading)]:
        raise selector.build_no_events_error(suspects)
