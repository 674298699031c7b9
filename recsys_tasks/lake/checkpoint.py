"""Undoes a rebuild of the lake, and deletes the parts that the lake no longer needs.

`--full-refresh` and `--new-source` save a checkpoint of the manifest first. Until the rebuild is
accepted or undone, the parts that it replaced are kept in `undo/`.
"""

from contextlib import suppress
from pathlib import Path

from recsys_tasks.common import files
from recsys_tasks.lake.manifest import DIRECTORIES, QUARANTINE, LakeManifest

CHECKPOINT_FILE = "undo.json"
UNDO_DIRECTORY = "undo"


def save_checkpoint(lake: Path) -> None:
    """Saves the current manifest, for `restore_checkpoint` to restore.

    An existing checkpoint stays, so a retried extract is undone as far back as the first try.
    """
    if not (lake / CHECKPOINT_FILE).exists():
        files.write_text(lake / CHECKPOINT_FILE, LakeManifest.load(lake).model_dump_json())


def delete_checkpoint(lake: Path) -> None:
    """Makes the rebuild final, by deleting the checkpoint and the parts that only it needed."""
    if (lake / CHECKPOINT_FILE).exists():
        (lake / CHECKPOINT_FILE).unlink()
        delete_unused_parts(lake)


def restore_checkpoint(lake: Path) -> None:
    """Restores the lake to the checkpoint, if there is one, and deletes the checkpoint."""
    if (manifest := _load_checkpoint(lake)) is not None:
        for part in manifest.list_parts():
            with suppress(FileNotFoundError):
                (lake / UNDO_DIRECTORY / Path(part.path).name).replace(lake / part.path)
        manifest.commit(lake)
    delete_checkpoint(lake)


def _load_checkpoint(lake: Path) -> LakeManifest | None:
    """Returns the checkpoint's manifest, or None if it is missing or unreadable."""
    try:
        return LakeManifest.parse((lake / CHECKPOINT_FILE).read_bytes())
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None


def delete_unused_parts(lake: Path) -> None:
    """Deletes replaced parts and what a failed run left, except those that an undo would need."""
    in_use = {lake / part.path for part in LakeManifest.load(lake).list_parts()}
    saved = _load_checkpoint(lake)
    saved_names = {Path(part.path).name for part in saved.list_parts()} if saved else set()
    quarantine_directories = [f"{QUARANTINE}/{name}" for name in DIRECTORIES]
    for directory in (*DIRECTORIES, *quarantine_directories, UNDO_DIRECTORY):
        for path in set(files.list_matching(lake / directory, files.PART_NAME)) - in_use:
            if path.name in saved_names:
                (lake / UNDO_DIRECTORY).mkdir(exist_ok=True)
                path.replace(lake / UNDO_DIRECTORY / path.name)
            else:
                path.unlink()
    for path in files.list_matching(lake / "scratch", r"(tmp_)?[0-9a-f]{32}"):
        if path.is_dir():
            files.remove_directory(path)
        else:
            path.unlink()
    for directory in "scratch", UNDO_DIRECTORY, *quarantine_directories, QUARANTINE:
        with suppress(OSError):  # The directory may be missing, or not empty.
            (lake / directory).rmdir()
