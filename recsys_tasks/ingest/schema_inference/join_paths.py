"""Follows references, to any depth, to the columns that could complete a table's rows."""

from collections.abc import Callable

from recsys_tasks.ingest.schema_inference.reading import ColumnPath
from recsys_tasks.ingest.schema_inference.references import ReferenceGraph
from recsys_tasks.ingest.schema_inference.table_profile import TableProfile


def list_column_paths(table: TableProfile, graph: ReferenceGraph) -> list[ColumnPath]:
    """Return the columns of `table` and of every table that it reaches, the nearest first.

    Each reference is many-to-one, so a join along it repeats no row. A table is entered once per
    column of `table`, because an order may reference its buyer and its seller in the same table.
    """
    paths = [ColumnPath(table, column) for column in table.columns]
    visited: set[tuple[str, TableProfile]] = set()
    for path in paths:
        origin = path.references[0].column if path.references else path.column
        for reference in graph.get_references(path.table, path.column):
            if reference.table is not table and (origin, reference.table) not in visited:
                visited.add((origin, reference.table))
                paths += path.list_joined_columns(reference)
    return paths


def follows_only(path: ColumnPath, is_allowed: Callable[[str, TableProfile], bool]) -> bool:
    """Return whether `is_allowed(column, referenced_table)` holds for each step of `path`."""
    return all(is_allowed(reference.column, reference.table) for reference in path.references)
