"""Computes the report's section on the named lists."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from recsys_tasks import tables
from recsys_tasks.tables import ListTable
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.stage_log import HELD_OUT_NDCG, Metric
from recsys_warehouse.report.samples import Sample, of_list


@dataclass
class ListSummary:
    table: ListTable
    rows: Metric | None
    chosen: str | None  # what orders it
    compared: dict[str, Metric]  # the held-out nDCG of the ranker and of the simple rule
    sample: Sample | None


def summaries(db: DuckDBPyConnection | None, run: Run) -> list[ListSummary]:
    """Returns each list's figures, and a sample unless the run's tables are gone."""
    result = []
    for table in run.named_lists:
        label = f"{tables.NAMED}.{table.name}"
        choice = run.get_choice(label)
        compared = {
            name: run.get_metric(f"{label}: {name}", HELD_OUT_NDCG) for name in ("ranker", "rule")
        }
        sample = of_list(db, run, table) if db and run.list_parts(table) else None
        measured = {name: metric for name, metric in compared.items() if metric}
        result.append(
            ListSummary(
                table,
                run.get_metric(label, "rows"),
                choice.chosen if choice else None,
                measured,
                sample,
            )
        )
    return result
