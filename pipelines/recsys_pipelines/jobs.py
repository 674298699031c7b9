"""The nightly job and the backfill: the order of their stages. A Runner carries each stage out."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date, datetime
from zoneinfo import ZoneInfo

from recsys_pipelines.reconcile import reconcile, reconcile_after_error
from recsys_pipelines.runner import Runner
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import CorruptionError, InputError, RefusedError, causing_signal
from recsys_tasks.lake.summary.extract_summary import ExtractSummary
from recsys_tasks.stages.backfill_dates import dates_to_run
from recsys_tasks.stages.build_dataset import build_dataset, count_items
from recsys_tasks.stages.describe import describe
from recsys_tasks.stages.extract import extract, record_input
from recsys_tasks.stages.fit import fits_in_rounds
from recsys_tasks.stages.gates.results import apply_severity
from recsys_tasks.stages.gates.run_gates import check_gates, decide_run, refuse_if_failed
from recsys_tasks.stages.loaded_run import LoadedRun
from recsys_tasks.stages.measure import measure
from recsys_tasks.stages.partition_events import plan_partitions, write_partition
from recsys_tasks.stages.rank import item_lists, rank_items, rank_users
from recsys_tasks.stages.resolve_rules import resolve_rules
from recsys_tasks.workspace import config_lookup, lifecycle
from recsys_tasks.workspace.history import History, link_history
from recsys_tasks.workspace.rebuild import finish_rebuild
from recsys_tasks.workspace.recovery import open_for_writing
from recsys_tasks.workspace.retention import Retention
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import Kind
from recsys_tasks.workspace.stage_log import format_failures
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.audit import audit, audit_checks

log = logging.getLogger(__name__)


def make_tables(loaded: LoadedRun, runner: Runner) -> None:
    """Builds the dataset from the lake, fits the models, and writes the run's Parquet tables."""
    run = loaded.run
    with lifecycle.record_stage(run, "partition events"):
        numbers = runner.call(plan_partitions, run)
        runner.call_together([(write_partition, run, number) for number in numbers])
    with lifecycle.record_stage(run, "build matrices") as entry:
        entry.notes = runner.call(build_dataset, loaded)
        groups = range(len(loaded.counted_groups))
        runner.call_each([(count_items, loaded, number) for number in groups])
        entry.notes += runner.call(resolve_rules, loaded)
    for calls in fits_in_rounds(loaded):
        runner.call_each(calls)
    loaded.unload()  # a shard needs only its own users
    items = [(rank_items, loaded, name) for name in item_lists(loaded)]
    shards = [(rank_users, loaded, shard) for shard in range(len(loaded.shards))]
    runner.call_together([*items, *shards, (describe, loaded)])


def check_tables(loaded: LoadedRun, history: History, runner: Runner) -> None:
    """Measures and checks the run's tables, and marks the run as passed or refused."""
    run = loaded.run
    runner.call(measure, loaded, history.get_previous_date_run(run))
    runner.call(check_gates, loaded)
    loaded.unload()  # DuckDB needs the memory from here on
    with lifecycle.record_stage(run, "audit") as entry:
        audits = [(audit, run, shard) for shard in range(len(loaded.shards))]
        checks = audit_checks(run, runner.call_together(audits))
        entry.checks = [apply_severity(check, loaded.config.gates) for check in checks]
    decide_run(run)
    history.add(run)


def nightly(
    workspace: Workspace,
    config: Config,
    runner: Runner,
    as_of: date | None = None,
    scheduled_at: datetime | None = None,
    force: bool = False,
    full_refresh: bool = False,
    new_source: bool = False,
    is_demo: bool = False,
    wait: bool = False,
) -> list[Run]:
    """Extracts, fits, ranks, checks and publishes. Returns the one run, passed or refused."""
    kind: Kind = "manual"
    if as_of:
        kind, scheduled_at = "dated", None
    elif scheduled_at:
        kind, as_of = "scheduled", scheduled_at.astimezone(ZoneInfo(config.timezone)).date()
    lifecycle.refuse_future(as_of, config.timezone)
    config.require_extras()
    with open_for_writing(workspace, wait, force):
        with _reconcile_on_error(workspace, lambda: _add_workspace_configs(workspace, config)):
            try:
                with lifecycle.start_run(
                    workspace, config, kind, as_of, scheduled_at, force
                ) as run:
                    runner.call(extract, run, full_refresh, new_source, is_demo)
                    config_lookup.record_config_file(workspace, config, has_passed=False)
                    if not refuse_if_failed(run):
                        loaded = LoadedRun(run)
                        make_tables(loaded, runner)
                        check_tables(loaded, History(workspace), runner)
            finally:
                with suppress(OSError, CorruptionError):  # the next writer would finish it
                    finish_rebuild(workspace)
        has_passed = run.manifest.status == "passed"
        config_lookup.record_config_file(workspace, config, has_passed)
        configs = [config] if has_passed else _add_workspace_configs(workspace, config)
        reconcile(workspace, configs, [run], runner)
    return [run]


