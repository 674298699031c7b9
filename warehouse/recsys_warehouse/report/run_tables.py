"""Opens a run's Parquet files as the views that the report queries."""

from collections.abc import Iterator
from contextlib import contextmanager

from duckdb import DuckDBPyConnection

from recsys_tasks.tables import ITEMS, RECOMMENDATIONS, SIMILAR_ITEMS, USER_ITEMS, USERS
from recsys_tasks.workspace.run import Run
from recsys_warehouse.connection import in_memory, parquet

NEEDED_TABLES = [ITEMS, USERS, USER_ITEMS, RECOMMENDATIONS, SIMILAR_ITEMS]
MAX_TITLE_LENGTH = 120


@contextmanager
def connect_to_run(run: Run) -> Iterator[DuckDBPyConnection | None]:
    """Yields a database with the run's tables, or None if any of them is missing or pruned."""
    parts = {table: run.list_parts(table) for table in NEEDED_TABLES}
    if not all(parts.values()):
        yield None
        return
    with in_memory(run.directory / "spill", run.manifest.config.memory_gb) as db:
        # Only the product's columns are read, because the source's attributes may have any name.
        db.execute(
            f"""create table items as
            select item_id, users, likes, ratings, mean_rating, bayesian_rating,
                left(coalesce(title::varchar, 'item ' || item_id), {MAX_TITLE_LENGTH}) as title
            from {parquet(parts[ITEMS])};
            create view users as select user_id, items, likes from {parquet(parts[USERS])};
            create view user_items as from {parquet(parts[USER_ITEMS])};
            create view similar_items as from {parquet(parts[SIMILAR_ITEMS])};
            -- The sample users come from the first shard, so that the others need no reading.
            create view some_user_items as from {parquet(parts[USER_ITEMS][:1])}"""
        )
        yield db
