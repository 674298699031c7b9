"""Reads what has changed in the source, as an uncommitted update of the lake."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import xxhash

from recsys_tasks.common.urls import strip_mask
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers.encodings import attach_source_encoding
from recsys_tasks.ingest.schema_inference.mapping import SourceHistory
from recsys_tasks.ingest.settings import SourceSettings, is_url, resolve_source
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles, matches_any_pattern
from recsys_tasks.ingest.sources.dispatch import list_source
from recsys_tasks.ingest.vocabulary.own_outputs import is_output
from recsys_tasks.lake.checkpoint import delete_unused_parts
from recsys_tasks.lake.corruption import remove_corrupt_parts, require_recovered
from recsys_tasks.lake.erasure import ErasedUsers
from recsys_tasks.lake.lake_update import LakeUpdate
from recsys_tasks.lake.manifest import LakeFile, LakeManifest
from recsys_tasks.lake.summary.extract_summary import ExtractSummary
from recsys_tasks.lake.summary.validation import validate_rows
from recsys_tasks.lake.update.changed_files import read_changed_files
from recsys_tasks.lake.update.encoding_changes import (
    get_stored_encoding,
    require_consistent_decoding,
)
from recsys_tasks.lake.update.retention import keep_inherited_events, retain_files
from recsys_tasks.lake.update.schema import change_timezone
from recsys_tasks.lake.update.table_appends import read_incrementally

NO_SOURCE = 'No source is given. Name one, or put source = "..." in the config.'


def extract(
    settings: SourceSettings,
    lake: Path,
    *,
    full_refresh: bool = False,
    new_source: bool = False,
    erased: ErasedUsers | None = None,
    entries: list[Entry] | None = None,
) -> ExtractSummary:
    """Reads the source into a lake without applying the gates, and returns a summary.

    It is for temporary lakes and rebuilds. Any failure leaves the lake as it was.
    """
    with open_source(settings, lake, new_source, erased, entries) as source:
        candidate = source.read(full_refresh=full_refresh).build_candidate()
        validate_rows(candidate.lake, candidate.summary, settings.max_rejected)
        candidate.commit()
        return candidate.summary


@contextmanager
def open_source(
    settings: SourceSettings,
    lake: Path,
    new_source: bool = False,
    erased: ErasedUsers | None = None,
    entries: list[Entry] | None = None,
) -> Iterator[SourceReader]:
    """Lists the source and yields its reader. On exit, deletes all parts that were not committed.

    `erased` defaults to the list of the workspace that holds the lake, and `entries` to a new
    listing of the source. With `new_source`, the lake's content is disregarded.
    """
    if not settings.source:
        raise InputError(NO_SOURCE)
    source = resolve_source(settings.source, Path.cwd())
    manifest = LakeManifest.load(lake)
    if not manifest.source:  # Written first, so that parts without a manifest mean it was lost.
        manifest.commit(lake)
    if manifest.source and manifest.source != source and not new_source:
        message = (
            f"This workspace belongs to {manifest.source}, not {source}. Use another --workspace, "
            "or pass --new-source to start again here; earlier runs are kept."
        )
        if differs_only_in_hidden_part(manifest.source, source):
            message += (
                " If the data is the same, as with a new token, `recsys run --force` goes on."
            )
        raise InputError(message)
    try:
        temporary_files = TemporaryFiles(lake / "scratch", settings.input.max_unpacked_gb)
        if temporary_files.directory.exists():
            delete_unused_parts(lake)  # The files of a killed run may be filling the disk.
        temporary_files.directory.mkdir(parents=True, exist_ok=True)
        entries = list_source(source, settings, temporary_files) if entries is None else entries
        erased = erased or ErasedUsers.load(lake.parent)
        yield SourceReader(settings, source, lake, erased, entries, new_source)
    finally:
        delete_unused_parts(lake)


def differs_only_in_hidden_part(source: str, other_source: str) -> bool:
    return (
        is_url(source) and source != other_source and strip_mask(source) == strip_mask(other_source)
    )


@dataclass
class SourceReader:
    """One listing of the source, from which updates of the lake are read."""

    settings: SourceSettings
    source: str
    lake: Path
    erased: ErasedUsers
    entries: list[Entry]
    is_new_source: bool

    def read(
        self,
        *,
        full_refresh: bool = False,
        drop_corrupt: bool = False,
        recheck_quarantined: bool = False,
        deferred: Collection[str] = (),
        progress: Callable[[str], None] = lambda message: None,
    ) -> LakeUpdate:
        """Writes the parts of the new and changed files, and returns the update that has them.

        Args:
            full_refresh: Read every file, and keep no row that the source no longer has.
            drop_corrupt: Continue even if a corrupt part's rows cannot be read again.
            recheck_quarantined: Read the quarantined files that the source still has as new ones.
            deferred: The names of entries to treat as not yet changed.
            progress: Called with a description of the current step.
        """
        settings = self.settings
        old = LakeManifest() if self.is_new_source else LakeManifest.load(self.lake)
        corrupt = remove_corrupt_parts(old, self.lake)
        reading = compute_settings_digest(settings)
        are_settings_changed = reading != old.reading
        base = old.model_copy(deep=True, update={"source": self.source, "reading": reading})
        if are_settings_changed:
            base.has_unique_event_ids = True
        previous = base.files
        if recheck_quarantined or ((are_settings_changed or corrupt) and not full_refresh):
            previous = [file for file in previous if file.state != "quarantined"]
        stored = []
        for file in [] if full_refresh else previous:
            if not (
                matches_any_pattern(file.name, settings.input.ignore) or is_output(file.columns)
            ):
                stored.append(file)
            elif file.inherited_from and not matches_any_pattern(
                file.inherited_from, settings.input.ignore
            ):
                stored.append(keep_inherited_events(self.lake, file))

        entries = [entry for entry in self.entries if not entry.is_unused]
        entries = [entry for entry in entries if entry.name not in deferred]
        entries = attach_source_encoding(entries, get_stored_encoding(stored))
        names = {entry.name for entry in entries}
        absent = [file for file in stored if file.parts and file.name not in names]
        if not entries and not absent:
            raise InputError(
                f"{self.source} holds no data: no file or table of a known kind. "
                "Names that start with `.` or `_`, and links to subfolders, are not read."
            )
        known = [] if are_settings_changed or full_refresh or corrupt else previous
        past = SourceHistory(previous, known, absent, old.roles, old.event_types)

        def read_entries(entries: list[Entry]) -> list[LakeFile]:
            return read_changed_files(entries, past, self.lake, settings, self.erased, progress)

        files = read_incrementally(self.lake, entries, known, read_entries)
        if not drop_corrupt:
            needed = {file.digest for file in stored}
            needed |= {f.digest for delivery in old.quarantine for f in delivery.files}
            require_recovered(
                [pair for pair in corrupt if pair[0].digest in needed], files, self.lake
            )
        for file in stored:
            if file.name in deferred and file.is_present:
                file.state = "unchanged" if file.state == "read" else file.state
                files.append(file)
        base.files = files + retain_files(self.lake, stored, files, are_settings_changed)
        if not settings.input.encoding:
            require_consistent_decoding(self.lake, base.files)
        for file in base.list_files():
            change_timezone(self.lake, file, settings.timezone, files)
        unused = [entry.name for entry in self.entries if entry.is_unused]
        cause = "by --full-refresh" if full_refresh else "by `ignore` or other [input] settings"
        return LakeUpdate(
            self.lake, settings, old, base, unused, "as corrupt" if corrupt else cause
        )


def compute_settings_digest(settings: SourceSettings) -> str:
    """Returns a digest of the settings that affect how files are read."""
    irrelevant = {"late_days", "max_unpacked_gb", "snapshots"}
    text = settings.input.model_dump_json(exclude=irrelevant, exclude_defaults=True)
    return xxhash.xxh3_64_hexdigest((settings.timezone + text).encode())
