"""Migrates the runs that formats 1 and 2 wrote. Their manifests keep that number, as a record."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from recsys_tasks import tables
from recsys_tasks.common import files
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing.password_columns import (
    list_credential_columns,
    remove_credentials,
)
from recsys_tasks.lake.manifest import LakeManifest
from recsys_tasks.ranking.wording import Wording
from recsys_tasks.workspace.history import link_history, remove_history_links
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import Serving
from recsys_tasks.workspace.stage_log import HELD_OUT_NDCG, ModelChoice
from recsys_tasks.workspace.table_files import rewrite
from recsys_tasks.workspace.workspace import Workspace


def migrate_runs(workspace: Workspace) -> None:
    """Records in each run of format 1 the facts that later code reads."""
    state = workspace.state
    defaults = Config().model_dump(mode="json", include={"rules", "input"})
    for run in workspace.list_runs():
        manifest = run.manifest
        if manifest.format > 1:
            continue
        _record_hybrid_choice(run)
        servings = manifest.servings
        if (
            not servings
            and manifest.finished_at
            and manifest.status == "passed"
            and manifest.kind != "backfill"
        ):
            servings = [Serving(since=manifest.finished_at, holdout=manifest.holdout)]
        # Its accuracy was measured in another way, so no later run may count as of its config.
        run.update(servings=servings, config_key="", term_reason="Matches your interest in: ")
        config = manifest.config
        has_settings = config.exports or _is_different(
            config.model_dump(include=set(defaults)), defaults
        )
        if has_settings and manifest.generation == state.generation and not state.is_demo:
            workspace.update(unknown_config_run=run.run_id)


def estimate_rule_file_entries(workspace: Workspace) -> None:
    """Records lower bounds for the sizes of the served run's rule files, if those have changed."""
    if not (served := workspace.get_served_run()):
        return
    with suppress(ValueError, InputError, OSError):
        config = Config.model_validate(served.manifest.config.model_dump())
        if config.rule_files_key == served.manifest.rules_key:
            return  # The next command counts them.
        counts = {
            f"{section}.{name}": 1
            for section, rules in config.rule_sections.items()
            for name in ("block", "suppress_users")
            if isinstance(getattr(rules, name), Path)
        }
        if "rules.suppress_users" in counts:
            suppressed = served.scan(tables.USERS).select(pl.sum("suppressed"))
            counts["rules.suppress_users"] = suppressed.collect().item()
        workspace.update(rule_file_entries=counts)


def _is_different(value: Any, default: Any) -> bool:
    """Returns whether `value` differs from `default`, ignoring any keys that it lacks."""
    if isinstance(value, dict) and isinstance(default, dict):
        return any(_is_different(child, default.get(name)) for name, child in value.items())
    return value != default


def remove_private_data(workspace: Workspace) -> None:
    """Removes format 1's private data from the runs and the history."""
    lake_files = LakeManifest.load(workspace.lake).files
    has_credentials = any(map(list_credential_columns, lake_files))
    for run in workspace.list_runs():
        if run.manifest.input.users or has_credentials:
            _remove_from_run(run)
    remove_history_links(workspace)
    link_history(workspace)
    if (unfinished := workspace.directory / "releases" / "draft" / files.DATABASE).exists():
        files.remove_directory(unfinished.parent)


def _remove_from_run(run: Run) -> None:
    """Removes the private data that format 1 stored in a run's tables and report.

    It put users' attributes into reasons, and stored their passwords.
    """
    reason = pl.col("reason")
    plain = (
        pl.when(reason.str.starts_with(Wording().segment))
        .then(pl.lit(Wording().segment))
        .otherwise(reason)
    )
    rewrite(run.list_parts(tables.RECOMMENDATIONS), lambda rows: rows.with_columns(reason=plain))
    for table in tables.USERS, tables.ITEMS:
        rewrite(run.list_parts(table), remove_credentials)
    if (report := run.directory / "report.html").exists():
        page = report.read_text(encoding="utf-8", errors="replace")
        files.write_text(report, re.sub(rf"{Wording().segment} \([^<]*", Wording().segment, page))


def _record_hybrid_choice(run: Run) -> None:
    """Adds the name of the hybrid's chosen member to the run's stage logs.

    Format 1 recorded the choice only as an index and a held-out score.
    """
    for entry in run.stages:
        hybrid_metrics = {
            metric.metric: metric.value for metric in entry.metrics if metric.model == "hybrid"
        }
        if entry.choice or "served_member" not in hybrid_metrics:
            continue
        same_score = [
            metric.model
            for metric in entry.metrics
            if (metric.metric, metric.value) == (HELD_OUT_NDCG, hybrid_metrics.get(HELD_OUT_NDCG))
        ]
        if chosen := {0: "ranker", 1: "blend"}.get(
            int(hybrid_metrics["served_member"]), next(iter(same_score), None)
        ):
            entry.choice = ModelChoice(
                model="hybrid", chosen=chosen, age_nights=int(hybrid_metrics["ranker_nights"])
            )
            run.log(entry)
