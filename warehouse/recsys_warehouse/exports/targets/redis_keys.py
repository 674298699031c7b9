"""Exports rows to Redis or Valkey, as one JSON value for each user or item."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from typing import Self, cast

import polars as pl
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from recsys_tasks.common.sql import EXPORT_MARK, identifier, literal
from recsys_tasks.common.urls import unmask_url
from recsys_tasks.errors import InputError
from recsys_tasks.workspace.workspace import Workspace
from recsys_warehouse.exports import export_log
from recsys_warehouse.exports.file_formats import build_json_sql
from recsys_warehouse.exports.ownership import TargetState
from recsys_warehouse.exports.rows import ExportRows
from recsys_warehouse.exports.targets import redis_capacity
from recsys_warehouse.exports.targets.redis_capacity import BATCH_KEY_COUNT, ServerCapacity

OWNER = b"#owner"  # it follows the prefix, where other keys have a colon
QUOTED_COMMAND = re.compile(r"(?s)^Command #.*caused error: |,? with args.*")  # it holds ids
ENTRIES = "redis_entries"


class RedisTarget:
    """The keys under a prefix. The owner note is the key `PREFIX#owner`."""

    def __init__(self, workspace: Workspace, rows: ExportRows, client: redis.Redis) -> None:
        self._workspace = workspace
        self._rows = rows
        self._client = client
        self._prefix = rows.export.database_name.encode()
        self._capacity = ServerCapacity(client)
        self._old_keys = pl.Series("key", dtype=pl.Binary)

    @classmethod
    @contextmanager
    def connect(cls, workspace: Workspace, rows: ExportRows) -> Iterator[Self]:
        export = rows.export
        try:
            with redis.Redis.from_url(
                re.sub("^valkey", "redis", unmask_url(str(export.to))),
                password=os.environ.get("REDIS_PASSWORD"),
                socket_connect_timeout=30,
                socket_timeout=600,
                # A new connection would silently leave WATCH and MULTI.
                single_connection_client=True,
                retry=Retry(NoBackoff(), 0),
            ) as client:
                yield cls(workspace, rows, client)
        except (redis.RedisError, ValueError, TypeError) as error:  # the last two for a bad URL
            raise InputError(_format_error(rows, error)) from None

    def read_state(self) -> TargetState:
        if not self._workspace.state.erasing:  # On a full server even a scan causes evictions.
            self._capacity.require_batch_memory()
        # If another export gets in between, this one's transaction fails.
        self._client.execute_command("WATCH", self._prefix + OWNER)
        self._old_keys = self._scan_keys()
        _, mark, note = self._get_text(self._prefix + OWNER).partition(EXPORT_MARK)
        has_keys = not self._old_keys.is_empty()
        if has_keys and not (mark or export_log.has_written(self._workspace, self._rows.export)):
            raise InputError(
                f"Redis has keys that start with {self._rows.export.database_name}: and were not "
                "made by an export, so they are left alone. Name another prefix with `into`."
            )
        return TargetState(bool(mark) or has_keys, note.strip())

    def replace_rows(self, owner_note: str) -> None:
        """Writes in one transaction if the server's limits allow it, and otherwise in batches."""
        db = self._rows.db
        entries = f"select encode(columns(*)) from ({_build_entries_query(self._rows)})"
        db.execute(f"create or replace temp table {ENTRIES} (key, value) as {entries}")
        try:
            sizes = db.sql(f"select key, octet_length(value) as size from {ENTRIES}").pl()
            stale_keys = self._old_keys.to_frame().join(sizes, on="key", how="anti")["key"]
            if self._workspace.state.erasing:  # Deleting needs no memory, so it cannot be refused.
                self._delete_keys(stale_keys)
                self._old_keys = self._old_keys.filter(~self._old_keys.is_in(stale_keys.implode()))
                stale_keys = stale_keys.clear()
            if self._capacity.fits_transaction(sizes, stale_keys):
                self._write_transaction(owner_note, stale_keys)
            else:
                self._write_batches(owner_note, sizes, stale_keys)
        finally:
            db.execute(f"drop table {ENTRIES}")

    def _write_transaction(self, owner_note: str, stale_keys: pl.Series) -> None:
        """Renaming keys that were written beforehand would block readers four times as long."""
        with self._open_transaction(owner_note):
            for batch in self._iter_batches(f"from {ENTRIES}"):
                self._client.mset(batch)
            for keys in batched(stale_keys, BATCH_KEY_COUNT, strict=False):
                self._client.unlink(*keys)

    def _write_batches(self, owner_note: str, sizes: pl.DataFrame, stale_keys: pl.Series) -> None:
        """Deletes first and then writes in order of growth, so the memory peaks at either end."""
        growth = redis_capacity.estimate_growth(sizes, self._read_old_sizes())
        self._capacity.require_capacity(sizes, int(growth["growth"].sum()))
        self._rows.db.register("redis_growth", growth)
        query = f"select key, value from {ENTRIES} join redis_growth using (key) order by growth"
        with self._open_transaction(owner_note):
            pass
        try:
            self._delete_keys(stale_keys)
            for batch in self._iter_batches(query):
                self._capacity.wait_for_replicas()
                self._capacity.require_batch_memory()
                self._client.mset(batch)
        except redis.RedisError as error:
            raise export_log.PartialExportError(
                f"{_format_error(self._rows, error)} It was written in batches, so each key is "
                "whole, but some may be from the previous export."
            ) from None

    def _delete_keys(self, keys: pl.Series) -> None:
        for batch in batched(keys, BATCH_KEY_COUNT, strict=False):
            self._capacity.wait_for_replicas()
            self._client.delete(*batch)  # UNLINK may free the memory only later.

    @contextmanager
    def _open_transaction(self, owner_note: str) -> Iterator[None]:
        """Queues commands on the server as they come, where a pipeline would hold all in memory."""
        self._client.execute_command("MULTI")
        self._client.set(self._prefix + OWNER, f"{EXPORT_MARK} {owner_note}")
        yield
        replies = cast(list | None, self._client.execute_command("EXEC"))
        if replies is None:
            raise redis.RedisError("another export wrote this prefix meanwhile")
        if errors := [reply for reply in replies if isinstance(reply, Exception)]:
            raise export_log.PartialExportError(_format_error(self._rows, errors[0]))

    def _iter_batches(self, query: str) -> Iterator[dict[bytes, bytes]]:
        """Yields the query's keys and values, in batches of about `batch_size` bytes."""
        for record_batch in self._rows.db.sql(query).to_arrow_reader(BATCH_KEY_COUNT):
            entries = pl.DataFrame(record_batch)
            size = pl.col("key").bin.size() + pl.col("value").bin.size()
            batch_index = size.cast(pl.Int64).cum_sum() // self._capacity.batch_size
            for _, batch in entries.group_by(batch_index.alias("batch"), maintain_order=True):
                yield dict(batch.iter_rows())

    def _read_old_sizes(self) -> pl.DataFrame:
        """Returns the `key` and `size` of each stored value. Empty if memory is unlimited."""
        keys = self._old_keys if self._capacity.has_memory_limit else self._old_keys.clear()
        sizes = []
        for batch in batched(keys, BATCH_KEY_COUNT, strict=False):
            pipeline = self._client.pipeline(transaction=False)
            for key in batch:
                pipeline.strlen(key)
            replies = pipeline.execute(raise_on_error=False)
            sizes += [reply if isinstance(reply, int) else 0 for reply in replies]
        return pl.DataFrame([keys, pl.Series("size", sizes, dtype=pl.Int64)])

    def _scan_keys(self) -> pl.Series:
        """Returns the prefix's keys, without those of another export whose prefix extends it."""
        pattern = re.sub(rb"([][*?\\])", rb"\\\1", self._prefix) + b":*"
        found_keys = list(self._client.scan_iter(pattern, count=BATCH_KEY_COUNT))
        keys = pl.Series("key", found_keys, dtype=pl.Binary).unique()
        for note_key in keys.filter(keys.bin.ends_with(OWNER)):
            if self._get_text(note_key).startswith(EXPORT_MARK):
                inner_prefix = note_key.removesuffix(OWNER)
                for separator in b":", b"#":
                    keys = keys.filter(~keys.bin.starts_with(inner_prefix + separator))
        return keys

    def _get_text(self, key: bytes) -> str:
        return cast(bytes, self._client.get(key) or b"").decode(errors="replace")


