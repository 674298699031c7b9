"""Finds the tables of items, users and tags, by how they link to the events."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.schema_inference.mapping import SourceHistory
from recsys_tasks.ingest.schema_inference.reading import ColumnPath, Reading
from recsys_tasks.ingest.schema_inference.reading_builder import ReadingBuilder
from recsys_tasks.ingest.schema_inference.references import (
    LinkStrength,
    find_link,
    get_noun,
    is_named_after,
    is_primary_key,
)
from recsys_tasks.ingest.schema_inference.roles import FEEDBACK_ROLES
from recsys_tasks.ingest.schema_inference.table_profile import FILE_INDEX, TableProfile
from recsys_tasks.ingest.settings import InputSettings, TableType
from recsys_tasks.ingest.vocabulary import words as classes
from recsys_tasks.ingest.vocabulary.file_names import (
    get_configured_kind,
    is_chosen_by_config,
    is_tag_name_table,
    is_tag_table,
)
from recsys_tasks.ingest.vocabulary.header_scores import find_headers, is_bare_id, score_header
from recsys_tasks.ingest.vocabulary.header_splitting import Words, split_header
from recsys_tasks.ingest.vocabulary.id_headers import CANONICAL_ID, PRIMARY_ID
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN, LIKELY

KIND_BY_ROLE: dict[str, TableType] = {"item": "items", "user": "users"}
SPECIFIC_ITEM_NOUNS = classes.ITEM_NOUNS - classes.GENERIC_ITEM_NOUNS
SYNONYMS = [{"movie", "film"}, {"movie", "video"}, {"song", "track"}, {"app", "game"}]
SAME_VALUES_BONUS = 200


@dataclass
class AttributeTableFinder:
    """Read those of `tables` that describe the users or items of the `events`."""

    tables: Sequence[TableProfile]
    """The tables that do not hold the events."""
    events: Sequence[Reading]
    settings: InputSettings
    history: SourceHistory

    @cached_property
    def _id_paths(self) -> dict[str, ColumnPath]:
        """The events' user and item column. Once all events have left the source, it is empty."""
        if self.events:
            roles = self.events[0].roles
            return {role: roles[role] for role in KIND_BY_ROLE if role in roles}
        names = {role: name for role, name in self.history.roles.items() if role in KIND_BY_ROLE}
        table = TableProfile.from_table("", Table(list(names.values()), lambda: iter(())))
        return {role: ColumnPath(table, name) for role, name in names.items()}

    def find_readings(self) -> list[Reading]:
        """Return a reading of each table of items, users, tags or tag names."""
        readings = []
        for table in self.tables:
            if kind := self._find_kind(table):
                previous_roles = self.history.get_roles(table, kind)
                builder = ReadingBuilder(table, kind, self.settings.table(kind))
                builder.previous_roles = previous_roles
                builder.score_id = partial(self._score_id, kind)
                readings.append(builder.build())
        if "item" not in self._id_paths or is_chosen_by_config("items", self.settings):
            return readings
        catalogs = [
            reading for reading in readings if reading.kind == "items" and "item" in reading.roles
        ]
        return [
            reading
            for reading in readings
            if reading not in catalogs
            or not (self._has_other_ids(reading, catalogs) or _holds_parts(reading, catalogs))
        ]

    def _find_kind(self, table: TableProfile) -> TableType | None:
        if kind := get_configured_kind(table.name, self.settings):
            return kind
        if is_tag_name_table(table.columns):
            kind = "tag_names"
        elif table.named_kind and table.named_kind != "interactions":
            kind = table.named_kind
        elif is_tag_table(table.columns):
            kind = "tags"
        else:
            roles = [role for role in KIND_BY_ROLE if self._has_ids(table, role)]
            if len(roles) > 1:  # A table of items may name each one's owner.
                roles = [role for role in roles if self._is_keyed_by(table, role)]
            kind = KIND_BY_ROLE[roles[0]] if roles and self._describes(table, roles[0]) else None
        if kind is None or is_chosen_by_config(kind, self.settings):
            return None
        return None if table.metadata and not table.named_kind and "tag" in kind else kind

    def _has_ids(self, table: TableProfile, role: str) -> bool:
        """Return whether a column of `table` holds the ids of `role`."""
        sections = (self.settings.interactions, self.settings.table(KIND_BY_ROLE[role]))
        for name in filter(None, (getattr(section, role) for section in sections)):
            if table.find_columns(name) and not is_bare_id(name):
                return True
        if find_headers(role, table.columns):
            return True
        path = self._id_paths.get(role)
        if path and find_link(path.table, path.column, table, table.columns):
            return True
        if not any(map(is_bare_id, table.columns)):
            return False
        nouns = classes.USER_NOUNS if role == "user" else classes.ITEM_NOUNS | {"catalog"}
        has_titles = role == "item" and bool(table.find_columns("title"))
        return has_titles or any(is_named_after(table, noun) for noun in nouns)

    def _is_keyed_by(self, table: TableProfile, role: str) -> bool:
        """Return whether the events' ids of `role` are the primary key of `table`."""
        path = self._id_paths.get(role)
        keys = [column for column in table.columns if is_primary_key(table, column)]
        if table.metadata and not keys and path and table.is_unique(table.columns[0]):
            keys = table.columns[:1]
        return path is not None and find_link(path.table, path.column, table, keys) is not None

    def _describes(self, table: TableProfile, role: str) -> bool:
        """Return whether `table`, which has the ids of `role`, holds attributes and not a log."""
        if self._is_keyed_by(table, role) and not table.is_view:
            return True
        is_lookup = any(
            reference.table is table
            for reading in self.events
            for path in reading.roles.values()
            for reference in path.references
        )
        if is_lookup:  # The table that maps accounts to persons describes the persons.
            return role == "user" and is_named_after(table, "user")
        if table.metadata:  # A database has many tables that merely mention an item or a user.
            return len(self.tables) == 1 and not self.events
        roles = {name for name in (*FEEDBACK_ROLES, "time", "title", "order") if _has(table, name)}
        has_feedback = not FEEDBACK_ROLES.isdisjoint(roles)
        is_log = "title" not in roles and roles & {"event", "time"} and has_feedback
        is_log = is_log or "order" in roles
        return not is_log and not (role == "user" and has_feedback) and is_descriptive(table)

    def _score_id(self, kind: TableType, role: str, path: ColumnPath) -> float:
        """Score a column of a table of `kind` as the id of `role`."""
        is_own_id = kind == KIND_BY_ROLE[role]
        words = split_header(path.column)
        score = score_header(role, path.column)
        if is_own_id and (is_bare_id(path.column) or words == ("uid",)):
            score = PRIMARY_ID if words in (("id",), ("uid",)) else CERTAIN
        event_path = self._id_paths.get(role)
        if event_path is None:  # With no events to link to, a name can be the item's id.
            if is_own_id and score and _has_no_key(path):
                return 0
            name_scores: dict[Words, int] = {("name",): LIKELY, ("handle",): PRIMARY_ID - 5}
            return score or (name_scores.get(words, 0) if kind == "items" else 0)
        if words == split_header(event_path.column):
            score = CANONICAL_ID + 10
        elif score < CERTAIN:
            score = 0
        # A header with digits, other than ISBN10 or ISBN13, may be data from a file with no header.
        may_be_data = re.search(r"\d", re.sub(r"\D1[03]$", "", path.column))
        if not is_own_id or may_be_data or not (score or path.table.is_unique(path.column)):
            return score
        link = find_link(event_path.table, event_path.column, path.table, [path.column])
        containment = event_path.profile.compute_containment(path.profile)
        is_linked = link is not None and link.strength >= LinkStrength.VALUES
        return score + SAME_VALUES_BONUS if is_linked or (score and containment >= 0.4) else score

    def _has_other_ids(self, catalog: Reading, catalogs: list[Reading]) -> bool:
        """Return whether a catalogue's ids match the items' only by chance."""
        item = self._id_paths["item"]
        key = catalog.roles["item"]
        if split_header(key.column) == split_header(item.column) or item.profile.is_empty:
            return False
        containment = item.profile.compute_containment(key.profile)
        if not item.profile.is_small_integer:
            return not containment and not catalog.table.named_kind and len(catalogs) > 1
        # Beside plays of tracks, the ids of `artists.csv` are not the items'.
        noun = get_noun(item.column)
        catalog_noun = _find_catalog_noun(catalog)
        has_own_catalog = any(
            other is not catalog and _find_catalog_noun(other) == noun for other in catalogs
        )
        if catalog_noun != noun and {catalog_noun, noun} not in SYNONYMS:
            is_specific = noun not in {*classes.GENERIC_ITEM_NOUNS, *classes.PRODUCT_CODES}
            is_specific &= noun not in ("id", "iid", "title")
            if catalog_noun in SPECIFIC_ITEM_NOUNS and (is_specific or has_own_catalog):
                return True
            has_titles = any("title" in other.roles for other in catalogs if other is not catalog)
            is_unnamed = is_bare_id(key.column) and not catalog.table.named_kind
            if has_own_catalog and has_titles and is_unnamed:
                return True
        # A table of links may show that they are the ids of another system.
        return containment < 0.8 and any(
            other.table[column].compute_containment(key.profile) >= 0.8
            for other in catalogs
            for column in other.table.columns
            if other is not catalog and column != other.roles["item"].column
            if split_header(column)[-1:] == ("id",) and other.table.is_unique(column)
        )


