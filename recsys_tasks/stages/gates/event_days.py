"""The gates that compare each day of a delivery with the latest stored days.

A broken feed loses something: known users' events, or known ids. It is refused. Unusual business
adds to them or changes their mix, and only warns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import polars as pl

from recsys_tasks.lake.lake_update import Candidate
from recsys_tasks.lake.manifest import LakeFile, LakeManifest
from recsys_tasks.lake.parts import NO_DAY
from recsys_tasks.lake.update.restatement import NEARLY_ALL
from recsys_tasks.stages.gates.day_statistics import STORED, DayStatistics, compute_day_statistics
from recsys_tasks.stages.gates.event_files import MIN_ROWS, get_blank_limit
from recsys_tasks.stages.gates.results import MIN_FRACTION, Finding, create_check
from recsys_tasks.workspace.stage_log import Check

BASELINE_DAYS = 7
MIN_Z_SCORE = 4.4  # standard errors by which a fraction must fall
Counts = dict[str, Any]


@dataclass(frozen=True)
class Day:
    """The counts of one file on one day, of all files on that day, and of the baseline days."""

    file: Counts
    total: Counts
    baseline: Counts
    """The sums over the baseline days."""
    median: Counts
    week_before: Counts | None
    """The counts of the same weekday a week earlier, if it had events."""
    has_catalogue: bool

    def get_expected(self, name: str) -> float:
        """Returns the count to expect, allowing for a quiet weekday and a partly delivered day."""
        coverage = self.total["span"] / self.median["span"] if self.median["span"] else 1
        expected = self.median[name] * min(coverage, 1)
        return min(expected, self.week_before[name]) if self.week_before else expected

    def is_reduced(self, name: str, fraction: float = MIN_FRACTION, excluded: int = 0) -> bool:
        """Returns whether the day's count, less `excluded`, is under `fraction` of the expected."""
        return self.total[name] - excluded < fraction * self.get_expected(name)


def check_days(
    old: LakeManifest, candidate: Candidate, files: list[LakeFile], timezone: str
) -> Iterator[Finding]:
    """Yields the findings about each day on which one of the new `files` adds events."""
    comparison = candidate.comparison
    names = {file.name for file in files}
    ranks = [rank for rank, file in enumerate(comparison.rows.files) if file.name in names]
    listed_items = candidate.lake.read_items()["item_id"]
    statistics = compute_day_statistics(comparison, ranks, listed_items, timezone)
    if statistics is None:
        return
    has_times = any(file.span for file in old.files if file.kind == "interactions")
    results = [
        *_check_copies(statistics),
        *(
            _check_timed_days(statistics, len(listed_items) > 0)
            if has_times
            else _check_untimed_events(statistics)
        ),
    ]
    for row, check in results:
        name = comparison.rows.files[row["rank"]].name
        day = "" if row["day"] == NO_DAY else f" on {date(1970, 1, 1) + timedelta(row['day'])}"
        check.detail = f"{name}{day}: {check.detail}"
        yield Finding(check, [name], frozenset([row["day"]] if has_times else []))


def _check_copies(statistics: DayStatistics) -> Iterator[tuple[Counts, Check]]:
    """Fails a day on which events are repeated, as they are by a faulty join."""
    stored = statistics.copies.filter(rank=STORED)
    distinct_count = float((stored["rows"] / stored["mean"]).sum())
    baseline = float(stored["rows"].sum()) / distinct_count if distinct_count else 1
    added = statistics.counts.filter(pl.col("rank") != STORED)
    days = statistics.copies.join(added, ["rank", "day"], how="semi").sort("day")
    is_repeated = (pl.col("mean") >= 1.8 * baseline) & (pl.col("median") >= 2)
    is_repeated |= pl.col("mean") >= 4 * baseline
    # One day may have too few events to show it, so the file's repeated days count together.
    has_evidence = (pl.col("rows") / pl.col("mean")).sum().over("rank") >= MIN_ROWS
    for row in days.filter(is_repeated).filter(has_evidence).iter_rows(named=True):
        detail = f"each event has {row['mean']:.1f} copies (previous: {baseline:.1f})."
        yield row, create_check("volume", False, row["mean"], 1.8 * baseline, detail)


