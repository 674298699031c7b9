"""Computes the report's sections on the models, the trends over nights and the stage times."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date

from recsys_tasks.tables import NAMED
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import Counts, RunManifest
from recsys_tasks.workspace.stage_log import (
    HELD_OUT_NDCG,
    REALISED_BY_POPULAR,
    REALISED_NDCG,
    SERVED,
    Metric,
    StageLog,
)
from recsys_warehouse.report import charts
from recsys_warehouse.report.charts import Chart

COMPARED_METRICS = HELD_OUT_NDCG, "coverage", "personalisation", "rows"


@dataclass
class Night:
    """The counts and metrics of one run. `metrics` is keyed by (model, metric)."""

    as_of: date | None
    generation: int
    counts: Counts
    metrics: dict[tuple[str, str], Metric]

    def value(self, model: str, metric: str) -> float | None:
        measured = self.metrics.get((model, metric))
        return measured.value if measured else None


def night(run: Run) -> Night:
    manifest = run.manifest
    metrics = {(metric.model, metric.metric): metric for metric in run.metrics}
    return Night(manifest.as_of, manifest.generation, manifest.counts, metrics)


def models(manifest: RunManifest, tonight: Night) -> dict[str, dict[str, Metric]]:
    """Returns each model's metrics: the served model first, then the others by accuracy.

    Models that were only measured, and not published, are included.
    """
    by_model: dict[str, dict[str, Metric]] = {name: {} for name in manifest.config.models}
    for (model, metric), measured in tonight.metrics.items():
        if metric in COMPARED_METRICS and model != SERVED and not model.startswith(f"{NAMED}."):
            by_model.setdefault(model, {})[metric] = measured
    rows = [(model, metrics) for model, metrics in by_model.items() if metrics]
    return dict(rows[:1] + sorted(rows[1:], key=lambda row: -_accuracy(row[1])))


def _accuracy(metrics: dict[str, Metric]) -> float:
    return metrics[HELD_OUT_NDCG].value if HELD_OUT_NDCG in metrics else -1


def trends(nights: list[Night], model: str) -> list[Chart]:
    """Returns charts of accuracy, turnover and spread by night. They need at least two nights."""
    days = [point.as_of for point in nights if point.as_of]
    if len(days) < 2:
        return []

    def chart(title: str, caption: str, form: str, lines: dict[str, tuple]) -> Chart | None:
        series = {name: [point.value(*key) for point in nights] for name, key in lines.items()}
        return charts.get_runs_by_date(title, caption, days, series, form)

    all_charts = [
        chart(
            "Accuracy",
            "In nDCG. Realised: the lists of the date before, against the likes that followed.",
            "{:.3g}",
            {
                "realised": (SERVED, REALISED_NDCG),
                "best sellers, realised": (SERVED, REALISED_BY_POPULAR),
                "held out": (model, HELD_OUT_NDCG),
                "best sellers, held out": ("popular", HELD_OUT_NDCG),
            },
        ),
        chart(
            "Turnover",
            "The share of a user's first ten that is new since the night before.",
            "{:.1%}",
            {"turnover": (SERVED, "turnover")},
        ),
        chart(
            "Spread",
            "How much of the catalogue is listed, and how far users' lists differ.",
            "{:.0%}",
            {name: (SERVED, name) for name in ("coverage", "personalisation")},
        ),
    ]
    return list(filter(None, all_charts))


def seconds(stages: list[StageLog]) -> dict[str, float]:
    """Returns the seconds that each stage took, with its shards added together."""
    total: dict[str, float] = defaultdict(float)
    for entry in stages:
        total[re.sub(r" \d+ of \d+$", "", entry.stage)] += entry.seconds
    return total
