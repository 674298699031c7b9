"""Summarises a run in a few lines of text."""

from recsys_tasks.common.files import DATABASE
from recsys_tasks.tables import NAMED
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.stage_log import SERVED
from recsys_tasks.workspace.workspace import get_workspace


def run_summary(run: Run) -> list[str]:
    """Returns the lines. They hold no user id, so they may be stored outside the workspace."""
    manifest, workspace = run.manifest, get_workspace(run)
    lines = [*manifest.read, *(note for entry in run.stages for note in entry.notes)]
    lines += [
        f"{'Warning' if gate.status == 'warning' else 'Failed gate'} ({gate.name}): {gate.detail}"
        for gate in run.checks
        if gate.status in ("warning", "failed") and gate.name != "quarantine"  # named above
    ]
    if manifest.status != "passed":
        return [*lines, f"Refused run {run.run_id}."]
    rows = run.get_metric(SERVED, "rows")
    assert rows
    labels = [f"{NAMED}.{name}" for name in manifest.lists]
    sizes = [
        f"{label} ({size.value:,.0f} rows)"
        for label in labels
        if (size := run.get_metric(label, "rows"))
    ]
    outcome = "Serving" if workspace.get_served_run() == run else "Added to history only:"
    content = f"{rows.value:,.0f} recommendations for {rows.users:,} users"
    if manifest.input.is_anonymous:
        content = f"the lists of {manifest.counts.items:,} items"
    return [
        *lines,
        f"{outcome} {content} as of {manifest.as_of},"
        f" from {manifest.config.models[0]} (run {run.run_id}).",
        *[f"Also: {', '.join(sizes)}."] * bool(sizes),
        f"Warehouse: {workspace.directory / DATABASE}",
    ]
