"""Picks the report's sample users and items by fixed quantiles, not because they look good."""

from collections.abc import Iterable
from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from recsys_tasks import tables
from recsys_tasks.common.sql import literal
from recsys_tasks.tables import ListTable
from recsys_tasks.workspace.run import Run
from recsys_warehouse.connection import parquet

MAX_ENTRIES = 5
USER_QUANTILES = {"a light user": 0.1, "a typical user": 0.5, "a heavy user": 0.9}
ITEM_QUANTILES = {"most liked": 1, "well known": 0.9, "typical": 0.5}


@dataclass
class Sample:
    """One list. A user's `history` has their latest likes, and every item that a reason names."""

    owner: object  # a user's id, or an item's title
    kind: str
    size: int  # the user's items, or the item's likes
    entries: list[tuple]  # category, title, reason
    history: list[tuple]  # title, rating, whether it is liked, day, whether a reason names it


@dataclass
class Item:
    title: str
    kind: str
    likes: int
    neighbours: list[tuple]  # model, titles


def users(db: DuckDBPyConnection, run: Run) -> list[Sample]:
    """Returns the recommendations of a light, a typical and a heavy user."""
    return _samples(db, run, tables.RECOMMENDATIONS, USER_QUANTILES)


def of_list(db: DuckDBPyConnection, run: Run, table: ListTable) -> Sample | None:
    """Returns a named list of a typical user, or of a well-known item."""
    quantile = {"a typical user": 0.5} if table.is_for_users else {"well known": 0.9}
    return next(iter(_samples(db, run, table, quantile)), None)


def for_visitors(db: DuckDBPyConnection, run: Run) -> list[tuple]:
    """Returns the name and the titles of each list that is for everyone."""
    if not (parts := run.list_parts(tables.POPULAR_ITEMS)):
        return []
    return db.execute(
        f"""select list, list(title order by rank) from {parquet(parts)} join items using (item_id)
        where segment = 'all' and rank <= {MAX_ENTRIES} group by list order by list"""
    ).fetchall()


def _samples(
    db: DuckDBPyConnection, run: Run, table: ListTable, quantiles: dict[str, float]
) -> list[Sample]:
    """Returns the lists of the users, or items, at some quantiles of their number of events."""
    key, rows, has_rows = (
        table.keys[0],
        parquet(run.list_parts(table)[:1]),
        "row_rank" in table.keys,
    )
    owners, size = (
        ("(from users limit 2000)", "items") if table.is_for_users else ("items", "likes")
    )
    listed = f"""select {key} as id, {size} as size from {owners}
        where size > 0 and {key} in (
            select {key} from {rows} where rank = (select least(max(rank), 3) from {rows})
        )"""
    chosen = _at_quantiles(db, listed, quantiles)
    db.execute(
        f"""create or replace table shown as
        from {rows} where {key} in ({_literals(chosen)})
            and {"rank <= 2 and row_rank <= 3" if has_rows else f"rank <= {MAX_ENTRIES}"}"""
    )
    entries = _lists_by_id(
        db,
        f"""select shown.{key} as id, {"row_rank * 10 + " * has_rows} rank as rank,
            ({"category" if has_rows else "null"}, title, left(reason, 200)) as entry
        from shown join items on items.item_id = shown.{table.item}""",
    )
    if not table.is_for_users:
        titles = _titles(db, chosen)
        return [Sample(titles[id_], *chosen[id_], entries[id_], []) for id_ in chosen]
    history = _lists_by_id(
        db,
        f"""select user_id as id, (title, rating, liked, last_at::date, is_named) as entry,
            row_number() over (
                partition by user_id
                order by is_named desc, liked desc, last_at desc, rating desc, item_id
            ) as rank
        from (
            select *, exists (
                from shown where shown.user_id = own.user_id and because_item_id = own.item_id
            ) as is_named
            from some_user_items own where user_id in ({_literals(chosen)})
        ) join items using (item_id)
        qualify is_named or rank <= {MAX_ENTRIES}""",
    )
    return [Sample(id_, *chosen[id_], entries[id_], history.get(id_, [])) for id_ in chosen]


def items(db: DuckDBPyConnection) -> list[Item]:
    """Returns up to three items of different popularity, each with its neighbours by model."""
    liked = "select item_id as id, likes as size from items where likes > 0"
    everything = "select item_id as id, likes as size from items"
    chosen = _at_quantiles(db, liked, ITEM_QUANTILES) or _at_quantiles(
        db, everything, {"first": 0, "middle": 0.5, "last": 1}
    )
    neighbours = _lists_by_id(
        db,
        f"""select s.item_id as id, (model, list(title order by rank)) as entry, 1 as rank
        from similar_items s join items on items.item_id = similar_item_id
        where s.item_id in ({_literals(chosen)}) and rank <= {MAX_ENTRIES}
        group by s.item_id, model""",
    )
    titles = _titles(db, chosen)
    return [
        Item(titles[item], kind, likes, neighbours.get(item, []))
        for item, (kind, likes) in chosen.items()
    ]


def _at_quantiles(
    db: DuckDBPyConnection, query: str, quantiles: dict[str, float]
) -> dict[object, tuple[str, int]]:
    """Returns {id: (label, size)} for the rows of `query` at the labelled quantiles of `size`."""
    ((rows,),) = db.execute(
        f"select quantile_disc((size, id), {list(quantiles.values())}) from ({query})"
    ).fetchall()
    return {id_: (label, size) for label, (size, id_) in zip(quantiles, rows or [], strict=False)}


def _lists_by_id(db: DuckDBPyConnection, query: str) -> dict:
    """Returns each id's entries in order, from a query that gives `id`, `entry` and `rank`."""
    lists = f"select id, list(entry order by rank, entry) from ({query}) group by id"
    return dict(db.execute(lists).fetchall())


def _titles(db: DuckDBPyConnection, item_ids: Iterable) -> dict:
    query = f"select item_id, title from items where item_id in ({_literals(item_ids)})"
    return dict(db.execute(query).fetchall())


def _literals(values: Iterable) -> str:
    return ", ".join(map(literal, values)) or "null"
