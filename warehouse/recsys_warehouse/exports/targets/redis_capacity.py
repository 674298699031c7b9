"""Measures how much a Redis server can take without evicting a key or dropping a replica."""

import time
from contextlib import suppress
from math import inf
from typing import cast

import polars as pl
import redis

BATCH_KEY_COUNT = 1000
MAX_BATCH_SIZE = 2**20
# The buffers of a connection and of one batch, however small its values are.
MIN_FREE_MEMORY = 2**19
# The fraction of maxmemory that an export never grows into, so that other clients can write.
RESERVED_FRACTION = 0.05
# Bytes for each key: its entry, its object, the hash table's buckets, or its queued arguments.
KEY_OVERHEAD = 96
STRING_HEADER_SIZE = 10
REPLICA_TIMEOUT = 120
# What is assumed if CONFIG is disabled, as on managed services. These are Redis's defaults.
DEFAULT_CONFIG = {
    "client-query-buffer-limit": str(2**30),
    "client-output-buffer-limit": f"slave {2**28} {2**26} 60",
    "maxmemory-clients": "0",
}


class ServerCapacity:
    """The server's limits. Methods take `sizes`, with each `key` and the `size` of its value."""

    def __init__(self, client: redis.Redis) -> None:
        """Reads the limits. Raises RedisError if the server denies INFO."""
        self._client = client
        self._initial_info = self._read_info()
        self._max_memory = self._initial_info.get("maxmemory") or inf
        config = dict(DEFAULT_CONFIG)
        for name in config:
            with suppress(redis.ResponseError):
                config |= cast(dict, client.config_get(name))
        # Half of each limit, as the server's buffers are larger than their content.
        self._client_limit = self._parse_client_limit(config) / 2
        self._replica_limit = _parse_replica_limit(config) / 2
        limits = self._client_limit, self._replica_limit, self._get_free_memory(self._initial_info)
        self.batch_size = max(int(min(MAX_BATCH_SIZE, min(limits) / 32)), 1)

    @property
    def has_memory_limit(self) -> bool:
        return self._max_memory < inf

    def fits_transaction(self, sizes: pl.DataFrame, stale_keys: pl.Series) -> bool:
        """Returns whether the server can queue the whole export beside the previous one."""
        if "maxmemory" not in self._initial_info:  # Only batches can stop at the first eviction.
            return False
        deletions = stale_keys.to_frame().with_columns(size=pl.lit(0, pl.Int64))
        commands = pl.concat([sizes, deletions])
        memory = commands.select(_estimate_entry_memory().sum()).item()
        info = self._read_info()
        return (
            memory <= self._client_limit
            and memory + max(self._list_replica_lags(info), default=-inf) <= self._replica_limit
            and memory + KEY_OVERHEAD * sizes.height <= self._get_allowed_growth(info)
        )

    def require_capacity(self, sizes: pl.DataFrame, growth: float) -> None:
        """Raises RedisError unless each value fits a batch and memory can grow by `growth`."""
        info = self._read_info()
        largest_size = cast(int, sizes["size"].max() or 0)
        replica_limit = self._replica_limit if self._list_replica_lags(info) else inf
        if largest_size > min(self._client_limit, replica_limit, self._get_free_memory(info) / 4):
            raise redis.RedisError(
                f"a value of {largest_size:,} bytes is too large for the server's maxmemory, "
                "client-query-buffer-limit or client-output-buffer-limit"
            )
        if growth > (allowed_growth := self._get_allowed_growth(info)):
            raise redis.RedisError(
                f"it needs {growth / 1e6:,.1f} MB more, and the server's maxmemory leaves "
                f"{allowed_growth / 1e6:,.1f} MB. Export fewer columns or rows, or raise maxmemory"
            )
        self.wait_for_replicas()

    def require_batch_memory(self) -> None:
        """Raises RedisError if the server is full, or has begun to evict keys."""
        info = self._read_info()
        has_evicted = info.get("evicted_keys") != self._initial_info.get("evicted_keys")
        if has_evicted or self._get_free_memory(info) < MIN_FREE_MEMORY:
            raise redis.RedisError(
                "the server has reached its maxmemory, so a write would evict other keys or fail"
            )

    def wait_for_replicas(self) -> None:
        """Blocks until every replica's output buffer has room for a batch."""
        deadline = time.monotonic() + REPLICA_TIMEOUT
        while max(lags := self._list_replica_lags(self._read_info()), default=0) > (
            self._replica_limit / 2
        ):
            if time.monotonic() > deadline:
                raise redis.RedisError(f"a replica has not caught up in {REPLICA_TIMEOUT} seconds")
            # Unless WAIT asks them, replicas report their offset only once a second.
            with suppress(redis.ResponseError):
                self._client.wait(len(lags), 1000)
            time.sleep(0.005)

    def _read_info(self) -> dict:
        try:
            return cast(dict, self._client.info())
        except redis.ResponseError:
            raise redis.RedisError(
                "the server denies INFO, which is needed to check its free memory. Grant +info"
            ) from None

    def _get_free_memory(self, info: dict) -> float:
        """Returns the bytes below maxmemory. A replication backlog will fill as keys are set."""
        unfilled_backlog = 0
        if info.get("repl_backlog_active"):
            unfilled_backlog = max(info["repl_backlog_size"] - info["repl_backlog_histlen"], 0)
        used_memory = info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0)
        return self._max_memory - used_memory - unfilled_backlog

    def _get_allowed_growth(self, info: dict) -> float:
        if not self.has_memory_limit:
            return inf
        reserve = RESERVED_FRACTION * self._max_memory + MIN_FREE_MEMORY + 4 * self.batch_size
        return max(self._get_free_memory(info) - reserve, 0)

    def _list_replica_lags(self, info: dict) -> list[int]:
        """Returns the unacknowledged bytes of each replica. One that is syncing has no offset."""
        replicas = [
            info.get(f"slave{index}", {}) for index in range(info.get("connected_slaves", 0))
        ]
        initial_offset = self._initial_info.get("master_repl_offset", 0)
        return [
            info.get("master_repl_offset", 0) - (replica.get("offset") or initial_offset)
            for replica in replicas
        ]

    def _parse_client_limit(self, config: dict[str, str]) -> float:
        """Returns the bytes of queued commands at which the server closes a connection."""
        setting = config["maxmemory-clients"]
        limit = float(setting.removesuffix("%")) or inf
        if setting.endswith("%"):
            limit *= self._max_memory / 100
        return min(limit, int(config["client-query-buffer-limit"]))


