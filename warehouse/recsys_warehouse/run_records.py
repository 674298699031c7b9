"""Turns the runs' records into the rows of the tables `runs`, `metrics`, `checks` and `stages`."""

import json
from datetime import date, datetime

import polars as pl

from recsys_tasks.workspace.run import Run

RUN_COLUMNS = {"run_id": str, "as_of": date}
TIME_COLUMNS = {"scheduled_at": datetime, "started_at": datetime, "finished_at": datetime}
SCHEMAS: dict[str, dict] = {
    "runs": RUN_COLUMNS
    | TIME_COLUMNS
    | dict.fromkeys(["kind", "status", "source", "error", "input_key", "config", "versions"], str)
    | {"forced": bool, "rolled_back": bool}
    | {"events": int, "users": int, "items": int, "models": list[str]},
    "metrics": RUN_COLUMNS
    | {"model": str, "metric": str, "value": float, "margin": float, "users": int},
    "checks": RUN_COLUMNS
    | {"name": str, "status": str, "value": float, "threshold": float, "detail": str},
    "stages": RUN_COLUMNS | {"stage": str, "started_at": datetime, "seconds": float},
}


def run_records(runs: list[Run]) -> dict[str, pl.DataFrame]:
    """Returns a frame for each table in `SCHEMAS`, by its name."""
    rows: dict[str, list[dict]] = {name: [] for name in SCHEMAS}
    for run in runs:
        manifest = run.manifest
        key = {"run_id": manifest.run_id, "as_of": manifest.as_of}
        rows["runs"].append(
            dict(manifest)
            | manifest.counts.model_dump()
            | {"source": manifest.config.source, "models": manifest.config.models}
            | {
                "config": json.dumps(manifest.config.model_dump()),
                "versions": json.dumps(manifest.versions),
            }
        )
        for entry in run.stages:
            rows["stages"].append(key | dict(entry))
            rows["metrics"] += [key | dict(metric) for metric in entry.metrics]
            rows["checks"] += [key | dict(check) for check in entry.checks]
    # Plain timestamps in UTC read the same in every client's time zone.
    in_utc = pl.selectors.datetime().dt.replace_time_zone(None)
    return {
        name: pl.DataFrame(
            {column: [row.get(column) for row in rows[name]] for column in schema}, schema=schema
        ).with_columns(in_utc)
        for name, schema in SCHEMAS.items()
    }
