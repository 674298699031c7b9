"""Applies the difference between a staging table and its target, in PostgreSQL."""

from collections.abc import Iterable, Sequence

import psycopg

from recsys_tasks.common.sql import identifier


def merge_by_key(
    connection: psycopg.Connection,
    target: str,
    staging: str,
    columns: Sequence[str],
    key: Sequence[str],
    added_columns: Sequence[str],
) -> None:
    """Deletes, updates and inserts rows. One whose `key` stays keeps the references to it.

    An updated row's `added_columns` take their defaults, as a new row's do.
    """
    is_same_key = " and ".join(f"t.{name} = s.{name}" for name in map(identifier, key))
    connection.execute(
        f"delete from {target} t where not exists (select from {staging} s where {is_same_key})"
    )
    if value_columns := [name for name in columns if name not in key]:
        assignments = [f"{name} = s.{name}" for name in map(identifier, value_columns)]
        assignments += [f"{identifier(name)} = default" for name in added_columns]
        # It compares the stored bytes, so it works for nulls and for types without equality.
        rows = (_build_row_sql(alias, value_columns) for alias in ("t", "s"))
        is_changed = f"record_image_ne({', '.join(rows)})"
        connection.execute(
            f"""update {target} t set {", ".join(assignments)} from {staging} s
            where {is_same_key} and {is_changed}"""
        )
    names = ", ".join(map(identifier, columns))
    connection.execute(
        f"""insert into {target} ({names}) select {names} from {staging} s
        where not exists (select from {target} t where {is_same_key})"""
    )


def merge_whole_rows(
    connection: psycopg.Connection, target: str, staging: str, columns: Sequence[str]
) -> None:
    """Deletes the rows that `staging` lacks and inserts the others. Duplicates are counted."""

    def build_difference_sql(table: str, other_table: str) -> str:
        content = f'{_build_row_sql("t", columns)}::text collate "C"'
        numbered, other_numbered = (
            f"""select tableoid as table_id, ctid as row_id, {content} as content,
                row_number() over (partition by {content}) as copy
            from {name} t"""
            for name in (table, other_table)
        )
        return f"""(tableoid, ctid) in (
            select table_id, row_id from ({numbered}) a where not exists (
                select from ({other_numbered}) b where (a.content, a.copy) = (b.content, b.copy)
            )
        )"""

    names = ", ".join(map(identifier, columns))
    connection.execute(f"delete from {target} where {build_difference_sql(target, staging)}")
    connection.execute(
        f"""insert into {target} ({names}) select {names} from {staging}
        where {build_difference_sql(staging, target)}"""
    )


def _build_row_sql(alias: str, columns: Iterable[str]) -> str:
    return f"row({', '.join(f'{alias}.{identifier(name)}' for name in columns)})"