def _holds_parts(catalog: Reading, catalogs: list[Reading]) -> bool:
    """Return whether the titles are those of an item's parts, such as the lessons of a course."""
    table = catalog.table
    if table.named_kind or "title" not in catalog.roles:
        return False
    return not table.is_unique(catalog.roles["item"].column) and any(
        "title" in other.roles and other.table.is_unique(other.roles["item"].column)
        for other in catalogs
        if other is not catalog
    )


def _has(table: TableProfile, role: str) -> bool:
    return bool(find_headers(role, table.columns))


def _has_no_key(path: ColumnPath) -> bool:
    """Return whether the column is null in most rows, so that it cannot identify them."""
    return len(path.profile.values) > 0 and path.profile.filled_fraction < 0.5


def _find_catalog_noun(catalog: Reading) -> str:
    """Return the noun for a catalogue's rows, from its id column or else from its name."""
    key_column = catalog.roles["item"].column
    nouns = [noun for noun in sorted(classes.ITEM_NOUNS) if is_named_after(catalog.table, noun)]
    return nouns[0] if is_bare_id(key_column) and nouns else get_noun(key_column)


def is_descriptive(table: TableProfile) -> bool:
    """Return whether the rows are like attributes: one row per id, or text about an item."""
    user_columns = find_headers("user", table.columns)
    item_columns = find_headers("item", table.columns)
    if (user_columns and item_columns) or len(table.columns) < 2:
        return False
    column = (user_columns or item_columns or table.columns)[0]
    rows = table.rows.head(1000).filter(pl.col(FILE_INDEX) == pl.first(FILE_INDEX))
    rows = rows.select(table.columns).drop_nulls(column)
    texts = rows.drop(column).select(pl.col(pl.String))
    has_words = any(values.str.contains(r"\p{L}{2}").any() for values in texts)
    return rows[column].n_unique() >= 0.9 * rows.height or (has_words and not user_columns)
