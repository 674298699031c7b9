"""Makes `--full-refresh` and `--new-source` take effect only if their run passes."""

from recsys_tasks.lake import checkpoint
from recsys_tasks.workspace.workspace import SourceState, Workspace


def start_rebuild(workspace: Workspace) -> None:
    """Saves the lake's manifest and the source state. A retried stage keeps the first copies."""
    state = workspace.state
    if state.before_refresh is None:
        workspace.update(before_refresh=SourceState.model_validate(state.model_dump()))
    checkpoint.save_checkpoint(workspace.lake)


def finish_rebuild(workspace: Workspace) -> None:
    """Keeps a rebuild if the last run passed, and otherwise undoes it. It is safe to repeat.

    If a run is killed before it calls this, the next writer does.
    """
    previous = workspace.state.before_refresh
    if not (previous or (workspace.lake / checkpoint.CHECKPOINT_FILE).exists()):
        return
    run = next(reversed(workspace.list_runs()), None)
    if not (run and run.manifest.status == "passed"):
        checkpoint.restore_checkpoint(workspace.lake)
        workspace.update(**dict(previous or {}))
    checkpoint.delete_checkpoint(workspace.lake)
    workspace.update(before_refresh=None)
