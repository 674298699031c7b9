"""Recognises files without a header, and profiles their columns under placeholder names."""

import re
from collections.abc import Sequence

import polars as pl

from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.schema_inference.table_profile import MAX_SAMPLED_FILES, TableProfile
from recsys_tasks.ingest.vocabulary.header_scores import is_header_like


def get_first_row(table: TableProfile) -> list[str]:
    """Return the cells of the first row as written, before they were made into unique names."""
    return [re.sub(r"^value |#\d+$|^unnamed_\d+$", "", column) for column in table.columns]


def lacks_header(table: TableProfile) -> bool:
    """Return whether no cell of the first row is like a header, and one is like the cells below."""
    if table.metadata or len(table.columns) < 2 or sum(map(is_header_like, table.columns)) > 0:
        return False
    if table.columns == list_placeholder_names(table):  # The config has named them.
        return False
    return any(
        re.search(r"\d", cell)
        and (table.rows.is_empty() or table[column].match_fraction(r"\d") > 0.5)
        for column, cell in zip(table.columns, get_first_row(table), strict=True)
    )


def list_placeholder_names(table: TableProfile) -> list[str]:
    return [f"column_{number}" for number in range(1, len(table.columns) + 1)]


def profile_without_header(shards: Sequence[TableProfile]) -> TableProfile:
    """Return one profile of `shards`, in which each one's supposed header is a row again."""
    names = list_placeholder_names(shards[0])
    frames = []
    for shard in shards[:MAX_SAMPLED_FILES]:
        frames.append(pl.DataFrame([get_first_row(shard)], schema=names, orient="row"))
        renames = dict(zip(shard.columns, names, strict=True))
        frames.append(shard.rows.select(shard.columns).cast(pl.String).rename(renames))
    return TableProfile.from_table(shards[0].name, Table(names, lambda: iter([pl.concat(frames)])))