def _format_error(rows: ExportRows, error: Exception) -> str:
    reason = QUOTED_COMMAND.sub("", str(error)).rstrip(".")
    message = f"Cannot export {rows.export.subject} to {rows.export.to}: {reason}."
    if isinstance(error, redis.AuthenticationError):
        return f"{message} The password is taken from REDIS_PASSWORD."
    return message


def _build_entries_query(rows: ExportRows) -> str:
    """Returns SQL for each key's name and value: a row, or if it may have several, their array."""
    if not (key := rows.get_key()):
        raise InputError(
            f"No columns are known to identify a row of {rows.export.subject}. Name them in `key`, "
            "such as user_id and rank."
        )
    id_lengths = [index for index, name in enumerate(key, 1) if name in ("user_id", "item_id")]
    length = id_lengths[0] if id_lengths else max(len(key) - 1, 1)
    name = ", ".join(map(identifier, key[:length]))
    order = ", ".join(map(identifier, key[length:]))
    if rows.export.query and order and key[-1].endswith("item_id"):
        order = "rowid"  # with no rank, only the query's own order says which item is best
    fields = [column for column in rows.columns if column not in key[:length]] or rows.columns
    pairs = ", ".join(f"{literal(field)}, {identifier(field)}" for field in fields)
    row = build_json_sql(f"json_object({pairs})")
    full_name = f"concat_ws(':', {literal(rows.export.database_name)}, {name})"
    if not order:
        return f"select {full_name}, {row} from {rows.table}"
    array = f"'[' || string_agg({row}, ',' order by {order}) || ']'"
    return f"select {full_name}, {array} from {rows.table} group by {name}"
