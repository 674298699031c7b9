"""Finds which table a file belongs to from the config, its name and its headers."""

import re
from pathlib import PurePosixPath

from recsys_tasks.ingest.settings import TABLE_TYPES, InputSettings, TableType
from recsys_tasks.ingest.source_entry import (
    COMPRESSED,
    DATA,
    TAR,
    UNSUPPORTED,
    get_suffix,
    is_sheet,
    matches_any_pattern,
)
from recsys_tasks.ingest.vocabulary.header_scores import find_headers
from recsys_tasks.ingest.vocabulary.score_levels import LIKELY
from recsys_tasks.ingest.vocabulary.spelling import to_name_key
from recsys_tasks.ingest.vocabulary.words import ITEM_NOUNS, USER_NOUNS, to_word_set

FILES: dict[TableType, frozenset[str]] = {
    "interactions": to_word_set("ratings rating interactions events udata"),
    "items": to_word_set("items catalog catalogue uitem") | {noun + "s" for noun in ITEM_NOUNS},
    "users": to_word_set("uuser") | {noun + "s" for noun in USER_NOUNS},
    "tags": to_word_set("tags"),
}

NOT_DATA = re.compile(r"(^|/)(\.[^./]|_|~\$|(readme|licen[cs]e|changelog)[^/]*$)", re.IGNORECASE)


def get_configured_kind(name: str, settings: InputSettings) -> TableType | None:
    """Return the table whose `files` or `query` setting selects this file, if there is one.

    The result of a query is named after its table. In a database, its slices are named TABLE/SLICE.
    """
    for kind in TABLE_TYPES:
        table = settings.table(kind)
        if (
            re.fullmatch(rf"{kind}(/[^./]+)?", name)
            if table.query
            else matches_any_pattern(name, table.files)
        ):
            return kind
    return None


def is_chosen_by_config(kind: TableType, settings: InputSettings) -> bool:
    """Return whether the config says where this table is, by `files` or `query`."""
    return bool(settings.table(kind).files or settings.table(kind).query)


def get_named_kind(name: str, settings: InputSettings) -> TableType | None:
    """Return the table that the config, or else the name of the file or its directories, implies.

    Digits in the names are ignored.
    """
    if kind := get_configured_kind(name, settings):
        return kind
    parts = PurePosixPath(COMPRESSED.sub("", name.lower())).parts
    # For a sheet only its own name counts, because a workbook may hold several tables.
    for part in parts[-1:] if is_sheet(name) else reversed(parts):
        stem = part if part.startswith("u.") else part.split(".")[0]
        word = re.sub(r"[^a-z]", "", stem)
        if kind := next((kind for kind, words in FILES.items() if word in words), None):
            return None if is_chosen_by_config(kind, settings) else kind
    return None


def has_event_headers(columns: list[str]) -> bool:
    """Return whether `columns` name an item, and a user or an order."""
    has_user_or_order = any(find_headers(role, columns, LIKELY) for role in ("user", "order"))
    return has_user_or_order and bool(find_headers("item", columns, LIKELY))


def is_tag_name_table(columns: list[str]) -> bool:
    """Return whether `columns` are those of a table that gives each tag id its text."""
    has_tags = find_headers("tag_id", columns) and find_headers("tag", columns)
    return bool(has_tags) and not find_headers("item", columns)


def is_tag_table(columns: list[str]) -> bool:
    """Return whether `columns` are those of a table that gives items their tags."""
    has_tag_ids = find_headers("tag_id", columns) and find_headers("user", columns)
    has_feedback = any(find_headers(role, columns) for role in ("rating", "event", "weight"))
    has_tags = "tag" in map(to_name_key, columns) or has_tag_ids
    return bool(has_tags and find_headers("item", columns)) and not has_feedback


def is_data_file(name: str, settings: InputSettings) -> bool:
    """Return whether a file in a directory, archive or bucket should be read as data."""
    tables = map(settings.table, TABLE_TYPES)
    is_selected = any(matches_any_pattern(name, table.files) for table in tables)
    # Data in an unsupported format is selected, so that it causes an error and is not just skipped.
    # A tar beside other files is more often a backup, so its name too must look like data.
    stem = PurePosixPath(COMPRESSED.sub("", name.lower())).stem
    looks_like_data = get_suffix(stem) in DATA or any(stem in words for words in FILES.values())
    is_selected = is_selected or (looks_like_data and get_suffix(name) in {"", *TAR, *UNSUPPORTED})
    usable = (is_selected or get_suffix(name) in DATA) and not NOT_DATA.search(name)
    return usable and not matches_any_pattern(name, settings.ignore)
