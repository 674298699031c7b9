"""The first stage of a run, which reads the source and commits what passes the gates."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from recsys_tasks.common import files
from recsys_tasks.common.serialization import digest
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import CorruptionError, InputError
from recsys_tasks.ingest.settings import is_url
from recsys_tasks.lake.extract import SourceReader, differs_only_in_hidden_part, open_source
from recsys_tasks.lake.lake_update import Candidate, LakeUpdate
from recsys_tasks.lake.manifest import LakeManifest
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.summary.extract_summary import ExtractSummary
from recsys_tasks.lake.summary.validation import validate_rows
from recsys_tasks.stages.gates.deliveries import (
    check_deliveries,
    check_quarantine,
    list_rule_configs,
)
from recsys_tasks.stages.gates.results import apply_severity, check_decrease, select_worst
from recsys_tasks.stages.partial_extract import CHANGED_COLUMNS, commit_readable_files
from recsys_tasks.workspace import erasure, migrations
from recsys_tasks.workspace.lifecycle import get_run_config, record_stage
from recsys_tasks.workspace.rebuild import start_rebuild
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import InputTotals
from recsys_tasks.workspace.stage_log import Check
from recsys_tasks.workspace.workspace import Workspace, get_workspace

log = logging.getLogger(__name__)


def extract(run: Run, full_refresh: bool, new_source: bool, is_demo: bool) -> None:
    """Refreshes the lake for a run, and records what was read and the gates' results."""
    with record_stage(run, "extract") as entry:
        summary, entry.checks = refresh_lake(
            get_workspace(run),
            get_run_config(run),
            full_refresh=full_refresh,
            new_source=new_source,
            is_demo=is_demo,
            force=run.manifest.forced,
        )
        record_input(run, summary)


def record_input(run: Run, summary: ExtractSummary) -> None:
    """Stores the extract's summary in the run's manifest."""
    run.update(
        input=InputTotals(**summary.model_dump(mode="json", exclude={"files", "unused_files"})),
        input_key=summary.fingerprint,
        read=summary.format_lines(),
        generation=get_workspace(run).state.generation,
    )


def refresh_lake(
    workspace: Workspace,
    config: Config,
    *,
    full_refresh: bool = False,
    new_source: bool = False,
    is_demo: bool = False,
    force: bool = False,
) -> tuple[ExtractSummary, list[Check]]:
    """Commits the new deliveries that pass the gates, and quarantines the others.

    Returns a summary and the gates' results. If a file cannot be read, the other deliveries are
    committed before the InputError is raised, since the source may overwrite them.
    """
    source = config.source
    relative = _follow_moved_source(workspace, source)
    if (
        force
        and not new_source
        and differs_only_in_hidden_part(source or "", workspace.state.source or "")
    ):
        _rename_source(workspace, source)
        force = False  # The gates must still notice if the new query selects other data.
    state = workspace.state
    # Another source replaces the demo's data without the user having to ask for it.
    new_source |= state.is_demo and state.source != source
    if new_source:
        start_rebuild(workspace)
    erased = erasure.load_erased_users(workspace)
    with open_source(config, workspace.lake, new_source, erased) as reader:
        try:
            if full_refresh and not new_source:
                candidate, checks = _rebuild_lake(workspace, reader, config, force)
            else:
                candidate, checks = _read_and_check(workspace, reader, config, force)
                candidate.commit()
                candidate.log_changes()
        except CorruptionError:
            raise
        except InputError:
            if not new_source:
                commit_readable_files(workspace, reader, config)
            raise
    if new_source or state.source != source:
        workspace.update(source=source, is_demo=is_demo, generation=state.generation + 1)
    workspace.update(relative_source=relative)
    erasure.finish_pending_erasure(workspace)
    summary = candidate.summary.model_copy(update={"like_threshold": config.like_threshold})
    return summary, [*checks, apply_severity(check_quarantine(summary), config.gates)]


@contextmanager
def preview_lake(workspace: Workspace, config: Config) -> Iterator[Lake]:
    """Yields the lake as a run would leave it now, without committing anything."""
    _follow_moved_source(workspace, config.source)
    with open_source(config, workspace.lake, erased=erasure.load_erased_users(workspace)) as reader:
        candidate, checks = _read_and_check(workspace, reader, config)
        for check in checks:
            if check.status == "failed":
                log.warning("Left out, as the gate %s refuses it: %s", check.name, check.detail)
        yield candidate.lake


