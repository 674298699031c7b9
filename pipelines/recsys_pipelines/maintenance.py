"""The jobs that change what is served without a run. They never go through Prefect."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from recsys_pipelines.reconcile import reconcile, reconcile_after_error
from recsys_tasks.config.loading import load_config
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import BusyError, InputError, RecsysError
from recsys_tasks.ingest.id_files import normalize_ids, read_ids
from recsys_tasks.lake.corruption import require_valid_parts
from recsys_tasks.stages.decide_delivery import accept_delivery, discard_delivery
from recsys_tasks.stages.extract import refresh_lake
from recsys_tasks.stages.filter_served import filter_run
from recsys_tasks.stages.gates.holdout_change import check_holdout
from recsys_tasks.workspace import config_lookup, erasure, recovery
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import Holdout
from recsys_tasks.workspace.workspace import Workspace

log = logging.getLogger(__name__)


def rollback(workspace: Workspace, requested: str | None, config_file: Path | None = None) -> Run:
    """Serves an earlier run again, and returns it.

    `requested` is a run's id or number. Without it, each call goes one run further back.
    """
    with _open_existing(workspace):
        configs = config_lookup.load_serving_configs(workspace, config_file)
        require_valid_parts(workspace.lake)
        erasure.finish_pending_erasure(workspace)
        served = workspace.get_corrupt_served_run() or workspace.get_served_run()
        target = _select_rollback_target(workspace.list_servable_runs(), served, requested)
        while recovery.isolate_corrupt_tables(workspace, [target], thorough=True):
            target = _select_rollback_target(workspace.list_servable_runs(), served, requested)
        old_holdout = served.manifest.holdout if served and served.is_readable else None
        workspace.update(filtered="")
        _apply_rules_and_holdout(target, configs)
        for warning in check_holdout(target, old_holdout):
            log.warning("%s", warning.detail)
        for run in workspace.list_servable_runs():
            if run.run_id >= target.run_id:
                run.update(rolled_back=run != target)
        workspace.serve(target)
        workspace.update(published="")  # the runs' records have changed too
        reconcile(workspace, configs)
    return target


def _apply_rules_and_holdout(run: Run, configs: list[Config]) -> None:
    """Gives a run today's rules, or raises. It takes today's hold-out, so an A/B test goes on."""
    rules, old = configs[0].rules, run.manifest.rollback_holdout
    run.update(rollback_holdout=Holdout.from_settings(rules.holdout_share, rules.holdout_salt))
    try:
        for index, config in enumerate(configs):
            filter_run(run, config, is_incremental=index > 0)
    except InputError:
        run.update(rollback_holdout=old)
        raise


def _select_rollback_target(runs: list[Run], served: Run | None, requested: str | None) -> Run:
    """Returns the `requested` run, or else the last before `served` that is not rolled back."""
    runs = sorted(runs, key=lambda run: run.run_id)
    if requested is None:
        not_rolled_back = [run for run in runs if not run.manifest.rolled_back]
        matches = [run for run in not_rolled_back if served and run.run_id < served.run_id]
    else:
        matches = [run for run in runs if run.has_name(requested)]
    if matches:
        return matches[-1]
    problem = (
        f"The run {requested} cannot be served" if requested else "No earlier run can be served"
    )
    choices = ", ".join(run.run_id for run in runs) or "none"
    raise InputError(f"{problem}. The served runs that are kept whole (keep_runs): {choices}.")


def erase(
    workspace: Workspace, typed_ids: list[str], file: Path | None, config_file: Path | None = None
) -> tuple[int, list[str]]:
    """Erases the users in `typed_ids` and in `file` from the workspace and its exports.

    Returns the number of rows removed from the lake and the runs, and the ids that matched no user.
    """
    with _open_existing(workspace, force=True):
        try:
            configs = config_lookup.load_serving_configs(workspace, config_file)
        except InputError as error:
            if config_file:
                raise
            log.warning("%s The last run's saved config is used instead.", error.marked)
            # The saved export paths may belong to another location, so they are dropped. The
            # targets that this workspace has written are still refreshed.
            configs = [
                config_lookup.load_last_run_config(workspace).model_copy(update={"exports": ()})
            ]
        config = configs[0]
        user_ids = [
            *normalize_ids(map(str.strip, typed_ids), config),
            *(read_ids(file, "user", config) if file else []),
        ]
        if not user_ids:
            raise InputError("Name the users to erase, or give a --file that does.")
        erasure.start_erasure(workspace, erasure.load_erased_users(workspace).with_ids(user_ids))
        require_valid_parts(workspace.lake)
        unknown = erasure.find_unknown_users(workspace, user_ids)
        removed = erasure.erase(workspace)
        reconcile(workspace, configs)
    return removed, unknown


def decide_delivery(
    workspace: Workspace, delivery_id: str, is_accepted: bool, config_file: Path | None = None
) -> list[str]:
    """Accepts or discards a quarantined delivery. Returns lines that say what has changed."""
    with _open_existing(workspace):
        configs = config_lookup.load_serving_configs(workspace, config_file)
        if is_accepted:
            summary = accept_delivery(workspace, configs[0], delivery_id)
            lines = [
                f"Accepted {delivery_id}. The lake has {summary.events:,} events and "
                f"{summary.items:,} catalogue items, which the next run uses.",
                *summary.format_changes(),
            ]
        else:
            discard_delivery(workspace, delivery_id)
            lines = [f"Discarded {delivery_id}."]
        reconcile(workspace, configs)
    return lines


def reconcile_before_export(workspace: Workspace, configs: list[Config]) -> None:
    """Applies the current rules to the served lists, so that a manual export obeys them.

    It does nothing in a read-only workspace, nor in a busy one, whose writer reconciles it.
    """
    if os.access(workspace.directory, os.W_OK) and workspace.get_served_run():
        try:
            with suppress(BusyError), _open_existing(workspace):
                reconcile(workspace, configs, with_exports=False)
        except RecsysError as error:
            log.warning("The served lists may be out of date: %s", error.marked)


def load_config_or_recover(
    workspace: Workspace, config_file: Path | None, force: bool = False, **overrides: Any
) -> Config:
    """Returns the config for a run. Raises InputError if it is invalid.

    If that is the workspace's recorded file, it first extracts and reconciles with the last run's
    config. Otherwise a typo would lose an overwritten file, and leave sold-out items served.
    """
    try:
        return config_lookup.load_run_config(workspace, config_file, force, **overrides)
    except InputError:
        with suppress(RecsysError, ValueError):
            if _is_own_config_invalid(workspace, config_file):
                with _open_existing(workspace):
                    config = config_lookup.load_last_run_config(workspace)
                    with suppress(InputError):
                        refresh_lake(workspace, config)
                    reconcile_after_error(workspace, [config])
        raise


def _is_own_config_invalid(workspace: Workspace, config_file: Path | None) -> bool:
    """Returns whether the run's config file is invalid, and is where the last run found it."""
    path = config_lookup.find_config_file(workspace, config_file)
    recorded = [Path(file.absolute) for file in workspace.state.config_files[-1:]]
    if not (
        path and path.is_file() and [path.resolve()] == recorded and workspace.get_served_run()
    ):
        return False
    try:
        load_config(path)
    except InputError:
        return True
    return False


@contextmanager
def _open_existing(workspace: Workspace, force: bool = False) -> Iterator[None]:
    """Opens a workspace for writing, and raises if it does not exist."""
    if not workspace.exists:
        raise InputError(f"There is no workspace in {workspace.directory}.")
    with recovery.open_for_writing(workspace, force=force):
        yield