def _check_timed_days(
    statistics: DayStatistics, has_catalogue: bool
) -> Iterator[tuple[Counts, Check]]:
    added = statistics.counts.filter(pl.col("rank") != STORED)
    file_totals = dict(added.group_by("rank").agg(pl.sum("events")).iter_rows())
    limit = get_blank_limit(statistics.untimed_fraction)
    for row in added.filter(day=NO_DAY).iter_rows(named=True):
        if (
            row["events"] > MIN_ROWS
            and (fraction := row["events"] / file_totals[row["rank"]]) > limit
        ):
            detail = f"{fraction:.0%} of the new events have no time."
            yield row, create_check("blank_rows", False, fraction, limit, detail)

    timed = statistics.counts.filter(pl.col("day") != NO_DAY)
    # No id is known on the first day, so it is no baseline. The last may be incomplete.
    stored = timed.filter(rank=STORED)[1:]
    baseline = stored.join(added, "day", how="anti").tail(BASELINE_DAYS)
    baseline = baseline if baseline.height else stored.tail(BASELINE_DAYS)
    if not baseline.height:
        return
    by_day = timed.group_by("day").agg(pl.exclude("span").sum(), pl.max("span"))
    totals = by_day.filter(pl.col("day") >= stored["day"][0]).rows_by_key(
        "day", named=True, unique=True
    )
    template = Day(
        {},
        {},
        baseline.sum().row(0, named=True),
        baseline.median().row(0, named=True),
        None,
        has_catalogue,
    )
    for row in added.filter(pl.col("day") >= stored["day"][0]).iter_rows(named=True):
        day = replace(
            template, file=row, total=totals[row["day"]], week_before=totals.get(row["day"] - 7)
        )
        checks = [_check_resent(day), _check_volume(day), _check_anonymous(day)]
        for kind in "user", "item":
            checks += [_check_known_ids(day, kind), _check_commonest_id(day, kind)]
        yield from ((row, check) for check in checks if check)


def _check_resent(day: Day) -> Check | None:
    """Fails if a stored day arrives again with other times, which would count it twice."""
    count = day.file["resent"]
    stored_count = day.total["identified"] - day.file["identified"]
    if count < max(NEARLY_ALL * day.file["identified"], NEARLY_ALL * stored_count, MIN_ROWS):
        return None
    detail = f"{count:,} new events repeat the user and item of stored ones, with other values."
    return create_check("volume", False, count, NEARLY_ALL * stored_count, detail)


def _check_volume(day: Day) -> Check | None:
    """Warns of a peak, and of a day with almost no events."""
    count = day.total["events"]
    median = day.median["events"]
    limit = max(3 * median, median + 100, 2 * (day.week_before or day.median)["events"])
    if count <= limit and not (median > 2 * MIN_ROWS and day.is_reduced("events", 0.2)):
        return None
    detail = f"the day has {count:,} events (median: {median:,.0f})."
    return create_check("volume", False, count, limit, detail, "warning")


def _check_anonymous(day: Day) -> Check | None:
    """Fails if events lose their users. More guests beside the known users only warn."""
    count = day.file["events"] - day.file["identified"]
    fraction = count / day.file["events"]
    baseline = 1 - day.baseline["identified"] / day.baseline["events"]
    limit = get_blank_limit(baseline)
    if count < MIN_ROWS / 2 or fraction <= limit - 0.1:
        return None
    # Events that lose their user add as many anonymous events as are missing from the identified.
    missing_count = day.get_expected("identified") - day.total["identified"]
    is_explained = 2 * missing_count >= count * (1 - baseline) or day.is_reduced("identified", 0.2)
    is_broken = fraction > limit and day.is_reduced("identified") and is_explained
    detail = f"{fraction:.0%} of the new events have no user (previous: {baseline:.0%})."
    return create_check(
        "blank_rows", False, fraction, limit, detail, "failed" if is_broken else "warning"
    )