def _read_and_check(
    workspace: Workspace, reader: SourceReader, config: Config, force: bool = False
) -> tuple[Candidate, list[Check]]:
    """Returns the uncommitted lake with the deliveries that pass, and the gates' results."""
    conditions = [section.eligible for section in config.rule_sections.values()]
    gate_settings = digest(
        config.model_dump_json(include={"gates", "max_rejected"}), repr(conditions)
    )
    manifest = LakeManifest.load(workspace.lake)
    has_other_columns = any(d.gate == CHANGED_COLUMNS for d in manifest.pending_deliveries)
    should_recheck = force or has_other_columns or manifest.gate_settings != gate_settings
    update = reader.read(drop_corrupt=force, recheck_quarantined=should_recheck, progress=log.debug)
    update.base.gate_settings = gate_settings
    migrations.decode_binary_ids(update)
    migrations.correct_int96_times(update)
    candidate = update.build_candidate()
    validate_rows(candidate.lake, candidate.summary, config.max_rejected)
    forced = _list_forced_files(workspace, update) if force else []
    return check_deliveries(update, candidate, list_rule_configs(workspace, config), forced)


def _list_forced_files(workspace: Workspace, update: LakeUpdate) -> list[str]:
    """Returns the deliveries that `--force` accepts: new ones, and those of the refusal it answers.

    That is the last refusal, unless a run has passed on other input since.
    """
    delivery_ids: list[str] = []
    refused_input = None
    for manifest in (run.manifest for run in workspace.list_runs()):
        if manifest.status == "refused" and manifest.input.new_delivery_ids:
            delivery_ids = manifest.input.new_delivery_ids
            refused_input = manifest.input_key
        elif manifest.status == "passed" and manifest.input_key != refused_input:
            delivery_ids = []
    others = [d for d in update.old.pending_deliveries if d.id not in delivery_ids]
    digests = {file.digest for delivery in others for file in delivery.files}
    return [file.name for file in update.deliveries if file.digest not in digests]


def _rebuild_lake(
    workspace: Workspace, reader: SourceReader, config: Config, force: bool
) -> tuple[Candidate, list[Check]]:
    """Checks and commits the new deliveries, and then drops all that the source no longer has."""
    severity = config.gates.severity | {"input_size": "off"}
    lenient = config.model_copy(
        update={"gates": config.gates.model_copy(update={"severity": severity})}
    )
    checks: list[Check] = []
    with suppress(CorruptionError):  # The rebuild needs no stored part.
        candidate, checks = _read_and_check(workspace, reader, lenient, force)
        candidate.commit()
        candidate.log_changes()
        if candidate.summary.new_delivery_ids:
            return candidate, checks
    previous = Lake(workspace.lake).pin_manifest()
    if names := [file.name for file in previous.manifest.files if file.state == "quarantined"]:
        raise InputError(
            f"{names[0]} is in quarantine. Run `recsys quarantine` before --full-refresh."
        )
    start_rebuild(workspace)
    candidate = reader.read(full_refresh=True, progress=log.debug).build_candidate()
    validate_rows(candidate.lake, candidate.summary, config.max_rejected)
    events = [
        sum(f.event_count for f in lake.manifest.files) for lake in (candidate.lake, previous)
    ]
    items = [candidate.summary.items, previous.count_attribute_rows("items") if checks else 0]
    sizes = [
        check_decrease(
            "input_size", "The number of events", events[0], events[1], config.gates.min_events, 0
        ),
        check_decrease("catalogue", "The number of items", items[0], items[1]),
    ]
    checks += [apply_severity(check, config.gates) for check in sizes]
    candidate.commit()
    names = list(dict.fromkeys(check.name for check in checks))
    return candidate, [select_worst(name, [c for c in checks if c.name == name]) for name in names]


def _follow_moved_source(workspace: Workspace, source: str | None) -> str | None:
    """Returns a local source's path from the workspace. Records a move of both."""
    if not source or is_url(source):
        return None
    relative = files.relative(source, workspace.directory)
    if relative == workspace.state.relative_source and source != workspace.state.source:
        _rename_source(workspace, source)
    return relative


def _rename_source(workspace: Workspace, source: str | None) -> None:
    """Records a new location of the same data."""
    lake = LakeManifest.load(workspace.lake)
    if lake.source:
        lake.model_copy(update={"source": source}).commit(workspace.lake)
    workspace.update(source=source)
