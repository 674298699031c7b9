"""Serializes a workspace's exports, and tracks their temporary files.

An erasure takes the same lock after it has published. So it waits for an export of the previous
release, and then finds that export's target in the log and deletes what a killed one left.
"""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from recsys_tasks.common import files
from recsys_tasks.errors import BusyError
from recsys_tasks.lake.erasure import ErasedUsers
from recsys_tasks.workspace.workspace import Workspace

log = logging.getLogger(__name__)
TEMPORARY_RECORD_NAME = r"\.recsys-[0-9a-f]{32}"


@contextmanager
def lock_exports(workspace: Workspace) -> Iterator[None]:
    """Holds the export lock, waiting for it if necessary. Open the warehouse only within it.

    It is not the writer's lock, so an export and a run's training can overlap. An account that
    cannot write to the workspace cannot lock it, and gets BusyError if an erasure overlapped.
    """
    lock = FileLock(workspace.export_log / "lock")
    try:
        workspace.export_log.mkdir(exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another export to finish")
        lock.acquire()
    except OSError:
        log.debug("Cannot lock %s", workspace.export_log)
    if lock.is_locked:
        try:
            for record in files.list_matching(workspace.export_log, TEMPORARY_RECORD_NAME):
                _remove_temporary_directory(record, Path(os.fsdecode(record.read_bytes())))
            yield
        finally:
            lock.release()
        return
    erased_hashes = ErasedUsers.load(workspace.directory).hashes
    yield
    if ErasedUsers.load(workspace.directory).hashes != erased_hashes:
        raise BusyError("Users were erased during the export, which may hold them. Export again.")


@contextmanager
def create_temporary_path(workspace: Workspace, parent: Path | None = None) -> Iterator[Path]:
    """Yields an unused path in a private directory under `parent`, and then removes both.

    The directory is recorded first, so that the lock's next holder removes it after a kill.
    `parent` defaults to the system's temporary directory.
    """
    parent = parent or Path(tempfile.gettempdir())
    record = workspace.export_log / f".recsys-{uuid4().hex}"
    with suppress(OSError):  # An account that cannot write to the workspace can still export.
        record.write_bytes(os.fsencode(files.relative(parent, record.parent.resolve())))
        files.flush(record)
    directory = parent / record.name
    try:
        directory.mkdir(mode=0o700)
        yield directory / "rows"
    finally:
        _remove_temporary_directory(record, parent)


def _remove_temporary_directory(record: Path, parent: Path) -> None:
    """Removes the directory named like `record`. A relative `parent` starts at the record's."""
    directory = record.parent.resolve() / parent / record.name
    files.remove_directory(directory)
    with suppress(OSError):
        if not directory.exists():
            record.unlink()
