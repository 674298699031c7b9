"""Decides which runs' lists a release stores, and makes the views over them."""

from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from recsys_tasks import tables
from recsys_tasks.common.sql import identifier, literal
from recsys_tasks.tables import STORED, ListTable
from recsys_tasks.workspace.run import FILTERED, Run


@dataclass(frozen=True)
class ListViews:
    """The lists of the run that is `shown`, now and on the dates of `history`.

    The history keeps a run's lists as they were made, even rows that rules have since removed.
    """

    shown: Run
    history: list[Run]

    @property
    def as_made(self) -> dict[str, list[Path]]:
        """The files of each stored table that never changes, so later releases may reuse it."""
        return {
            _stored(run.run_id, table): run.list_parts(table)
            for table in self.shown.history_tables
            for run in [*self._runs_with(table), self.shown]
        }

    @property
    def served(self) -> dict[str, list[Path]]:
        """The files of the stored tables that are served."""
        return {
            self._current(table): self.shown.list_served_parts(table)
            for table in self.shown.history_tables
        }

    def create(self, db: DuckDBPyConnection) -> None:
        statements = [
            f"create schema if not exists {name}" for name in (tables.NAMED, tables.NAMED_HISTORY)
        ]
        for table in self.shown.history_tables:
            name = f"{table.schema}.{identifier(table.name)}"
            history = (
                f"{tables.NAMED_HISTORY}.{identifier(table.name)}"
                if table.kind
                else tables.HISTORY.name
            )
            current = _dated(self.shown, self._current(table))
            dates = [_dated(run, _stored(run.run_id, table)) for run in self._runs_with(table)]
            rows = " union all by name ".join(dates) or f"{current} limit 0"
            statements.append(f"create view {name} as {current}")
            statements.append(
                f"create view {history} as select as_of, * exclude (as_of) from ({rows})"
            )
        db.execute("; ".join(statements))

    def _runs_with(self, table: ListTable) -> list[Run]:
        return [
            run for run in self.history if table in run.history_tables and run.list_parts(table)
        ]

    def _current(self, table: ListTable) -> str:
        return _stored(
            FILTERED if self.shown.list_filtered_parts(table) else self.shown.run_id, table
        )


def _stored(prefix: str, table: ListTable) -> str:
    """Returns the name of the table that stores one run's rows of a list."""
    return f"{STORED}.{identifier(f'{prefix}-{table.name}' if table.kind else prefix)}"


def _dated(run: Run, stored: str) -> str:
    as_of, run_id = literal(run.manifest.as_of), literal(run.run_id)
    return f"select *, date {as_of} as as_of, {run_id} as run_id from {stored}"
