"""Exports rows to a Delta table, in a local directory or in S3, Google Cloud Storage or Azure."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from deltalake import DeltaTable, write_deltalake
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from recsys_tasks.common import extras
from recsys_tasks.common.export_marks import TABLE_MARKER
from recsys_tasks.common.serialization import digest
from recsys_tasks.common.urls import strip_queries_in_text
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.sources.object_storage import (
    AZURE,
    STORES,
    explain_store_errors,
    open_store,
)
from recsys_tasks.lake.erasure import ErasedUsers
from recsys_tasks.redaction import sensitive
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports.export_log import PartialExportError
from recsys_warehouse.exports.ownership import TargetState
from recsys_warehouse.exports.rows import ExportRows

# Holds a digest of the erased users whose rows no data file has any more.
ERASURE_RECORD = ".recsys-erased"
# Column statistics would keep user ids in the log, which a vacuum does not delete.
TABLE_PROPERTIES = {"delta.dataSkippingNumIndexedCols": "0"}
BATCH_ROWS = 100_000
# deltalake's storage option for each field of an Azure connection string.
AZURE_OPTIONS = {
    "accountname": "account_name",
    "accountkey": "account_key",
    "sharedaccesssignature": "sas_key",
    "blobendpoint": "endpoint",
}


@dataclass(frozen=True)
class DeltaTarget:
    """A table that one commit overwrites. Its owner note is a hidden file in its directory."""

    workspace: Workspace
    rows: ExportRows
    filesystem: AbstractFileSystem
    path: str
    table_uri: str

    @classmethod
    @contextmanager
    def connect(cls, workspace: Workspace, rows: ExportRows) -> Iterator[Self]:
        destination = rows.export.to
        if isinstance(destination, Path):
            path = destination.resolve()
            yield cls(workspace, rows, LocalFileSystem(auto_mkdir=True), str(path), path.as_uri())
            return
        store = STORES[rows.export.scheme]
        extras.require(store.extra, f"The export to {destination}")
        with explain_store_errors(destination, store, is_write=True):
            filesystem, key = open_store(destination)
            yield cls(workspace, rows, filesystem, key, destination.replace("gcs://", "gs://", 1))

    def read_state(self) -> TargetState:
        note = self._read_file(TABLE_MARKER)
        if note is None and self.filesystem.find(self.path):
            raise InputError(
                f"{self.rows.export.to} has files that no export wrote, so it is not overwritten."
            )
        return TargetState(note is not None, note or "")

    def replace_rows(self, owner_note: str) -> None:
        # The note goes first, so that no run reads the table's files as its source.
        self._write_file(TABLE_MARKER, owner_note)
        storage_options = _get_storage_options(self.rows.export.scheme)
        with self._explain_errors(InputError, "cannot be written"):
            write_deltalake(
                self.table_uri,
                self.rows.db.table(self.rows.table).to_arrow_reader(BATCH_ROWS),
                mode="overwrite",
                schema_mode="overwrite",
                configuration=TABLE_PROPERTIES,
                storage_options=storage_options,
            )
        erasure_digest = digest(*ErasedUsers.load(self.workspace.directory).hashes)
        is_erasure_pending = erasure_digest != (self._read_file(ERASURE_RECORD) or digest())
        with self._explain_errors(PartialExportError, "is written, but cannot be vacuumed"):
            DeltaTable(self.table_uri, storage_options=storage_options).vacuum(
                retention_hours=0 if is_erasure_pending else None,
                enforce_retention_duration=False,
                dry_run=False,
                full=True,
            )
            if is_erasure_pending:
                self._write_file(ERASURE_RECORD, erasure_digest)

    def _read_file(self, name: str) -> str | None:
        """Return the text of the file `name` in the table's directory, or None if it is absent."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.filesystem.cat_file(f"{self.path}/{name}").decode(errors="replace")
        return None

    def _write_file(self, name: str, text: str) -> None:
        if text != self._read_file(name):
            self.filesystem.pipe_file(f"{self.path}/{name}", text.encode())

    @contextmanager
    def _explain_errors(self, error_type: type[InputError], problem: str) -> Iterator[None]:
        """Convert deltalake's errors, some of which are a plain Exception, to `error_type`."""
        try:
            yield
        except Exception as error:
            reason = strip_queries_in_text(" ".join(str(error).split()))[:300]
            raise error_type(f"{self.rows.export.to} {problem}: {sensitive(reason)}") from None


def _get_storage_options(scheme: str) -> dict[str, str]:
    """Return the settings of the store of `scheme` that deltalake does not read from variables."""
    # As in the stores' own clients, an endpoint that the user has set may be plain HTTP.
    options = {"allow_http": "true"} if scheme else {}
    if STORES.get(scheme) == AZURE:
        for field in os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";"):
            name, _, value = field.partition("=")
            if option := AZURE_OPTIONS.get(name.strip().lower()):
                options[option] = value
    return options
