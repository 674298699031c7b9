"""An uncommitted update of the lake, and the candidate states that it can lead to."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.ingest.vocabulary.event_types import get_event_type_weights
from recsys_tasks.lake.manifest import LakeFile, LakeManifest
from recsys_tasks.lake.parts import write_part
from recsys_tasks.lake.quarantine import Refusal, apply_refusals
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.summary.extract_summary import ExtractSummary, summarize_lake
from recsys_tasks.lake.update.completion_scale import infer_completion_scale
from recsys_tasks.lake.update.deduplication import INHERITED, AmbiguousEventIdError, Comparison
from recsys_tasks.lake.update.outliers import reject_outliers
from recsys_tasks.lake.update.schema import update_roles, widen_id_types
from recsys_tasks.lake.update.snapshots import take_snapshot
from recsys_tasks.lake.update.table_deletions import mark_deleted_rows
from recsys_tasks.lake.update.void_statuses import find_void_statuses
from recsys_tasks.lake.update.voided_rows import remove_voided_rows

log = logging.getLogger(__name__)


@dataclass
class Candidate:
    """A state of the lake that is written, but takes effect only when it is committed."""

    lake: Lake
    summary: ExtractSummary
    comparison: Comparison
    """How the interactions that were just read relate to the stored ones."""

    def commit(self) -> None:
        self.lake.manifest.commit(self.lake.directory)

    def log_changes(self) -> None:
        """Logs any deletion or new refusal at once, so that a later failure cannot hide it."""
        if self.summary.deletions or self.summary.new_delivery_ids:
            for line in self.summary.format_changes():
                log.warning("%s", line)


@dataclass
class LakeUpdate:
    """The committed manifest, `old`, and a `base` that also lists the files just read, unmerged."""

    directory: Path
    settings: SourceSettings
    old: LakeManifest
    base: LakeManifest
    unused_files: list[str] = field(default_factory=list)
    drop_cause: str = ""
    """Why stored events are missing from `base`, if any are."""

    @property
    def deliveries(self) -> list[LakeFile]:
        """The files whose content the lake has not accepted before."""
        accepted = [file for file in self.old.files if file.kind and file.state != "quarantined"]
        digests = {file.digest for file in accepted}
        versions = {(file.name, file.digest) for file in accepted}
        return [
            file
            for file in self.base.files
            if file.kind and file.state in ("read", "unchanged", "skipped")
            if (file.name, file.digest) not in versions
            # Attributes may return to an earlier content under a new name, and files may be empty.
            if not (file.event_parts and file.digest in digests)
        ]

    def build_candidate(self, refusals: Sequence[Refusal] = ()) -> Candidate:
        """Merges the files that were just read, except for `refusals`, which are quarantined."""
        manifest = self.base.model_copy(deep=True)
        new_delivery_ids = apply_refusals(
            self.directory, manifest, refusals, self.settings.timezone
        )
        new_roles = update_roles(manifest, self.settings.input)
        manifest.void_statuses = find_void_statuses(
            Lake(self.directory, manifest), self.settings.input.interactions
        )
        comparisons = [self._deduplicate(manifest, kind) for kind in ("interactions", "tags")]
        widen_id_types(manifest)
        self._update_derived_tables(manifest)
        manifest.files = [file for file in manifest.files if file.is_present or file.parts]
        manifest.event_weights = get_event_type_weights(
            manifest.event_types, self.settings.event_weights
        )
        lake = Lake(self.directory, manifest)
        summary = summarize_lake(lake)
        summary.new_roles = new_roles
        if self.settings.input.interactions.void_statuses is not None:
            summary.unknown_statuses = []
        summary.unused_files = self.unused_files
        summary.deletions = self._count_deletions(manifest, comparisons)
        summary.new_delivery_ids = new_delivery_ids
        return Candidate(lake, summary, comparisons[0])

    def _deduplicate(self, manifest: LakeManifest, kind: str) -> Comparison:
        """Removes the repeated and the restated rows from the files of `kind` in `manifest`."""
        files = [file for file in manifest.files if file.kind == kind]
        use_event_ids = None if manifest.has_unique_event_ids else False
        if (column := self.settings.input.interactions.event_id) is not None:
            use_event_ids = bool(column)
        try:
            comparison = Comparison(self.directory, files, use_event_ids)
        except AmbiguousEventIdError:
            manifest.has_unique_event_ids = False
            comparison = Comparison(self.directory, files, False)
        remove_voided_rows(comparison, manifest.void_statuses)
        comparison.deleted_from_table_count = mark_deleted_rows(comparison)
        results = {file.name: file for file in comparison.write_results()}
        manifest.files = [results.get(file.name, file) for file in manifest.files]
        return comparison

    def _update_derived_tables(self, manifest: LakeManifest) -> None:
        """Rebuilds the snapshots and the rejected outliers of the tables that have changed."""
        old = self.old
        for kind in "interactions", "items", "users":
            # A time that was in the future may no longer be.
            has_future_times = old.latest and kind == "interactions"
            if _get_state(manifest, kind) == _get_state(old, kind) and not has_future_times:
                continue
            if kind == "interactions":
                manifest.completion_scale = infer_completion_scale(Lake(self.directory, manifest))
                rejected = reject_outliers(manifest, old, self.directory, self.settings)
            else:
                rejected = take_snapshot(manifest, old, kind, self.directory, self.settings)
            parts = [
                write_part(self.directory, "rejected", rows) for rows in rejected if rows.height
            ]
            manifest.set_aside[kind] = parts

    def _count_deletions(
        self, manifest: LakeManifest, comparisons: list[Comparison]
    ) -> dict[str, int]:
        """Returns the number of stored events that the candidate lacks, by cause."""
        restated = sum(comparison.deleted_count for comparison in comparisons)
        corrected = sum(comparison.corrected_count for comparison in comparisons)
        deleted = sum(comparison.deleted_from_table_count for comparison in comparisons)
        before = sum(file.event_count for file in LakeManifest.load(self.directory).files)
        dropped = before - sum(file.event_count for file in self.base.files if not file.is_new)
        # Most dropped rows return, because their files are read again.
        delivered = {file.name for file in self.deliveries}
        added = sum(
            int((comparison.flags[comparison.rows.get_slice(rank)] & INHERITED == 0).sum())
            for comparison in comparisons
            for rank, file in enumerate(comparison.rows.files)
            if dropped and file.name in delivered
        )
        lost = (
            before + added - restated - deleted - sum(file.event_count for file in manifest.files)
        )
        counts = {
            "omitted from a delivery that restates their period": restated,
            "replaced by a corrected rating or weight": corrected,
            "deleted or updated in their Delta or Iceberg table": deleted,
            self.drop_cause: int(min(lost, dropped)) if self.old.source else 0,
        }
        return {cause: count for cause, count in counts.items() if count > 0}


def _get_state(manifest: LakeManifest, kind: str) -> tuple:
    """Returns a value that changes whenever a table's files or the read settings do."""
    files = [file for file in manifest.files if file.kind == kind]
    return manifest.reading, [(file.name, file.is_present, file.parts) for file in files]
