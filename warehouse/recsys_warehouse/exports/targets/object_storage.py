"""Exports rows to an object in S3, Google Cloud Storage or Azure."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from fsspec import AbstractFileSystem

from recsys_tasks.common.export_marks import marker_key
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.sources.object_storage import (
    STORES,
    explain_store_errors,
    get_glob_root,
    open_store,
)
from recsys_tasks.lake.manifest import LakeManifest
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports.file_formats import write_file
from recsys_warehouse.exports.locking import create_temporary_path
from recsys_warehouse.exports.ownership import TargetState
from recsys_warehouse.exports.rows import ExportRows


@dataclass
class ObjectTarget:
    """An object, which a store shows only once it is whole. Its owner note is a hidden object."""

    workspace: Workspace
    rows: ExportRows
    filesystem: AbstractFileSystem
    key: str
    stored_note: str | None = None  # None if there is no marker object

    @classmethod
    @contextmanager
    def connect(cls, workspace: Workspace, rows: ExportRows) -> Iterator[Self]:
        url = str(rows.export.to)
        with explain_store_errors(url, STORES[rows.export.scheme], is_write=True):
            yield cls(workspace, rows, *open_store(url))

    def read_state(self) -> TargetState:
        self._refuse_source_object()
        exists = False
        # Without permission to list, S3 denies access to an object that does not exist.
        with suppress(PermissionError):
            exists = self.filesystem.exists(self.key)
        with suppress(FileNotFoundError, PermissionError):
            content = self.filesystem.cat_file(marker_key(self.key))
            self.stored_note = content.decode(errors="replace")
        return TargetState(exists, self.stored_note or "")

    def replace_rows(self, owner_note: str) -> None:
        with create_temporary_path(self.workspace) as temporary_path:
            # The name's suffix sets the object's content type.
            path = temporary_path.with_suffix("." + self.key.rpartition(".")[2])
            write_file(self.rows, path)
            # The note goes first, so that no run takes the new object for its source.
            if owner_note != self.stored_note:
                self.filesystem.pipe_file(marker_key(self.key), owner_note.encode())
            self.filesystem.put_file(str(path), self.key)

    def _refuse_source_object(self) -> None:
        """Raises InputError if the target is one of the objects that the lake was read from."""
        url = self.rows.export.to
        lake = LakeManifest.load(self.workspace.lake)
        source = (lake.source or "").rstrip("/")
        root = get_glob_root(source)
        if url == source or url in {f"{root}/{file.name}" for file in lake.files if file.kind}:
            raise InputError(f"{url} is a file of the source, so no export is written over it.")
