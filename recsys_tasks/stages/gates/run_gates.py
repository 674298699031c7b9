"""The stage that applies the gates of the lists to a run, and the decision to pass or refuse it."""

from recsys_tasks.common import files
from recsys_tasks.ingest.schema_inference.roles import MEANING_ROLES
from recsys_tasks.stages.gates.freshness import check_freshness
from recsys_tasks.stages.gates.holdout_change import check_holdout
from recsys_tasks.stages.gates.list_sizes import check_list_sizes
from recsys_tasks.stages.gates.quality import check_quality
from recsys_tasks.stages.gates.results import apply_severity
from recsys_tasks.stages.gates.rule_files import accept_rule_files, check_rule_files
from recsys_tasks.stages.loaded_run import LoadedRun
from recsys_tasks.workspace.history import History
from recsys_tasks.workspace.lifecycle import record_stage, should_replace_served_run
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.stage_log import INTEGRITY, format_failures
from recsys_tasks.workspace.workspace import get_workspace


def check_gates(loaded: LoadedRun) -> None:
    """Applies the gates of the lists, and records their results in the stage log."""
    run = loaded.run
    config = loaded.config
    with record_stage(run, "gates") as entry:
        # A new column, such as a rating or a time, changes what is measured. So the gates compare
        # only with runs that had the same columns.
        roles = _get_meaning_roles(run)
        earlier = [other for other in _get_baseline_runs(run) if _get_meaning_roles(other) == roles]
        served = get_workspace(run).get_served_run() if should_replace_served_run(run) else None
        checks = [
            check_freshness(run, loaded.population, earlier, config),
            *check_list_sizes(run, _get_run_to_replace(run)),
            check_rule_files(get_workspace(run), run.manifest.rule_file_entries, config.gates),
            *check_holdout(run, served.manifest.holdout if served else None),
            *check_quality(run, earlier, config),
        ]
        # A warning about a delivery is not repeated, nor contradicted.
        reported = {check.name for check in run.checks}
        entry.checks = [
            apply_severity(check, config.gates)
            for check in checks
            if check.name not in reported or check.status == "failed"
        ]


def _get_meaning_roles(run: Run) -> set[str]:
    """Returns the roles of the run's input columns that affect what an event means."""
    return set(run.manifest.input.roles).intersection(MEANING_ROLES)


def _get_run_to_replace(run: Run) -> Run | None:
    """Returns the served run, if this run would replace it and the two can be compared."""
    served = get_workspace(run).get_served_run()
    new = run.manifest
    is_comparable = served and served.manifest.generation == new.generation
    is_comparable = (
        is_comparable and served and _get_meaning_roles(served) == _get_meaning_roles(run)
    )
    return (
        served
        if is_comparable and new.kind != "backfill" and should_replace_served_run(run)
        else None
    )


def _get_baseline_runs(run: Run) -> list[Run]:
    """Returns the earlier runs to compare with, the most relevant first."""
    manifest = run.manifest
    served = get_workspace(run).get_served_run()
    if manifest.kind == "backfill":  # its result must not depend on which other dates were run
        return []
    history = History(get_workspace(run))
    if manifest.kind != "manual":
        return history.get_comparable_runs(run, manifest.as_of)
    # A manual run is dated by its newest event, so a truncated file could date it before all other
    # runs. It is therefore compared with the runs of every date, starting with the served one.
    return sorted(history.get_comparable_runs(run, None), key=lambda other: other != served)


def refuse_if_failed(run: Run) -> bool:
    """Marks the run as refused if a gate has failed so far, and returns whether it did.

    `--force` overrides every failed gate except the integrity checks of the lists.
    """
    is_forced = run.manifest.forced
    checks = [check for check in run.checks if check.name.startswith(INTEGRITY) or not is_forced]
    if failures := format_failures(checks):
        run.finish("refused", failures)
    return bool(failures)


def decide_run(run: Run) -> None:
    """Marks the run as passed or refused, and serves it if it should replace the served run."""
    if refuse_if_failed(run):
        return
    parts = (part.relative_to(run.tables).as_posix() for part in run.tables.glob("*/*.parquet"))
    files.write_text(run.table_index, "\n".join(sorted(parts)))
    # The run counts as served only once `finish` has marked it as passed.
    if should_replace_served_run(run):
        get_workspace(run).serve(run)
        accept_rule_files(get_workspace(run), run.manifest.rule_file_entries)
    run.finish("passed")
