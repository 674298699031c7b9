"""The record of which run's lists were served since when, and with which hold-out group."""

from recsys_tasks.workspace.run import Run, get_current_time
from recsys_tasks.workspace.run_manifest import Serving
from recsys_tasks.workspace.workspace import Workspace


def get_serving_log(workspace: Workspace) -> list[tuple[Run, Serving]]:
    """Returns serving time that a run began to be served, oldest first."""
    entries = [(run, serving) for run in workspace.list_runs() for serving in run.manifest.servings]
    return sorted(entries, key=lambda entry: entry[1].since)


def record_serving(workspace: Workspace) -> None:
    """Records that the served run is published now, unless it already was with that hold-out."""
    if run := workspace.get_served_run():
        holdout = run.manifest.holdout
        if [(last, serving.holdout) for last, serving in get_serving_log(workspace)[-1:]] != [
            (run, holdout)
        ]:
            run.update(
                servings=[
                    *run.manifest.servings,
                    Serving(since=get_current_time(), holdout=holdout),
                ]
            )
