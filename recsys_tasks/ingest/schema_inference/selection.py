"""Chooses the readings that hold the source's events."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.schema_inference.confidence import (
    Confidence,
    get_event_likelihood,
    has_joined_ids,
    may_hold_events,
    rate_reading,
)
from recsys_tasks.ingest.schema_inference.id_scores import list_id_candidates
from recsys_tasks.ingest.schema_inference.mapping import SourceHistory
from recsys_tasks.ingest.schema_inference.reading import Reading
from recsys_tasks.ingest.schema_inference.reading_builder import ReadingBuilder
from recsys_tasks.ingest.schema_inference.references import ReferenceGraph, is_primary_key
from recsys_tasks.ingest.schema_inference.table_profile import TableProfile
from recsys_tasks.ingest.schema_inference.table_questions import build_incomplete_table_error
from recsys_tasks.ingest.settings import SETTABLE_ROLES, InputSettings, TableSettings
from recsys_tasks.ingest.source_entry import is_sheet, strip_rotation
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.file_names import (
    has_event_headers,
    is_chosen_by_config,
)
from recsys_tasks.ingest.vocabulary.header_scores import find_headers
from recsys_tasks.ingest.vocabulary.id_headers import ENTITY_NAME, SECONDARY_ITEM_ID
from recsys_tasks.ingest.vocabulary.spelling import to_name_key


@dataclass
class EventSelector:
    """Reads each table as the events, and chooses among those readings."""

    graph: ReferenceGraph
    settings: InputSettings
    history: SourceHistory
    _readings: dict[TableProfile, Reading] = field(default_factory=dict)

    @property
    def is_configured(self) -> bool:
        return is_chosen_by_config("interactions", self.settings)

    @cached_property
    def readings(self) -> list[Reading]:
        """A reading of each table that could hold the events.

        Tables whose headers name no user and item are read only if no other table is convincing.
        """
        kinds = ("interactions",) if self.is_configured else ("interactions", None)
        tables = [table for table in self.graph.tables if table.named_kind in kinds]
        evident_tables = [
            table
            for table in tables
            if table.named_kind
            or has_event_headers(table.columns)
            or self.history.list_similar_files(table, "interactions")
        ]
        ratings = (rate_reading(self.get_reading(table)) for table in evident_tables)
        if len(evident_tables) < len(tables) and Confidence.STRONG in ratings:
            series = {name for table in evident_tables for name in table.series}
            tables = [table for table in tables if series.intersection(table.series)]
        return list(map(self.get_reading, tables))

    def get_reading(self, table: TableProfile) -> Reading:
        if table not in self._readings:
            self._readings[table] = self._read(table)
        return self._readings[table]

    def is_established(self, reading: Reading) -> bool:
        """Return whether earlier runs have read a table with these columns as events."""
        return bool(self.history.list_similar_files(reading.table, "interactions"))

    def select_readings(self) -> list[Reading]:
        """Return the readings with the highest confidence. They may still have open questions."""
        if self.is_configured:
            return [self._read_without_user(reading) or reading for reading in self.readings]
        confidences = self._rate_readings()
        best_confidence = max(confidences.values(), default=Confidence.NONE)
        selected = [item for item in self.readings if confidences[item] == best_confidence > 0]
        selected = self._apply_history(selected)
        selected = selected or self._select_misnamed_tables()
        selected = selected or list(filter(None, map(self._read_without_user, self.readings)))
        selected = [self._read_without_user(item) or item for item in self._add_related(selected)]
        alternatives = [
            reading
            for reading in self.readings
            if confidences[reading] == Confidence.STRONG and reading not in selected
        ]
        if selected and alternatives and all(reading.missing_roles for reading in selected):
            tables = [reading.table for reading in alternatives]
            raise build_incomplete_table_error(
                selected[0], self.graph.tables, self.settings, tables
            )
        return selected

    def build_no_events_error(self, suspects: Sequence[Reading]) -> InputError:
        """Return the error about the likeliest of `suspects`, none of which is complete."""
        likeliest, *other_readings = sorted(suspects, key=get_event_likelihood, reverse=True)
        joined_tables = {path.table for path in likeliest.paths}
        alternatives = [
            reading.table
            for reading in other_readings
            if reading.table not in joined_tables and may_hold_events(reading)
        ]
        return build_incomplete_table_error(
            likeliest, self.graph.tables, self.settings, alternatives
        )

    def _read(self, table: TableProfile, **overrides: str) -> Reading:
        section = self._drop_renamed_roles(table).model_copy(update=overrides)
        previous_roles = self.history.get_roles(table, "interactions")
        return ReadingBuilder(table, "interactions", section, self.graph, previous_roles).build()

    def _drop_renamed_roles(self, table: TableProfile) -> TableSettings:
        """Return the config's section without the roles whose column only another header has.

        After a column is renamed, the config names the new column. Files with the old header keep
        the roles that they were read with, or are inferred if they are in a new file's series.
        """
        section = self.settings.interactions
        was_read = self.history.list_similar_files(table, "interactions")
        joined_series = {name for file in was_read for join in file.joins for name in join.series}
        other_columns = {
            column
            for other in self.graph.tables
            if other.named_kind in ("interactions", None) and joined_series.isdisjoint(other.series)
            if was_read or set(table.series).intersection(other.series)
            for column in other.layout
        }.difference(table.layout)
        renamed_roles = [
            role
            for role in SETTABLE_ROLES
            if to_name_key(getattr(section, role) or "") in other_columns
        ]
        return section.model_copy(update=dict.fromkeys(renamed_roles))

    def _rate_readings(self) -> dict[Reading, Confidence]:
        section = self.settings.interactions
        confidences = {reading: rate_reading(reading) for reading in self.readings}
        # A table through which other rows find their user or item is a lookup, as orders are.
        lookup_tables = {
            reference.table
            for reading in self.readings
            if confidences[reading]
            for role in ("user", "item")
            if role in reading.roles
            for reference in reading.roles[role].references
            if confidences[reading]
            >= confidences.get(self._readings.get(reference.table, reading), 0)
        }
        for reading in self.readings:
            if reading.table in lookup_tables or self._is_catalog(reading, confidences):
                confidences[reading] = Confidence.NONE
            elif reading.table.named_kind:
                confidences[reading] = Confidence.NAMED
            elif section.user is not None and section.item and not reading.missing_roles:
                confidences[reading] = max(confidences[reading], Confidence.WEAK)
        return confidences

    def _is_catalog(self, reading: Reading, confidences: dict[Reading, Confidence]) -> bool:
        """Return whether another reading's item is the primary key of this one's table."""
        return confidences[reading] < Confidence.STRONG and any(
            reference.table is reading.table and is_primary_key(reading.table, reference.key)
            for other, confidence in confidences.items()
            if confidence and other is not reading and (item := other.roles.get("item"))
            if other.scores["item"] >= SECONDARY_ITEM_ID
            for reference in self.graph.get_references(item.table, item.column)
        )

    def _apply_history(self, selected: list[Reading]) -> list[Reading]:
        """Keep the tables that earlier runs read, and add only new ones that are as direct."""
        established = [
            reading
            for reading in self.readings
            if self.is_established(reading) and not reading.missing_roles
        ]
        if not established:
            return selected
        has_joins = any(has_joined_ids(reading) for reading in established)
        return established + [
            reading
            for reading in selected
            if reading not in established and (has_joins or not has_joined_ids(reading))
            if not self.history.list_similar_files(reading.table, None)
        ]

    def _select_misnamed_tables(self) -> list[Reading]:
        """Return the tables that are named like a catalogue or the users, but repeat both ids."""
        tables = [table for table in self.graph.tables if table.named_kind in ("items", "users")]
        return [
            reading
            for table in tables
            if find_headers("user", table.columns) and not self.history.files
            if not is_chosen_by_config(table.named_kind or "items", self.settings)
            if rate_reading(reading := self._read(table)) == Confidence.STRONG
            if not any(table.is_unique(reading.roles[role].column) for role in ("user", "item"))
        ]

    def _read_without_user(self, reading: Reading) -> Reading | None:
        """Return the reading of orders without users, if no column of the source could be one."""
        table = reading.table
        if reading.missing_roles != ["user"] or self.settings.interactions.user:
            return None
        previous_files = self.history.list_similar_files(table, "interactions")
        if not previous_files or any("user" in file.roles for file in previous_files):
            order_column = reading.get_column("order", table)
            if not order_column or table.is_unique(order_column) or "user" in self.history.roles:
                return None
            has_user_table = any(
                other.named_kind == "users" or find_headers("user", other.columns, ENTITY_NAME)
                for other in self.graph.tables
            )
            # A user id has one value in each order.
            has_user_column = any(
                path.table.is_determined_by(path.column, reading.get_column("order", path.table))
                is not False
                for path in list_id_candidates("user", reading)
                if not path.profile.is_label and not reading.is_attribute(path)
            )
            if has_user_table or has_user_column:
                return None
        return self._read(table, user="")

    def _add_related(self, selected: list[Reading]) -> list[Reading]:
        """Add the tables with the same columns, or the same name apart from its numbers.

        So one file of a daily series is never skipped because its header is wrong.
        """
        layouts = {reading.table.layout for reading in selected}
        names = {
            _mask_numbers(file)
            for reading in (*self.readings, *selected)
            if reading.table.layout in layouts
            for file in reading.table.files
        }
        selected_tables = {reading.table for reading in selected}
        return selected + [
            reading
            for reading in self.readings
            if reading.table not in selected_tables
            if names.intersection(map(_mask_numbers, reading.table.files))
        ]


def _mask_numbers(file: SourceFile) -> str:
    """Return the file's name with each number replaced by 0. A sheet's name is left as it is."""
    return file.name if is_sheet(file.name) else re.sub(r"\d+", "0", strip_rotation(file.name))
