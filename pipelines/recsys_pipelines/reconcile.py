"""Brings the served lists, the warehouse and the exports into line with the ServingState.

Every command that writes ends here, whether it passed, was refused or failed.
"""

import logging
from collections.abc import Sequence

from recsys_pipelines.runner import Runner
from recsys_tasks import tables
from recsys_tasks.common.files import DATABASE
from recsys_tasks.common.serialization import digest
from recsys_tasks.config.exports import Export
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import CorruptionError, InputError, error_text
from recsys_tasks.lake.manifest import LakeManifest
from recsys_tasks.stages.filter_served import CONDITIONS, NoRowsError, filter_run
from recsys_tasks.workspace import erasure, lifecycle
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse import after_publish, hand_edited_releases
from recsys_warehouse.exports.dispatch import ExportError
from recsys_warehouse.release import publish

log = logging.getLogger(__name__)


def reconcile(
    workspace: Workspace,
    configs: Sequence[Config],
    new_runs: Sequence[Run] = (),
    runner: Runner | None = None,
    with_exports: bool = True,
) -> None:
    """Filters, publishes and exports, skipping each step whose result is already current.

    Args:
        workspace: A workspace whose lock the caller holds.
        configs: The configs whose rules and exports apply.
        new_runs: The runs that the command has just passed or refused.
        runner: What runs the stages.
        with_exports: False to leave the exports to the caller.

    Raises:
        ExportError: The warehouse is published, but an export failed.
        CorruptionError: The served run is corrupt, and no new run explains the command.
    """
    runner = runner or Runner()
    runs = list(new_runs)
    is_erasing = workspace.state.erasing
    erasure.finish_pending_erasure(workspace)
    if corrupt := workspace.get_corrupt_served_run():
        problem = (
            f"Run {corrupt.run_id} is corrupt, so the warehouse and the exports stay as they are"
        )
        if is_erasing or not runs:
            raise CorruptionError(f"{problem}. The next `recsys run` that passes replaces them.")
        log.warning("%s until a run passes", problem)
        return
    if served := workspace.get_served_run():
        _apply_current_rules(workspace, served, configs, runs)
    content = _fingerprint_content(workspace, served)
    records = [
        (run.run_id, run.manifest.status)
        for run in workspace.list_runs()
        if run.manifest.is_decided
    ]
    release = digest(content, repr(records))
    is_current = workspace.state.published == release and (workspace.directory / DATABASE).exists()
    should_purge = is_erasing or workspace.state.has_private_releases
    if workspace.find_run_with_tables() and (should_purge or not is_current):
        runner.call(publish, workspace, runs, should_purge)
        workspace.update(published=release, has_private_releases=False)

    exports = list(dict.fromkeys(export for config in configs for export in config.exports))
    exported = digest(content, repr(exports))
    is_outdated = is_erasing or workspace.state.exported != exported
    is_due = is_erasing or (is_outdated and with_exports)
    if is_outdated:  # From here on, the targets may hold either version.
        workspace.update(exported="")
    problems = []
    try:
        runner.call(deliver, workspace, runs, exports if is_due else [])
        if is_due:
            workspace.update(exported=exported)
    except ExportError as error:
        problems.append(error.marked)
    finally:  # The erasure must finish whatever becomes of the exports.
        if is_erasing:
            problems += after_publish.refresh_earlier_exports(workspace, exports)
            hand_edited_releases.erase(workspace)
            workspace.update(erasing=False)
    if problems:
        raise ExportError("\n".join(problems))


def reconcile_after_error(workspace: Workspace, configs: Sequence[Config]) -> None:
    """Reconciles while another error is being raised, which a second one must not replace."""
    try:
        reconcile(workspace, configs)
    except Exception as error:
        log.warning("The served lists may be out of date: %s", error_text(error))


def deliver(workspace: Workspace, runs: list[Run], exports: Sequence[Export]) -> None:
    """Writes the reports and exports, and records that as a stage of the last run."""
    with lifecycle.record_stage(runs[-1] if runs else None, "deliver"):
        after_publish.deliver(workspace, runs, exports)


def _apply_current_rules(
    workspace: Workspace, served: Run, configs: Sequence[Config], new_runs: list[Run]
) -> None:
    """Filters the served lists, unless they already obey the rules, the catalogue and the users."""
    lake_manifest = LakeManifest.load(workspace.lake)
    inputs = [served.run_id, served.manifest.holdout, workspace.state.generation]
    inputs += [history[-1].part.digest for history in lake_manifest.snapshots.values() if history]
    if any(config.max_not_bought_days for config in configs):
        inputs += [part.digest for file in lake_manifest.files for part in file.event_parts]
    for config in configs:
        inputs += [config.key, config.rule_files_key, str(lifecycle.get_today(config.timezone))]
    fingerprint = digest(repr(inputs))
    if served in new_runs:
        manifests = [run.manifest for run in workspace.list_runs()]
        # If only past dates have been run, each is served as it would have been on that date.
        if not any(manifest.is_for_present for manifest in manifests):
            return
        if (
            served.manifest.is_for_present
            and served.manifest.rules_key == configs[0].rule_files_key
        ):
            workspace.update(filtered=fingerprint)
    if workspace.state.filtered != fingerprint:
        workspace.update(filtered="")
        for index, config in enumerate(configs):
            _filter_by_valid_rules(workspace, served, config, is_incremental=index > 0)
        workspace.update(filtered=fingerprint)


def _filter_by_valid_rules(
    workspace: Workspace, served: Run, config: Config, is_incremental: bool
) -> None:
    """Filters by the config's rules. An invalid one is replaced by the served run's own."""
    invalid_rules = ["allow"] if _is_allow_file_refused(workspace, config) else []
    try:
        if not invalid_rules:
            return filter_run(served, config, is_incremental)
    except InputError as error:
        log.warning("Not all of today's rules could be applied: %s", error.marked)
    for names in invalid_rules, CONDITIONS:
        try:
            return filter_run(served, config, True, names)
        except NoRowsError:
            continue
    log.warning("The served lists stay as they are, as the rules and the catalogue leave no row.")


def _is_allow_file_refused(workspace: Workspace, config: Config) -> bool:
    """Returns whether the gates refused the last run's lists, under the current rule files."""
    latest = workspace.get_last_decided_run()
    if not latest or latest.manifest.status != "refused":
        return False
    return latest.manifest.rules_key == config.rule_files_key and any(
        check.status == "failed" and check.name in ("eligible_items", "list_length", "list_rows")
        for check in latest.checks
    )


def _fingerprint_content(workspace: Workspace, served: Run | None) -> str:
    """Returns a hash that changes whenever the served tables or their history do."""
    passed = [run.run_id for run in workspace.list_runs() if run.manifest.status == "passed"]
    parts = [
        part
        for table in ((*tables.RUN_TABLES, *served.named_lists) if served else ())
        for part in (served.list_filtered_parts(table) if served else ())
    ]
    return digest(
        repr((served and served.run_id, passed)), *(digest(part.read_bytes()) for part in parts)
    )
