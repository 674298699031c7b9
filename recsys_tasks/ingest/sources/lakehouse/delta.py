"""Loads the current snapshot of a Delta table, through `deltalake`.

Its scan can neither select data files nor order them. So each file is scanned as a table of its
own, whose one commit has the protocol, the schema and that file's `add` action.
"""

import base64
import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote
from uuid import UUID

import pyarrow as pa
from deltalake import DeltaTable

from recsys_tasks.common.serialization import digest
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.sources.lakehouse.file_tree import TableDirectory
from recsys_tasks.ingest.sources.lakehouse.snapshot import DataFile, Snapshot

LOG_FILE = re.compile(
    r"_delta_log/(?P<version>\d{20})"
    r"(?P<checkpoint>\.checkpoint(\.\d{10}\.(?P<part_count>\d{10})|\.[0-9a-f-]{36})?)?"
    r"\.(json|parquet)"
)
SIDECAR_PREFIX = "_delta_log/_sidecars/"
ENCODED_UUID_LENGTH = 20
# One partition keeps the rows of a file in order.
SCAN_SETTINGS = {"datafusion.execution.target_partitions": "1"}


def load_snapshot(directory: TableDirectory) -> Snapshot:
    """Replay the log of the table in `directory`. No data file is fetched."""
    log_copy = directory.temporary_files.path()
    (log_copy / SIDECAR_PREFIX).mkdir(parents=True)
    for name in _select_log_files(directory):
        shutil.copyfile(directory.fetch(name), log_copy / name)
    table = DeltaTable(log_copy)
    schema = pa.schema(table.schema().to_arrow())
    table_actions = _build_table_actions(table)
    # deltalake serializes the metadata of a field in a random order.
    schema_text = json.dumps(json.loads(table.schema().to_json()), sort_keys=True)
    schema_fingerprint = digest(str(table.metadata().id), schema_text)
    actions = pa.table(table.get_add_actions())
    statistics = {"null_count", "min", "max"}.intersection(actions.column_names)
    actions = actions.drop_columns(list(statistics))
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    data_files = []
    for action in actions.to_pylist():
        identity = [action.get(key) for key in ("path", "modification_time", "deletion_vector")]
        data_files.append(
            DataFile(
                unquote(action["path"]),
                digest(schema_fingerprint, repr(identity)),
                partial(_read_data_file, directory, schema, table_actions, action),
            )
        )
    return Snapshot(schema, data_files)


def _select_log_files(directory: TableDirectory) -> list[str]:
    """Return the names of the last complete checkpoint's files, and of the commits since."""
    log_files = list(filter(None, map(LOG_FILE.fullmatch, directory.file_names)))
    if not log_files:
        raise InputError(f"The Delta table {directory.name} has no commit in its _delta_log.")
    checkpoints = Counter(
        (file["version"], int(file["part_count"] or 1)) for file in log_files if file["checkpoint"]
    )
    first_version = max(
        (version for (version, expected), actual in checkpoints.items() if actual >= expected),
        default="",
    )
    sidecar_names = [name for name in directory.file_names if name.startswith(SIDECAR_PREFIX)]
    return [file[0] for file in log_files if file["version"] >= first_version] + sidecar_names


def _build_table_actions(table: DeltaTable) -> list[dict[str, Any]]:
    """Return the `protocol` and `metaData` actions of `table`, without its partition columns."""
    protocol = table.protocol()
    metadata = table.metadata()
    schema = json.loads(table.schema().to_json())
    schema["fields"] = [
        field for field in schema["fields"] if field["name"] not in metadata.partition_columns
    ]
    protocol_action = {
        "minReaderVersion": protocol.min_reader_version,
        "minWriterVersion": protocol.min_writer_version,
        "readerFeatures": protocol.reader_features,
        "writerFeatures": protocol.writer_features,
    }
    metadata_action = {
        "id": metadata.id,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(schema),
        "partitionColumns": [],
        "configuration": metadata.configuration,
    }
    return [{"protocol": protocol_action}, {"metaData": metadata_action}]


def _read_data_file(
    directory: TableDirectory,
    schema: pa.Schema,
    table_actions: list[dict[str, Any]],
    action: dict[str, Any],
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of the data file in `action`, a row of `get_add_actions`."""
    data_path = directory.fetch(unquote(action["path"]))
    table_path = directory.temporary_files.path()
    (table_path / "_delta_log").mkdir(parents=True)
    add_action = {
        "path": data_path.absolute().as_uri(),
        "size": data_path.stat().st_size,
        "partitionValues": {},
        "modificationTime": action["modification_time"],
        "dataChange": True,
    }
    if descriptor := action.get("deletion_vector"):
        add_action["deletionVector"] = _localize_deletion_vector(directory, descriptor)
        add_action["stats"] = json.dumps({"numRecords": action["num_records"]})
    commit = "\n".join(map(json.dumps, [*table_actions, {"add": add_action}]))
    Path(table_path, "_delta_log", f"{0:020}.json").write_text(commit, encoding="utf-8")
    partition_values = action.get("partition") or {}
    for batch in map(pa.record_batch, DeltaTable(table_path).scan(session_config=SCAN_SETTINGS)):
        columns = [
            pa.repeat(pa.scalar(partition_values[field.name], field.type), len(batch))
            if field.name in partition_values
            else batch[field.name]
            for field in schema
        ]
        yield pa.record_batch(columns, names=schema.names)
    shutil.rmtree(table_path)


def _localize_deletion_vector(
    directory: TableDirectory, descriptor: dict[str, Any]
) -> dict[str, Any]:
    """Fetch the file of a deletion vector, and return `descriptor` with its local path."""
    if descriptor["storageType"] == "i":  # The vector is inline.
        return descriptor
    name = descriptor["pathOrInlineDv"]
    if descriptor["storageType"] == "u":  # A directory prefix, then a UUID in Z85.
        uuid = UUID(bytes=base64.z85decode(name[-ENCODED_UUID_LENGTH:]))
        name = str(PurePosixPath(name[:-ENCODED_UUID_LENGTH], f"deletion_vector_{uuid}.bin"))
    local_uri = directory.fetch(name).absolute().as_uri()
    return descriptor | {"storageType": "p", "pathOrInlineDv": local_uri}
