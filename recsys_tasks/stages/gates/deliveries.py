"""Applies the gates of deliveries to an update of the lake, before anything is committed."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from recsys_tasks.config.gates import DELIVERY_GATES
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError
from recsys_tasks.lake.lake_update import Candidate, LakeUpdate
from recsys_tasks.lake.quarantine import Refusal
from recsys_tasks.lake.summary.extract_summary import ExtractSummary
from recsys_tasks.stages.gates import attribute_files, event_days, event_files, likes
from recsys_tasks.stages.gates.results import (
    Finding,
    apply_severity,
    create_check,
    downgrade_failure,
    select_worst,
    skip_check,
)
from recsys_tasks.workspace.lifecycle import get_run_config
from recsys_tasks.workspace.stage_log import Check
from recsys_tasks.workspace.workspace import Workspace


def check_deliveries(
    update: LakeUpdate, candidate: Candidate, configs: list[Config], forced: Collection[str] = ()
) -> tuple[Candidate, list[Check]]:
    """Returns the candidate in which every refused file is quarantined, and the gates' results.

    Args:
        update: What was read from the source.
        candidate: The update with all its files merged.
        configs: The current config, then those whose rules apply if its own are invalid.
        forced: The names of the files to accept even if their checks fail.
    """
    settings = configs[0].gates
    refusals: dict[str, Refusal] = {}
    checks: list[Check] = []
    # Without the refused files, the others may show a fault that those were hiding.
    while True:
        findings = [
            replace(finding, check=apply_severity(finding.check, settings))
            for finding in _find_faults(update, candidate, configs)
        ]
        previous = dict(refusals)
        for finding in findings:
            check = finding.check
            names = [name for name in finding.file_names if name not in forced]
            for name in names if check.status == "failed" else []:
                refusal = refusals.get(name, Refusal(check.name, check.detail, name, finding.days))
                days = refusal.days | finding.days if refusal.days and finding.days else frozenset()
                refusals[name] = replace(refusal, days=days)
        if refusals == previous:
            break
        checks += [f.check for f in findings if f.check.status == "failed" and f.file_names]
        candidate = update.build_candidate(list(refusals.values()))
    if not candidate.summary.new_delivery_ids:  # A fault refuses only the run that first sees it.
        checks = list(map(downgrade_failure, checks))
    checks += [finding.check for finding in findings]
    for name in DELIVERY_GATES:
        default = Check(name=name, status="passed", detail="No new file shows this fault.")
        if not update.old.files:
            default = skip_check(name, "No earlier delivery to compare with.")
        checks.append(apply_severity(default, settings))
    gates = dict.fromkeys([*DELIVERY_GATES, *(check.name for check in checks)])
    return candidate, [select_worst(n, [c for c in checks if c.name == n]) for n in gates]


def _find_faults(
    update: LakeUpdate, candidate: Candidate, configs: list[Config]
) -> Iterator[Finding]:
    """Yields the findings about the new files that the candidate has not quarantined."""
    config = configs[0]
    accepted = {f.name for f in candidate.lake.manifest.files if f.state != "quarantined"}
    deliveries = [file for file in update.deliveries if file.name in accepted]
    events = [file for file in deliveries if file.kind == "interactions"]
    yield from event_files.check_rejected_rows(candidate, events, config)
    yield from event_files.check_whole_files(update.old, deliveries)
    if events and any(file.event_count for file in update.old.files):
        yield from event_files.check_bad_rows(update.old, candidate, events)
        yield from event_files.check_exports(update.old, candidate, events, config)
        yield from event_days.check_days(update.old, candidate, events, config.timezone)
        yield from likes.check_likes(update, candidate, events, config)
    yield from attribute_files.check_attributes(update, candidate, deliveries, configs)


def check_quarantine(summary: ExtractSummary) -> Check:
    """Warns while a delivery awaits a decision, and fails if no event has been accepted yet."""
    count = len(summary.quarantine)
    detail = summary.format_changes()[-1] if count else "No delivery is in quarantine."
    is_empty = not summary.has_events and any(file.kind == "interactions" for file in summary.files)
    return create_check(
        "quarantine", not count, count, 0, detail, "failed" if is_empty else "warning"
    )


def list_rule_configs(workspace: Workspace, config: Config) -> list[Config]:
    """Returns the config, and that of the served run, whose rules are known to be valid."""
    served = workspace.get_served_run()
    with suppress(ValueError, InputError):
        return [config, get_run_config(served)] if served else [config]
    return [config]
