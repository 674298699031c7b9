"""Writes and reads the lake's Parquet parts. A part never changes: an edit writes a new part."""

import hashlib
import io
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

import polars as pl
import xxhash

from recsys_tasks.common.serialization import UNREADABLE
from recsys_tasks.ingest.parsing.rating_scales import count_ratings
from recsys_tasks.lake.manifest import IdType, Part, Span

MICROSECONDS = pl.col("at").dt.epoch("us")
DAY = 86_400_000_000  # in microseconds
MAX_LISTED_RATINGS = 101
NO_DAY = -(2**31)  # the day number of an event without a time

# A column of the items' snapshots. It is true if the catalogue lists the item, false if the item
# was delisted, and null if only a side file, such as one of stock levels, names it.
LISTED = "#listed"


def write_part(lake: Path, directory: str, rows: pl.DataFrame) -> Part:
    """Writes `rows` as a new part in `directory`. The caller must add it to the manifest."""
    path = f"{directory}/{uuid4().hex}.parquet"
    (lake / directory).mkdir(parents=True, exist_ok=True)
    # Python writes the file, not polars, so that a full disk raises an OSError with its errno.
    rows.write_parquet(content := io.BytesIO(), compression="snappy", statistics=False)
    (lake / path).write_bytes(content.getbuffer())
    return describe_part(path, rows, xxhash.xxh3_64_hexdigest(content.getbuffer()))


def describe_part(path: str, rows: pl.DataFrame, digest: str) -> Part:
    """Returns the manifest entry of the Parquet file at `path`, which holds `rows`."""
    ids: dict[str, IdType] = {
        name: "text" if rows.schema[name] == pl.String else "integer"
        for name in ("user_id", "item_id", "order_id")
        if name in rows.columns and rows[name].count()
    }
    counts = count_ratings(rows.lazy()) if "line" in rows and "rating" in rows else None
    return Part(
        path=path,
        rows=rows.height,
        ids=ids,
        columns=rows.columns,
        digest=digest,
        rating_counts=counts.rows()
        if counts is not None and counts.height <= MAX_LISTED_RATINGS
        else None,
        span=compute_time_span(rows),
        untimed_rows=rows["at"].null_count() if "at" in rows.columns else rows.height,
    )


def compute_time_span(rows: pl.DataFrame) -> Span | None:
    """Returns the first and last time in `rows`, in microseconds since 1970, if they have times."""
    if rows.schema.get("at") != pl.Datetime or not rows["at"].count():
        return None
    first, last = rows.select(first=MICROSECONDS.min(), last=MICROSECONDS.max()).row(0)
    return first, last


def get_day_number(timezone: str) -> pl.Expr:
    """Returns the local date of the column `at` in days since 1970, or NO_DAY if it is null."""
    local_time = pl.col("at").dt.convert_time_zone(timezone)
    return local_time.dt.date().cast(pl.Int32).fill_null(NO_DAY).alias("day")


def read_part(lake: Path, part: Part, columns: list[str] | None = None) -> pl.DataFrame:
    return pl.read_parquet(lake / part.path, columns=columns, glob=False, hive_partitioning=False)


def rewrite_part(lake: Path, part: Part, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Part:
    """Writes a new part with `change` applied, or returns the same part if no row changes."""
    rows = read_part(lake, part)
    changed = change(rows)
    return part if changed.equals(rows) else write_part(lake, part.path.rpartition("/")[0], changed)


def filter_part(lake: Path, part: Part, keep: pl.Expr | pl.Series) -> list[Part]:
    """Returns a list of one part with the rows that match `keep`, or an empty list if none do."""
    remaining = rewrite_part(lake, part, lambda rows: rows.filter(keep))
    return [remaining] if remaining.rows else []


def compute_part_digest(lake: Path, part: Part) -> str:
    with (lake / part.path).open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()


def is_part_valid(lake: Path, part: Part) -> bool:
    """Returns whether a part's file exists and matches its digest."""
    try:
        return compute_part_digest(lake, part) == part.digest
    except UNREADABLE:
        return False
