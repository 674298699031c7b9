"""Builds Delta and Iceberg tables, including the delete files that only other engines write."""

import base64
import json
import struct
import zlib
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

START_TIME = datetime(2024, 1, 1, tzinfo=UTC)
DELETION_VECTOR_MAGIC = 1681511377


def build_ratings(rows):
    """Return an Arrow table of (user, item, rating, days since START_TIME) tuples."""
    users, items, ratings, days = zip(*rows, strict=True)
    times = [START_TIME + timedelta(days=day) for day in days]
    return pa.table({"user_id": users, "item_id": items, "rating": ratings, "timestamp": times})


class DeltaBuilder:
    def __init__(self, path):
        self.path = path

    def append(self, rows, **options):
        write_deltalake(self.path, rows, mode="append", schema_mode="merge", **options)

    def overwrite(self, rows):
        write_deltalake(self.path, rows, mode="overwrite")

    def delete(self, condition):
        DeltaTable(self.path).delete(condition)

    def compact(self):
        table = DeltaTable(self.path)
        table.optimize.compact()
        table.create_checkpoint()
        table.vacuum(0, dry_run=False, enforce_retention_duration=False)

    def add_deletion_vector(self, row_indices, is_inline=False):
        """Commit a deletion vector for the one data file of a table with one commit."""
        log = self.path / "_delta_log"
        actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
        (add,) = (action["add"] for action in actions if "add" in action)
        count = len(row_indices)
        # One 32-bit Roaring bitmap, with one array container.
        vector = struct.pack("<IQI", DELETION_VECTOR_MAGIC, 1, 0)
        vector += struct.pack(f"<IIHHI{count}H", 12346, 1, 0, count - 1, 16, *row_indices)
        descriptor = {"sizeInBytes": len(vector), "cardinality": count}
        if is_inline:
            encoded_vector = base64.z85encode(vector + bytes(-len(vector) % 4)).decode()
            descriptor |= {"storageType": "i", "pathOrInlineDv": encoded_vector}
        else:
            uuid = uuid4()
            content = struct.pack(f">BI{len(vector)}sI", 1, len(vector), vector, zlib.crc32(vector))
            (self.path / "ab").mkdir(exist_ok=True)
            (self.path / "ab" / f"deletion_vector_{uuid}.bin").write_bytes(content)
            encoded_path = "ab" + base64.z85encode(uuid.bytes).decode()
            descriptor |= {"storageType": "u", "pathOrInlineDv": encoded_path, "offset": 1}
        commit = [
            {"remove": {"path": add["path"], "dataChange": True, "deletionTimestamp": 0}},
            {"add": add | {"deletionVector": descriptor}},
        ]
        (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))


class IcebergBuilder:
    def __init__(self, path):
        from pyiceberg.catalog.memory import InMemoryCatalog

        self.path = path
        self.catalog = InMemoryCatalog("test", warehouse=path.parent.as_uri())
        self.catalog.create_namespace("shop")
        self.table = None

    def create(self, schema, **properties):
        self.table = self.catalog.create_table(
            "shop.events", schema, self.path.as_uri(), properties=properties
        )

    def append(self, rows):
        if not self.table:
            self.create(rows.schema)
        if new_fields := [f for f in rows.schema if f.name not in self.table.schema().column_names]:
            self.table.update_schema().union_by_name(pa.schema(new_fields)).commit()
        self.table.append(rows)

    def overwrite(self, rows):
        self.table.overwrite(rows)

    def delete(self, condition):
        self.table.delete(condition)

    def compact(self):
        self.table.overwrite(self.table.scan().to_arrow())

    def add_delete_file(self, row_indices, is_equality=False):
        """Add a delete file to the current snapshot, for its one data file."""
        from pyiceberg import manifest

        class DeleteManifestWriter(manifest.ManifestWriterV2):
            def content(self):
                return manifest.ManifestContent.DELETES

        table = self.table
        snapshot = table.current_snapshot()
        (task,) = table.scan().plan_files()
        path = self.path / "data" / "deletes.parquet"
        deletes = {"file_path": [task.file.file_path] * len(row_indices), "pos": row_indices}
        pq.write_table(pa.table(deletes), path)
        delete_file = manifest.DataFile.from_args(
            content=manifest.DataFileContent(2 if is_equality else 1),
            file_path=path.as_uri(),
            file_format=manifest.FileFormat.PARQUET,
            partition=task.file.partition,
            record_count=len(row_indices),
            file_size_in_bytes=path.stat().st_size,
        )
        output = table.io.new_output((self.path / "metadata" / "deletes.avro").as_uri())
        arguments = table.spec(), table.schema(), output, snapshot.snapshot_id, "deflate"
        with DeleteManifestWriter(*arguments) as writer:
            writer.add(manifest.ManifestEntry.from_args(status=1, data_file=delete_file))
        manifests = [*snapshot.manifests(table.io), writer.to_manifest_file()]
        output = table.io.new_output(snapshot.manifest_list)
        with manifest.write_manifest_list(
            2, output, snapshot.snapshot_id, None, snapshot.sequence_number, "deflate"
        ) as list_writer:
            list_writer.add_manifests(manifests)