def _check_known_ids(day: Day, kind: str) -> Check | None:
    """Fails if unknown ids take the place of the known ones. New ids beside them only warn."""
    count = day.file[f"{kind}s"]
    fraction = day.file[f"known_{kind}s"] / max(count, 1)
    baseline = day.baseline[f"known_{kind}s"] / max(day.baseline[f"{kind}s"], 1)
    is_significant = count >= MIN_ROWS / 2 and 2 * (baseline - fraction) * count**0.5 > MIN_Z_SCORE
    if not is_significant or fraction >= 0.8 * baseline:
        return None
    is_replaced = fraction < 0.2 * baseline and day.is_reduced(f"known_{kind}_events", 0.2)
    # Without a catalogue, a new season's items are unknown too.
    if kind == "item" and fraction < (0.5 if day.has_catalogue else 0.4) * baseline:
        is_replaced |= day.is_reduced("known_item_events")
    detail = (
        f"{fraction:.0%} of the {kind}s in the new events are known (previous: {baseline:.0%})."
    )
    return create_check(
        "id_overlap",
        False,
        fraction,
        0.8 * baseline,
        detail,
        "failed" if is_replaced else "warning",
    )


def _check_commonest_id(day: Day, kind: str) -> Check | None:
    """Fails if one id takes the place of the others, as when a tracker writes 0 for a lost id."""
    name = "identified" if kind == "user" else "events"
    count = day.file[f"top_{kind}_events"]
    fraction = min(count / max(day.file[name], 1), 1)
    baseline = day.baseline[f"top_{kind}_events"] / max(day.baseline[name], 1)
    if count < MIN_ROWS or fraction <= max(0.2, 4 * baseline):
        return None
    limit = max(0.4, 12 * baseline)
    is_flood = count > 2 * day.median[name] and (kind == "user" or day.has_catalogue)
    if kind == "item" and day.file["is_top_item_known"]:  # A launch leaves the others some events.
        is_broken = fraction > limit and day.is_reduced(name, 0.2, excluded=count)
    else:
        is_broken = fraction > limit and (is_flood or day.is_reduced(name, excluded=count))
    detail = f"one {kind} has {fraction:.0%} of the new events (previous: {baseline:.0%})."
    return create_check(
        "id_overlap", False, fraction, limit, detail, "failed" if is_broken else "warning"
    )


def _check_untimed_events(statistics: DayStatistics) -> Iterator[tuple[Counts, Check]]:
    """Fails a file whose added events mostly lack a user, or bring unusually many unknown items."""
    for stored in statistics.counts.filter(rank=STORED).head(1).iter_rows(named=True):
        for row in statistics.counts.filter(pl.col("rank") != STORED, day=NO_DAY).iter_rows(
            named=True
        ):
            fraction = 1 - row["identified"] / row["events"]
            limit = get_blank_limit(1 - stored["identified"] / stored["events"])
            if fraction > limit and row["events"] >= MIN_ROWS:
                detail = f"{fraction:.0%} of the new events have no user."
                yield (
                    row,
                    create_check(
                        "blank_rows",
                        False,
                        fraction,
                        limit,
                        detail,
                        "failed" if fraction > 2 * limit else "warning",
                    ),
                )
            unknown_count = row["items"] - row["known_items"]
            limit = stored["items"] * max(0.25, 3 * row["events"] / stored["events"])
            if unknown_count > limit and stored["items"] >= MIN_ROWS / 2:
                detail = f"{row['events']:,} new events have {unknown_count:,} unknown items."
                yield row, create_check("id_overlap", False, unknown_count, limit, detail)
