"""Quotes strings and names for use in SQL, and marks the tables that exports write."""

from collections.abc import Iterable

import xxhash

EXPORT_MARK = "Exported by nightly-recs, which replaces its rows."  # before the owner note
STAGING_TABLE_PREFIX = "recsys_staging_"


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def truncate_name(name: str, reserved_bytes: int = 0) -> str:
    """Cuts a name as PostgreSQL does, to 63 bytes less `reserved_bytes`."""
    return name.encode()[: 63 - reserved_bytes].decode(errors="ignore")


def shorten_names(names: Iterable[str]) -> dict[str, str]:
    """Maps each name to at most 63 bytes, as PostgreSQL does. A duplicate gains a hash."""
    short_names: dict[str, str] = {}
    for name in names:
        short_name = truncate_name(name)
        if short_name in short_names.values():
            suffix = "_" + xxhash.xxh32_hexdigest(name.encode())
            short_name = truncate_name(name, len(suffix)) + suffix
        short_names[name] = short_name
    return short_names