def backfill(
    workspace: Workspace,
    config: Config,
    runner: Runner,
    first: date,
    last: date,
    every: int = 1,
    force: bool = False,
    wait: bool = False,
) -> list[Run]:
    """Makes a run for each date, and returns them. The warehouse is built once, at the end."""
    lifecycle.refuse_future(last, config.timezone)
    config.require_extras()
    with open_for_writing(workspace, wait):
        configs = _select_serving_configs(workspace, config)
        with _reconcile_on_error(workspace, lambda: configs):
            summary, checks, days = runner.call(dates_to_run, workspace, config, first, last, every)
            config_lookup.record_config_file(workspace, config, has_passed=False)
            runs = _run_dates(workspace, config, runner, summary, days, force)
        # This is needed even with no new run: an earlier backfill may have stopped just before it.
        reconcile(workspace, configs, runs, runner)
    if summary.new_delivery_ids:
        raise RefusedError(
            f"{len(runs)} dates were run without a refused delivery. {format_failures(checks)}\n"
            f"{summary.format_changes()[-1]}"
        )
    return runs


def _run_dates(
    workspace: Workspace,
    config: Config,
    runner: Runner,
    summary: ExtractSummary,
    days: list[date],
    force: bool,
) -> list[Run]:
    """Makes and checks a backfill's run for each of `days`."""
    runs: list[Run] = []
    history = History(workspace)
    retention = Retention(history, config.keep_runs, config.keep_dates)
    try:
        while dates := days[len(runs) : len(runs) + runner.workers]:
            with ExitStack() as open_runs:
                for day in dates:
                    log.info("%s (%d of %d)", day, len(runs) + 1, len(days))
                    new_run = lifecycle.start_run(workspace, config, "backfill", day, force=force)
                    runs.append(open_runs.enter_context(new_run))
                    record_input(runs[-1], summary)
                batch = [LoadedRun(run) for run in runs[-len(dates) :]]
                runner.call_each([(make_tables, loaded, Runner()) for loaded in batch])
                for loaded in batch:  # in order, since each date scores the lists of the one before
                    check_tables(loaded, history, runner)
            retention.prune()
    finally:  # The finished dates are added to `history/` even if a later date fails.
        link_history(workspace)
    return runs


def _select_serving_configs(workspace: Workspace, config: Config) -> list[Config]:
    """Returns the configs that the served lists follow after a backfill with `config`.

    A trial's config must neither lift nor narrow the rules of lists that a nightly run has made.
    """
    served = workspace.get_served_run()
    if served and served.manifest.kind != "backfill":
        with suppress(InputError):
            return config_lookup.load_serving_configs(workspace, None)
    return [config]


def _add_workspace_configs(workspace: Workspace, config: Config) -> list[Config]:
    """Returns `config` and the workspace's own, whose rules a run that did not pass cannot lift."""
    configs = []
    if workspace.state.config_files:
        with suppress(InputError):
            configs = config_lookup.load_serving_configs(workspace, None)
    path = config.file and config.file.resolve()
    return [config, *(other for other in configs if other.file and other.file.resolve() != path)]


@contextmanager
def _reconcile_on_error(
    workspace: Workspace, get_configs: Callable[[], list[Config]]
) -> Iterator[None]:
    """Applies what the failed job has accepted, and the current rules, to the served lists."""
    try:
        yield
    except Exception as error:
        if workspace.get_served_run() and not causing_signal(error):
            reconcile_after_error(workspace, get_configs())
        raise


def raise_if_refused(runs: list[Run]) -> None:
    """Raises one RefusedError that gives the cause for each refused run, if there are any."""
    refused = [manifest for run in runs if (manifest := run.manifest).status == "refused"]
    if refused:
        lines = [
            f"The run for {manifest.as_of or 'today'} was refused. {manifest.error}"
            for manifest in refused
        ]
        lines.append("Its lists are not published. If the data is right, run again with --force.")
        if deliveries := refused[-1].input.quarantine:
            lines.append(f"`recsys quarantine` can accept or discard: {', '.join(deliveries)}.")
        raise RefusedError("\n".join(lines))
