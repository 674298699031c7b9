"""Finds the rating scale, and rejects ratings far outside it and times in the future."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from recsys_tasks.ingest.parsing import rating_scales
from recsys_tasks.ingest.parsing.event_details import DETAIL_COLUMNS
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.manifest import LakeManifest, Part
from recsys_tasks.lake.reader import EVENT_COLUMNS, Lake

OFF_SCALE = "the rating is far off the scale"
FUTURE = "the time is in the future"

# A local time from another zone that is read as UTC must not count as being in the future.
CLOCK_MARGIN = timedelta(days=1)


def reject_outliers(
    manifest: LakeManifest, old: LakeManifest, lake: Path, settings: SourceSettings
) -> list[pl.DataFrame]:
    """Records the bounds of valid ratings and times in `manifest`, and returns the outliers.

    It also records the event types and the rating scale.
    """
    directory = "anonymous" if manifest.is_anonymous else "events"
    events = Lake(lake, manifest).scan(directory)
    columns = events.collect_schema().names()
    manifest.rating_range = manifest.latest = None
    parts = [part for file in manifest.files for part in file.parts if part.directory == directory]
    causes = []
    if "event" in columns:
        types = events.select(pl.col("event").drop_nulls().unique()).collect(engine="streaming")
        manifest.event_types = sorted(types["event"])
    if "rating" in columns:
        # A value once taken to mean "no rating" stays so, or a close call could flip each night.
        markers = old.unrated if old.reading == manifest.reading else []
        _set_scale(
            manifest,
            _count_ratings(Lake(lake, manifest), directory, parts),
            markers,
            settings.input.rating_scale,
        )
        if bounds := manifest.rating_range:
            is_valid_rating = pl.col("rating").is_between(*bounds) | pl.col("rating").is_in(
                manifest.unrated
            )
            causes.append(pl.when(~is_valid_rating).then(pl.lit(OFF_SCALE)))
    if "at" in columns:
        is_future = pl.col("at") > (latest := datetime.now(UTC) + CLOCK_MARGIN)
        if any(part.span and part.span[1] > latest.timestamp() * 1e6 for part in parts):
            manifest.latest = latest
            causes.append(pl.when(is_future).then(pl.lit(FUTURE)))
    if not causes:
        return []
    cells = [
        pl.col(name).cast(pl.String) if name != "at" else pl.col(name).dt.epoch("s")
        for name in columns
        if name in EVENT_COLUMNS and name not in DETAIL_COLUMNS
    ]
    with_causes = (
        Lake(lake, manifest)
        .scan(directory, {"user_id": None}, with_file=True)
        .select(
            "file",
            "line",
            cause=pl.coalesce(causes),
            text=pl.concat_str(cells, separator=",", ignore_nulls=True),
            user_id=pl.col("user_id").cast(pl.String),
        )
    )
    return [with_causes.drop_nulls("cause").collect(engine="streaming")]


def _count_ratings(lake: Lake, directory: str, parts: list[Part]) -> pl.DataFrame:
    """Returns the counts of the parts' ratings, from the manifest where it has them."""
    unlisted = {part.path for part in parts if part.rating_counts is None}
    counts = rating_scales.count_ratings(lake.scan(directory, only=unlisted))
    pairs = [pair for part in parts for pair in part.rating_counts or ()]
    listed = pl.DataFrame(pairs, counts.schema, orient="row")
    return pl.concat([counts, listed]).group_by("rating").sum().sort("rating")


def _set_scale(
    manifest: LakeManifest,
    counts: pl.DataFrame,
    markers: list[float],
    configured: rating_scales.Scale | None,
) -> None:
    """Sets the manifest's `unrated`, `scale` and `rating_range` from the counts of the ratings."""
    markers = sorted({*markers, *rating_scales.find_unrated_markers(counts)})
    manifest.unrated = [
        marker
        for marker in markers
        if not (configured and configured[0] <= marker <= configured[1])
    ]
    counts = counts.filter(~pl.col("rating").is_in(manifest.unrated))
    manifest.scale = configured
    if counts.height:
        bounds = configured or _compute_rating_bounds(counts)
        valid = counts.filter(pl.col("rating").is_between(*bounds))
        manifest.scale = configured or rating_scales.scale_from_counts(valid)
        manifest.rating_range = bounds if valid.height < counts.height else None


def _compute_rating_bounds(counts: pl.DataFrame) -> rating_scales.Scale:
    """Returns the range of the middle 90% of ratings, widened to keep the rare ends of a scale."""
    total = int(counts["len"].sum())
    low, high = rating_scales.compute_trimmed_range(counts, max(total // 20, total > 4))
    margin = max(0.8 * abs(low), 0.8 * abs(high), 4)
    scale = rating_scales.scale_from_counts(counts)
    has_standard_top = (
        scale and scale[1] in rating_scales.COMMON_MAXIMA[1:] and scale[1] < high + margin
    )
    return low - margin, scale[1] if scale and has_standard_top else high + margin
