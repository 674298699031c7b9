"""The warning that a run moves users between the arms of an A/B test."""

from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.run_manifest import Holdout
from recsys_tasks.workspace.stage_log import Check


def check_holdout(run: Run, old: Holdout | None) -> list[Check]:
    """Returns a warning if serving the run replaces a hold-out group with another, or none."""
    if not old or not old.share or old == run.manifest.holdout:
        return []
    detail = (
        f"The hold-out group changes from {old} to {run.manifest.holdout}. That ends the A/B "
        "test: `recsys experiment` reads no period that spans the change."
    )
    return [Check(name="holdout", status="warning", detail=detail)]
