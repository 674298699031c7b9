"""The gates that check that each file is whole, readable and consistent with its last version."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_tasks.config.gates import GateSettings
from recsys_tasks.config.schema import Config
from recsys_tasks.ingest.file_versions import get_series, parse_days_in_names
from recsys_tasks.lake.lake_update import Candidate
from recsys_tasks.lake.manifest import VALID_ROW_DIRECTORIES, LakeFile, LakeManifest
from recsys_tasks.lake.parts import DAY, MICROSECONDS
from recsys_tasks.lake.update.deduplication import INHERITED, REMOVED, REPEATED, Comparison
from recsys_tasks.lake.update.restatement import NEARLY_ALL
from recsys_tasks.stages.gates.results import Finding, create_check
from recsys_tasks.workspace.stage_log import Check

MIN_ROWS = 20  # fewer rows than this are no evidence
MIN_OVERLAP = 1 / 3  # a file that repeats less of the last one is a delta, or has other events
MAX_DELTA_SPAN = 2 * DAY  # a file of one day spans less than this, in any time zone


def get_blank_limit(baseline: float) -> float:
    """Returns the highest acceptable fraction of unusable rows, given the earlier fraction."""
    return 0.2 + 2.5 * baseline


def check_rejected_rows(
    candidate: Candidate, files: list[LakeFile], config: Config
) -> Iterator[Finding]:
    """Fails if the lake's fraction of bad rows exceeds `max_rejected`, and blames the new files."""
    fraction = candidate.summary.rejected_share
    limit = config.max_rejected
    new_names = {file.name for file in files}
    summaries = [file for file in candidate.summary.files if file.name in new_names]
    names = [file.name for file in summaries if file.bad > limit * (file.bad + file.valid)]
    detail = f"{fraction:.1%} of the interaction rows are bad; `recsys check` lists them."
    yield Finding(create_check("rejected_rows", fraction <= limit, fraction, limit, detail), names)


def check_whole_files(old: LakeManifest, files: list[LakeFile]) -> Iterator[Finding]:
    """Fails a file that ends in the middle of a row, or an export that has lost every row."""
    accepted = sorted((f for f in old.files if f.state != "quarantined"), key=lambda f: f.modified)
    latest = {get_series(file): file for file in accepted}
    by_path = {file.path: file for file in accepted if file.event_parts}
    for file in files if accepted else []:
        previous = latest.get(get_series(file))
        if file.ends_mid_row and not (previous and previous.ends_mid_row):
            detail = f"{file.name} is cut off in the middle of a row."
            yield Finding(create_check("whole_files", False, 1, 0, detail), [file.name])
        elif file.kind == "interactions" and not (
            file.event_parts or file.erased or file.itemless or file.repeated
        ):
            if (previous := by_path.get(file.name)) and _is_export(previous):
                detail = (
                    f"{file.name} is empty. Its last version had {previous.event_count:,} events."
                )
                check = create_check("whole_files", False, 1, 0, detail)
            else:
                check = create_check(
                    "volume", False, 0, 1, f"{file.name} has no events.", "warning"
                )
            yield Finding(check, [file.name])


def check_bad_rows(
    old: LakeManifest, candidate: Candidate, files: list[LakeFile]
) -> Iterator[Finding]:
    """Fails a file in which unusually many of the added rows are bad."""
    stored = [
        file for file in old.files if file.kind == "interactions" and file.state != "quarantined"
    ]
    present = [file for file in stored if file.is_present]
    row_count = sum(f.count_rows(*VALID_ROW_DIRECTORIES) + f.repeated + f.bad_rows for f in present)
    baseline = sum(file.bad_rows for file in present) / max(row_count, 1)
    limit = get_blank_limit(baseline)
    bad_by_series = {get_series(f): f.bad_rows for f in sorted(stored, key=lambda f: f.modified)}
    comparison = candidate.comparison
    ranks = {file.name: rank for rank, file in enumerate(comparison.rows.files)}
    for file in (file for file in files if file.bad_rows):
        flags = (
            comparison.flags[comparison.rows.get_slice(ranks[file.name])]
            if file.name in ranks
            else np.zeros(0, int)
        )
        added = np.count_nonzero(flags & INHERITED == 0)
        # A cumulative export repeats its earlier bad rows too.
        bad = file.bad_rows - (bad_by_series.get(get_series(file), 0) if added < len(flags) else 0)
        if bad >= MIN_ROWS / 2 and (fraction := bad / (bad + added)) > limit:
            detail = (
                f"{fraction:.0%} of the new rows of {file.name} are bad (previous: {baseline:.0%})."
            )
            yield Finding(create_check("blank_rows", False, fraction, limit, detail), [file.name])


def check_exports(
    old: LakeManifest, candidate: Candidate, files: list[LakeFile], config: Config
) -> Iterator[Finding]:
    """Compares each export with the version before it, and sets `is_cumulative` in the new one."""
    comparison = candidate.comparison
    ranked = comparison.rows.files
    ranks = {file.name: rank for rank, file in enumerate(ranked)}
    merged = {file.name: file for file in candidate.lake.manifest.files}
    new_ranks = [ranks[file.name] for file in files if file.name in ranks]
    for predecessors, successors in _pair_versions(comparison, new_ranks):
        previous = Version.from_ranks(comparison, predecessors, REPEATED)
        if previous.is_shared.all():
            continue
        current = Version.from_ranks(comparison, successors, INHERITED)
        is_replaced = (comparison.flags[previous.indices] & REMOVED).all()
        if is_replaced and len(current.indices) >= NEARLY_ALL * len(previous.indices):
            continue
        names = [ranked[rank].name for rank in successors]
        # A purge removes old events. A broken export loses the newest too.
        is_latest = previous.times >= previous.times.max() - DAY
        is_complete = bool(previous.is_shared[is_latest].mean() >= NEARLY_ALL)
        for name in names:
            merged[name].is_cumulative = is_complete
        if is_complete or not all(_is_export(ranked[rank]) for rank in predecessors):
            continue
        if check := _check_version(old, previous, current, config.gates):
            check.detail = f"{names[0]} {check.detail}"
            yield Finding(check, names)


