"""Publishes a new release atomically. Readers see the old or the new one, and never block a run."""

import logging
from contextlib import suppress
from pathlib import Path

from recsys_tasks.common import files
from recsys_tasks.common.files import DATABASE
from recsys_tasks.workspace import lifecycle, retention
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.serving_log import record_serving
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.build import build
from recsys_warehouse.hand_edited_releases import (
    is_edited,
    is_untouched,
    move_to_kept,
    new_release_directory,
)

log = logging.getLogger(__name__)


def publish(workspace: Workspace, runs: list[Run], erasing: bool) -> None:
    """Builds a release from the workspace's runs, serves it, and prunes old releases and runs.

    `runs` are the runs just added. With `erasing`, nothing of an earlier release is kept.
    """
    latest = workspace.get_last_decided_run()
    assert latest
    config, link = latest.manifest.config, workspace.directory / DATABASE
    with lifecycle.record_stage(runs[-1] if runs else None, "publish"):
        try:
            # Deleted rows can still be read from a file, so an erasure does not reuse the old one.
            release = _build(workspace, latest, None if erasing else link.resolve())
        except Exception as error:
            _mark_failed(runs, error)
            raise
        replaced = link.resolve().parent
        if link.exists() and not link.is_symlink() and is_edited(link) is not False:
            # It is a plain file if the workspace was copied by a tool that follows links.
            move_to_kept(link, workspace)
        _swap(release / DATABASE, link)
        record_serving(workspace)

        for old in set(files.list_matching(release.parent, files.RELEASE_NAME)) - {release}:
            # The release just replaced stays, because a reader may be about to open it.
            stays = old.resolve() == replaced and not erasing
            is_changed = (
                False if stays and is_untouched(old / DATABASE) else is_edited(old / DATABASE)
            )
            if is_changed or (is_changed is None and erasing):
                move_to_kept(old / DATABASE, workspace)
            if erasing or not (stays or is_changed is None):
                files.remove_directory(old)
            if erasing and (old / DATABASE).exists():  # Windows does not delete an open file
                log.warning("%s still holds erased users. Close it, and erase again.", old)
        retention.prune(workspace, config.keep_runs, config.keep_dates)


def _build(workspace: Workspace, latest: Run, base: Path | None) -> Path:
    """Builds a release in a draft folder, renames it when complete, and returns the folder."""
    releases = workspace.directory / "releases"
    for unfinished in files.list_matching(releases, rf"{files.RELEASE_NAME}\.draft"):
        files.remove_directory(unfinished)
    draft = (release := new_release_directory(releases)).with_suffix(".draft")
    draft.mkdir(parents=True)
    try:
        build(workspace, draft / DATABASE, latest, base)
        files.flush(draft / DATABASE)
        (draft / DATABASE).chmod(0o444)
        files.replace(draft, release)
        return release
    finally:
        files.remove_directory(draft)


def _mark_failed(runs: list[Run], error: Exception) -> None:
    """Marks passed runs as failed, because their lists reached no reader.

    A backfill's runs stay passed, and are published with the next release.
    """
    for run in runs:
        if run.manifest.status == "passed" and run.manifest.kind != "backfill":
            with suppress(OSError):
                run.finish("failed", lifecycle.format_redacted_error(error))


def _swap(release: Path, link: Path) -> None:
    """Points `link` at the new release atomically. Without symbolic links, it moves the file.

    A link is preferred because DuckDB clients cache a database by its path, and would replay a
    stale `.wal` file.
    """
    draft = link.with_name(link.name + ".draft")
    draft.unlink(missing_ok=True)
    try:
        draft.symlink_to(release.relative_to(link.parent))
    except OSError as error:
        if files.is_disk_full(error):
            raise
        release.chmod(0o644)
        release.replace(draft)  # the file system or the Windows account allows no links
    files.make_writable(link)
    draft.replace(link)
    files.flush(link.parent)
