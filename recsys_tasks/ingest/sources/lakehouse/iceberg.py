"""Loads the current snapshot of an Iceberg table, through `pyiceberg` and without a catalog."""

import re
from functools import partial
from typing import NoReturn

from pyarrow.fs import LocalFileSystem
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFile, schema_to_pyarrow
from pyiceberg.manifest import DataFileContent, ManifestEntry
from pyiceberg.table import FileScanTask, ManifestGroupPlanner
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil

from recsys_tasks.common.serialization import digest
from recsys_tasks.common.urls import SCHEME
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.sources.lakehouse.file_tree import TableDirectory
from recsys_tasks.ingest.sources.lakehouse.iceberg_metadata import read_current_metadata
from recsys_tasks.ingest.sources.lakehouse.snapshot import DataFile, Snapshot


class RelocatedFileIO(FileIO):
    """Resolves the metadata's absolute locations in `directory`, where the table is now."""

    def __init__(self, directory: TableDirectory, table_location: str) -> None:
        super().__init__()
        self.directory = directory
        self._original_prefix = _strip_scheme(table_location).rstrip("/") + "/"

    def get_file_name(self, location: str) -> str:
        """Return `location` relative to the table's, or unchanged if it is outside that."""
        path = _strip_scheme(location)
        if not path.startswith(self._original_prefix):
            return location
        return path.removeprefix(self._original_prefix).lstrip("/")

    def new_input(self, location: str) -> InputFile:
        path = self.directory.fetch(self.get_file_name(location))
        return PyArrowFile(location, str(path), LocalFileSystem())

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError(f"The source is read-only: {location}")

    def delete(self, location: object) -> NoReturn:
        raise PermissionError(f"The source is read-only: {location}")


def _strip_scheme(location: str) -> str:
    """Make `s3a://a` equal to `s3://a`, and `file:/a` to `/a`, as writers mix those forms."""
    return re.sub(rf"^({SCHEME}:)?/*", "", location)


def load_snapshot(directory: TableDirectory) -> Snapshot:
    """Read the manifests of the table in `directory`. No data file is fetched."""
    metadata = TableMetadataUtil.parse_obj(read_current_metadata(directory))
    file_io = RelocatedFileIO(directory, metadata.location)
    scan = ArrowScan(metadata, file_io, metadata.schema(), AlwaysTrue())
    schema_fingerprint = digest(str(metadata.table_uuid), metadata.schema().model_dump_json())
    data_files = []
    for task in _plan_tasks(metadata, file_io):
        delete_paths = sorted(file.file_path for file in task.delete_files)
        data_files.append(
            DataFile(
                file_io.get_file_name(task.file.file_path),
                digest(schema_fingerprint, task.file.file_path, *delete_paths),
                # With several tasks, pyiceberg would hold all of their rows in memory.
                partial(scan.to_record_batches, [task]),
            )
        )
    return Snapshot(schema_to_pyarrow(metadata.schema(), include_field_ids=False), data_files)


def _plan_tasks(metadata: TableMetadata, file_io: RelocatedFileIO) -> list[FileScanTask]:
    """Return each data file of the current snapshot with its delete files, oldest first."""
    if not (snapshot := metadata.current_snapshot()):
        return []
    sequence_numbers: dict[str, int] = {}

    def record_entry(entry: ManifestEntry) -> bool:
        if entry.data_file.content == DataFileContent.EQUALITY_DELETES:
            raise InputError(
                f"The Iceberg table {file_io.directory.name} has equality delete files, which "
                "pyiceberg cannot apply. Compact the table first, as with `rewrite_data_files`."
            )
        sequence_numbers[entry.data_file.file_path] = entry.sequence_number or 0
        return True

    planner = ManifestGroupPlanner(metadata, file_io)
    tasks = list(planner.plan_files(snapshot.manifests(file_io), record_entry))
    # Format version 1 has no sequence numbers, and lists the newest manifest first.
    tasks.reverse()
    return sorted(tasks, key=lambda task: sequence_numbers[task.file.file_path])
