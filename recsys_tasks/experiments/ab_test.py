"""Reads the result of an A/B test from a dataset and its workspace."""

from dataclasses import dataclass
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np

from recsys_tasks.config.schema import Config
from recsys_tasks.data import purchases
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.errors import InputError
from recsys_tasks.experiments.analysis import Analysis, Design, analyze_events
from recsys_tasks.experiments.arms import find_assignment
from recsys_tasks.ranking.holdout_group import is_in_holdout
from recsys_tasks.workspace.workspace import Workspace


@dataclass(frozen=True)
class AbResult:
    """An analysis, with its parameters and the warnings about them."""

    design: Design
    analysis: Analysis
    has_purchases: bool
    warnings: list[str]


def read_test(
    dataset: Dataset,
    workspace: Workspace,
    config: Config,
    first_day: date,
    planned_last_day: date | None,
    split_day: date | None,
) -> AbResult:
    """Compares the arms from `first_day` to `planned_last_day`, or to the newest event's day."""
    if not (newest_event := dataset.newest_event):
        raise InputError("The events have no times, so they cannot show what happened in a test.")
    newest_day = newest_event.astimezone(ZoneInfo(config.timezone)).date()
    if newest_day < first_day:
        raise InputError(
            f"There are no events from {first_day} on: the newest is of {newest_day}. "
            "`recsys run` reads new ones."
        )
    last_day = min(planned_last_day or newest_day, newest_day)
    assignment = find_assignment(workspace, config, newest_event, first_day, last_day, split_day)
    design = Design(
        first_day,
        last_day,
        config.timezone,
        assignment.holdout.share,
        assignment.split_time,
        is_interim=last_day != planned_last_day,
    )
    is_held_out = is_in_holdout(dataset.user_ids, *assignment.holdout.settings).to_numpy()
    is_purchase = purchases.is_purchase(dataset)
    metrics = _get_metric_values(dataset, is_purchase)
    analysis = analyze_events(dataset.events, metrics, is_held_out, design)
    warnings = list(assignment.warnings)
    if assignment.split_time is None:
        warnings.append(
            "The workspace does not record when this split began, so no earlier activity is used. "
            "Pass its first day as --split-from for a narrower interval."
        )
    if planned_last_day and design.is_interim:
        warnings.append(
            f"The events end on {last_day}, so this is not yet the result up to {planned_last_day}."
        )
    return AbResult(design, analysis, bool(is_purchase.any()), warnings)


def _get_metric_values(dataset: Dataset, is_purchase: np.ndarray) -> dict[str, np.ndarray]:
    """Returns what each event adds to each metric. Without purchases, any event converts."""
    every_event = np.ones(len(dataset.events), bool)
    metrics = {
        "conversion": is_purchase if is_purchase.any() else every_event,
        "events": every_event,
    }
    if (revenue := purchases.revenue(dataset)).any():
        metrics["revenue"] = revenue
    return metrics