@dataclass
class Version:
    """The events of one version of an export, which may have several files."""

    comparison: Comparison
    indices: np.ndarray
    is_shared: np.ndarray
    """For each event, whether the other version has it too."""

    @classmethod
    def from_ranks(cls, comparison: Comparison, ranks: list[int], flag: np.uint8) -> Version:
        offsets = comparison.rows.file_offsets
        ranges = [np.arange(*offsets[rank : rank + 2], dtype=np.uint32) for rank in ranks]
        indices = np.concatenate(ranges)
        return cls(comparison, indices, comparison.flags[indices] & flag > 0)

    @cached_property
    def times(self) -> np.ndarray:
        """The events' times in microseconds. A null time counts as the earliest, or as 0."""
        times = self.comparison.rows.read(self.indices, MICROSECONDS).to_series()
        return times.fill_null(times.min() or 0).to_numpy()

    def is_during(self, other: Version) -> np.ndarray:
        return (self.times >= other.times.min()) & (self.times <= other.times.max())


def _check_version(
    old: LakeManifest, previous: Version, current: Version, settings: GateSettings
) -> Check | None:
    """Returns a failed check if `current`, which lacks recent events of `previous`, is broken."""
    count = len(previous.indices)
    missing_count = int((~previous.is_shared).sum())
    fraction = 1 - missing_count / count
    is_timed = bool(previous.times.any())
    detail = f"repeats {fraction:.0%} of the {count:,} events of its last version"
    if missing_count <= MIN_ROWS:
        return None
    # Other events for a period that is stored already would count that period twice.
    substitute_count = int((~current.is_shared & current.is_during(previous)).sum())
    is_whole_table = is_timed or 2 * count > sum(file.event_count for file in old.files)
    if fraction < MIN_OVERLAP and substitute_count >= 0.8 * missing_count and is_whole_table:
        detail += (
            f", and has {substitute_count:,} others in their place. Accepting it adds them; "
            "--full-refresh --force keeps only what the source has."
        )
        return create_check("id_overlap", False, fraction, NEARLY_ALL, detail)

    newest = max((file.span[1] for file in old.files if file.span), default=0)
    is_lenient = settings.min_events < GateSettings().min_events
    if previous.times.max() < newest - DAY or (is_lenient and fraction >= settings.min_events):
        return None
    # A feed of changed rows has a key, and all the new events. A broken export lacks those too.
    duration = (current.times.max() - previous.times.max()) / max(np.ptp(previous.times), 1)
    has_new_events = (
        (current.times > previous.times.max()).sum() > NEARLY_ALL * count * duration > 0
    )
    if has_new_events and any("event_id" in file.roles for file in old.files):
        return None
    is_covered = previous.is_during(current)
    is_prefix = previous.is_shared[is_covered].sum() >= max(NEARLY_ALL * is_covered.sum(), 1)
    midpoint = (previous.times.min() + previous.times.max()) // 2
    is_prefix &= current.times.min() < midpoint and current.times.max() < previous.times.max()
    is_subset = not is_timed and current.is_shared.all()
    if is_prefix or is_subset or MIN_OVERLAP < fraction < NEARLY_ALL:
        detail += ", so it may be truncated. If the rest is deleted on purpose, use --full-refresh."
        return create_check("input_size", False, fraction, NEARLY_ALL, detail)
    return None


def _is_export(file: LakeFile) -> bool:
    """Returns whether the file's next version is expected to repeat its latest events."""
    first, last = file.span or (0, 2 * MAX_DELTA_SPAN)
    return file.is_cumulative and last - first > MAX_DELTA_SPAN


def _pair_versions(
    comparison: Comparison, new_ranks: list[int]
) -> Iterator[tuple[list[int], list[int]]]:
    """Yields the ranks of stored files, and those of the new files that follow them.

    A file follows the last version of its path. A file with a new name follows those of its series
    with the latest date, if it is dated later, and otherwise those that have just left the source.
    """
    files = comparison.rows.files
    stored = sorted(set(range(len(files))) - set(new_ranks))
    by_path = {files[rank].path: rank for rank in stored if files[rank].state == "earlier"}
    renamed: dict[str, list[int]] = {}
    for rank in new_ranks:
        if (previous := by_path.get(files[rank].path)) is not None:
            yield [previous], [rank]
        else:
            renamed.setdefault(get_series(files[rank]), []).append(rank)
    just_vanished = {r for r in stored if files[r].state == "vanished" and files[r].is_superseded}
    for series, successors in renamed.items():
        members = [rank for rank in stored if get_series(files[rank]) == series]
        days = parse_days_in_names([files[rank] for rank in members + successors])
        latest = max((days.get(files[rank].name, 0) for rank in members), default=0)
        if latest and all(days.get(files[rank].name, 0) > latest for rank in successors):
            predecessors = [rank for rank in members if days.get(files[rank].name) == latest]
        else:
            predecessors = [rank for rank in members or stored if rank in just_vanished]
        if predecessors:
            yield predecessors, successors
