"""Decides which stored events a delivery deletes, by restating their period without them."""

import numpy as np
import polars as pl

from recsys_tasks.ingest.file_versions import get_series, parse_days_in_names
from recsys_tasks.lake.manifest import Span
from recsys_tasks.lake.parts import DAY, MICROSECONDS
from recsys_tasks.lake.update.event_rows import ROWS_PER_READ, EventRows

ALL_TIME: Span = (-(2**62), 2**62)
# "Nearly all" means that at least this many events are repeated for each one that is missing.
REPEATS_PER_OMISSION = 9
NEARLY_ALL = REPEATS_PER_OMISSION / (REPEATS_PER_OMISSION + 1)
IS_RESTATED = pl.col("repeated") >= REPEATS_PER_OMISSION * pl.col("missing")


def find_restated_rows(
    rows: EventRows,
    indices: np.ndarray,
    successors: np.ndarray,
    is_repeated: np.ndarray,
    is_stored: np.ndarray,
    window: Span,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a (files,) mask of the restated files, and the positions of the rows to delete.

    `successors` and `is_repeated` are aligned with the compared rows, `indices`. `is_stored` marks
    the files that were compared before, and `window` is the span of the others. A file's period
    runs from its first repeated event of each type, so that a rolling window or a purge deletes
    nothing, to the end of the newer files.
    """
    is_restated = np.zeros(len(rows.files), bool)
    ranks = rows.get_ranks(indices)
    ends = np.array([(file.span or ALL_TIME)[1] for file in rows.files])
    positions = np.flatnonzero(is_stored[ranks] | (ranks <= ranks[is_repeated].max()))
    event_type = pl.struct("event", pl.col("user_id").is_null()).hash().alias("type")
    day = (pl.col("at") // DAY).alias("day")
    repeats = []
    omissions = []
    for chunk in np.array_split(positions, 1 + len(positions) // ROWS_PER_READ):
        table = rows.read(indices[chunk], MICROSECONDS, event_type).with_columns(
            position=chunk,
            rank=ranks[chunk],
            successor=ranks[np.where(successors[chunk] >= 0, successors[chunk], chunk)],
        )
        # An event that is found by its id outside the delivery's span says nothing of that period.
        is_evidence = pl.col("at").is_between(*window).fill_null(True)
        groups = table.filter(is_repeated[chunk], is_evidence).group_by(
            "rank", "successor", "type", day
        )
        repeats.append(groups.agg(repeated=pl.len(), start=pl.min("at")))
        omissions.append(table.filter(~is_repeated[chunk]))
    counts = pl.concat(repeats)
    files = _summarize_files(rows, counts, ends, is_stored)
    starts = counts.group_by("rank", "type").agg(pl.min("start"))
    missing = pl.concat(omissions).join(starts, ["rank", "type"], how="left")
    in_period = missing.join(files, "rank").filter(
        pl.col("at").is_between("start", "end") | ~pl.col("is_timed")
    )
    files = files.join(in_period.group_by("rank").len("missing"), "rank", how="left").with_columns(
        missing=pl.when("is_timed")
        .then(pl.col("missing").fill_null(0))
        .otherwise(pl.col("size") - pl.col("repeated"))
    )
    has_evidence = pl.col("repeated") >= pl.col("size").clip(upper_bound=REPEATS_PER_OMISSION)
    # An untimed table is exported again if its successor in the source has most of its pairs.
    is_exported_again = pl.col("is_replaceable") & (pl.col("repeated") > pl.col("missing"))
    restated_ranks = files.filter(IS_RESTATED | is_exported_again, has_evidence)["rank"]
    is_restated[restated_ranks] = True

    # The day must be restated among all older events too, and so must the day before it, since
    # the cutoff of a purge falls within the first day that looks complete.
    level = (
        pl.when(pl.lit(pl.Series(is_stored)).gather("rank"))
        .then(-1)
        .otherwise("rank")
        .alias("level")
    )
    days = pl.concat(
        [counts.select(level, "day", "repeated"), missing.select(level, day, missing=1)],
        how="diagonal",
    )
    days = days.group_by("level", "day").sum().sort("level", "day")
    days = days.with_columns(pl.col("missing").cum_sum().over("day"))
    days = days.filter(IS_RESTATED & IS_RESTATED.shift(fill_value=True).over("level"))
    candidates = in_period.filter(pl.col("rank").is_in(restated_ranks.implode())).with_columns(
        level, day
    )
    is_inside = pl.col("at").is_between("start", "end", closed="none") & pl.col("may_delete")
    timed = candidates.filter(is_inside).join(days, ["level", "day"], how="semi")
    return is_restated, pl.concat([timed, candidates.filter(~pl.col("is_timed"))])[
        "position"
    ].to_numpy()


def _summarize_files(
    rows: EventRows, counts: pl.DataFrame, ends: np.ndarray, is_stored: np.ndarray
) -> pl.DataFrame:
    """Returns, for each file with repeats, how many of its rows one newer delivery repeats.

    Untimed events recur by chance, so their evidence must come from one export: the files of one
    date. Among undated files that arrive together, each is an export of its own.
    """
    days = parse_days_in_names(rows.files)
    dates = np.array([days.get(file.name, 0) for file in rows.files])
    series = np.array([get_series(file) for file in rows.files])
    is_absent = np.array([not file.is_present for file in rows.files])
    ranks = counts["rank"].to_numpy()
    successors = counts["successor"].to_numpy()
    is_timed = ends[ranks] < ALL_TIME[1]
    is_one_export = is_stored[ranks] | (dates[ranks] != dates[successors])
    exports = np.where(is_timed, 0, np.where(is_one_export, dates[successors], -successors))
    counts = counts.with_columns(
        export=exports,
        end=ends[successors],
        size=np.diff(rows.file_offsets)[ranks],
        is_timed=is_timed,
        is_replaceable=~is_timed
        & np.array([f.is_superseded and f.is_cumulative for f in rows.files])[ranks],
        # Neither a stale export deletes, nor one from a file that another feed still delivers.
        may_delete=(ends[successors] // DAY >= ends[ranks] // DAY)
        & (is_absent[ranks] | (series[ranks] == series[successors])),
    )
    totals = counts.group_by("rank", "export").agg(
        pl.sum("repeated"), pl.max("end", "size", "is_timed", "is_replaceable", "may_delete")
    )
    return totals.sort("repeated").unique("rank", keep="last")
