"""Builds one release of the warehouse from the runs' files, and checks it before it is served."""

from pathlib import Path

from recsys_tasks import tables
from recsys_tasks.common.sql import literal
from recsys_tasks.tables import RECOMMENDATIONS, STORED
from recsys_tasks.workspace.history import get_runs_by_date
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse import incremental
from recsys_warehouse.comments import add_comments
from recsys_warehouse.connection import in_memory, parquet
from recsys_warehouse.list_views import ListViews
from recsys_warehouse.run_records import run_records

SQL = Path(__file__).with_name("tables")


def build(workspace: Workspace, target: Path, latest: Run, base: Path | None) -> None:
    """Writes a new DuckDB file at `target`, then checks the row counts of the copied tables.

    Until a run is served, the tables have a refused run's columns and no rows. `base` is an
    earlier release, whose lists need not be written again.
    """
    served = workspace.get_served_run()
    history = list(get_runs_by_date(workspace).values())[-latest.manifest.config.history_days :]
    history = [run for run in history if run.list_parts(RECOMMENDATIONS)]
    shown = workspace.find_run_with_tables()
    assert shown
    views = ListViews(shown, history)
    lists = views.as_made
    # The parts are in the order that lookups need, so the tables need no index.
    copied = {
        f"{table.schema}.{table.name}": shown.list_served_parts(table)
        for table in tables.RUN_TABLES
        if table != RECOMMENDATIONS
    }
    sources = lists | views.served | copied
    reused = incremental.start_from(base, target, set(lists))
    with in_memory(target.with_name("spill"), latest.manifest.config.memory_gb) as db:
        # Merging row groups that are nearly full would write most tables twice.
        db.execute("set max_vacuum_tasks = 0; attach ':memory:' as record")
        for name, frame in run_records(workspace.list_runs()).items():
            db.from_arrow(frame.to_arrow()).create(f"record.{name}")
        # No 1.x client can open the newest storage format.
        db.execute(f"attach {literal(target)} as release (storage_version 'v1.4.0'); use release")
        incremental.drop_all_but(db, reused)
        db.execute(f"create schema if not exists {STORED}")
        for table in [name for name in sources if name not in reused]:
            columns = "*" if table in copied else "* exclude (as_of, run_id)"
            rows = f"select {columns} from {parquet(sources[table])}" + " limit 0" * (not served)
            db.execute(f"create table {table} as {rows}")
        views.create(db)
        for definition in tables.LOG_TABLES:
            db.execute(f"create table {definition.name} as from record.{definition.name}")
        db.execute("set variable served = ?", [served and served.run_id])
        db.execute("set variable history = ?::varchar[]", [[run.run_id for run in history]])
        for definition in tables.SQL_TABLES:
            db.execute((SQL / f"{definition.name}.sql").read_text(encoding="utf-8"))
        add_comments(db, shown.named_lists)
        db.execute("use memory; detach release")

        db.execute(f"attach {literal(target)} as release (read_only); use release")
        for table, parts in sources.items():
            count_check = f"select (select count(*) from {table}) = count(*) from {parquet(parts)}"
            if served and not db.execute(count_check).fetchall()[0][0]:
                raise RuntimeError(f"The new release lacks rows of {table}.")
    incremental.record_reusable(target, set(lists) if served else set())
