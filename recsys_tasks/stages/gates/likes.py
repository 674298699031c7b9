"""The gate that checks that a delivery does not turn likes into other events."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from recsys_tasks.config.schema import Config
from recsys_tasks.data.plays import MIN_LIKE_COMPLETION
from recsys_tasks.ingest.parsing.rating_scales import compute_like_threshold
from recsys_tasks.lake.lake_update import Candidate, LakeUpdate
from recsys_tasks.lake.manifest import LakeFile
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.update.deduplication import REMOVED
from recsys_tasks.stages.gates.results import Finding, check_decrease


def check_likes(
    update: LakeUpdate, candidate: Candidate, files: list[LakeFile], config: Config
) -> Iterator[Finding]:
    """Fails if the number of likes falls, as it does with a new rating scale or event names."""
    old = update.old
    new = candidate.lake.manifest
    has_replaced_rows = bool(np.any(candidate.comparison.flags & REMOVED))
    may_change = candidate.comparison.corrected_count or (
        has_replaced_rows and any("event_id" in file.roles for file in files)
    )
    if (
        old.reading not in (new.reading, "")
        or old.roles.keys() != new.roles.keys()
        or (
            (old.scale, old.completion_scale) == (new.scale, new.completion_scale)
            and not may_change
        )
    ):
        return
    old = old.model_copy(update={"event_weights": old.event_weights | new.event_weights})
    previous, previous_total = _count_likes(Lake(update.directory, old), config)
    current, total = _count_likes(candidate.lake, config)
    expected = round(previous * min(total / max(previous_total, 1), 1))
    check = check_decrease("likes", "The number of likes", current, expected)
    if check.status == "failed":
        yield Finding(check, [file.name for file in files])


def _count_likes(lake: Lake, config: Config) -> tuple[int, int]:
    """Returns the number of events that are positive, and the number of all events."""
    events = lake.scan_events(with_anonymous=lake.manifest.is_anonymous)
    columns = events.collect_schema()
    is_like = pl.col("weight") > 0 if "weight" in columns else pl.col("item_id").is_not_null()
    if "completion" in columns:
        is_like &= (pl.col("completion") >= MIN_LIKE_COMPLETION).fill_null(True)
    if "rating" in columns and (scale := lake.manifest.scale):
        threshold = (
            compute_like_threshold(*scale)
            if config.like_threshold is None
            else config.like_threshold
        )
        is_like = (pl.col("rating") >= threshold).fill_null(is_like)
    like_count, total = events.select(is_like.sum(), pl.len()).collect(engine="streaming").row(0)
    return like_count, total