def _parse_replica_limit(config: dict[str, str]) -> float:
    """Returns the lower of the hard and the soft limit of a replica's output buffer."""
    words = config["client-output-buffer-limit"].replace("replica", "slave").split()
    index = words.index("slave")
    return min(int(limit) or inf for limit in words[index + 1 : index + 3])


def estimate_growth(sizes: pl.DataFrame, old_sizes: pl.DataFrame) -> pl.DataFrame:
    """Returns each old or new `key`, and the `growth` of memory when it is set or deleted."""
    new_memory = sizes.select("key", growth=_estimate_entry_memory())
    old_memory = old_sizes.select("key", growth=-_estimate_entry_memory())
    return pl.concat([new_memory, old_memory]).group_by("key").sum()


def _estimate_entry_memory() -> pl.Expr:
    key_memory = _round_to_size_class(pl.col("key").bin.size())
    return key_memory + _round_to_size_class(pl.col("size")) + KEY_OVERHEAD


def _round_to_size_class(length: pl.Expr) -> pl.Expr:
    """Returns the bytes that jemalloc gives a string: it has four sizes for each power of two."""
    size = length.cast(pl.Int64) + STRING_HEADER_SIZE
    step = (2 ** (size.log(2).floor() - 2)).clip(lower_bound=16)
    return ((size / step).ceil() * step).cast(pl.Int64)
