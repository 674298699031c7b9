"""Reads the entries that are new or changed. Unchanged files keep their parts, even if renamed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.file_versions import get_series
from recsys_tasks.ingest.parsing.times import AmbiguousDatesError
from recsys_tasks.ingest.readers.formats import explain_read_errors, read_table
from recsys_tasks.ingest.readers.inspection import inspect_file
from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.schema_inference.inference import infer_mapping
from recsys_tasks.ingest.schema_inference.mapping import FileMapping, SourceHistory
from recsys_tasks.ingest.schema_inference.table_profile import Profiler, get_layout
from recsys_tasks.ingest.schema_inference.transforms import RowTransformer, list_joined_files
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.ingest.source_entry import Entry
from recsys_tasks.ingest.source_file import Join, SourceFile
from recsys_tasks.ingest.vocabulary.file_names import get_configured_kind, get_named_kind
from recsys_tasks.ingest.vocabulary.header_scores import is_header_like
from recsys_tasks.lake.erasure import ErasedUsers
from recsys_tasks.lake.manifest import LakeFile
from recsys_tasks.lake.update.write_file import write_file

# Small files leave a core idle between polars calls. More threads would only add memory.
THREADS = 3
# The fields that inspecting a file sets. Reading it sets the rest, which equal content shares.
INSPECTED_FIELDS = {"name", "stamp", "digest", "columns", "modified"}
READ_FIELDS = LakeFile.model_fields.keys() - INSPECTED_FIELDS - {"state", "joins"}


def read_changed_files(
    entries: list[Entry],
    past: SourceHistory[LakeFile],
    lake: Path,
    settings: SourceSettings,
    erased: ErasedUsers,
    progress: Callable[[str], None],
) -> list[LakeFile]:
    """Returns a LakeFile for each entry, after writing the parts of the new and changed ones.

    A file whose dates could be day-first or month-first is read again in the order that the other
    files of its table show.
    """
    by_name = {f.name: f for f in past.current_files}
    entries_by_name = {entry.name: entry for entry in entries}
    versions = {file.digest: file for file in past.files}
    latest = {file.path: file for file in sorted(past.files, key=lambda file: file.modified)}
    newest = max((file.modified for file in past.files), default=0)
    tables: dict[str, Table] = {}

    def inspect_entry(entry: Entry, is_used: bool = False) -> LakeFile:
        if entry.metadata and not is_used:  # A database table is fetched only if it is used.
            columns = entry.metadata.columns
            return LakeFile(name=entry.name, stamp=None, digest=repr(entry.name), columns=columns)
        last = by_name.get(entry.name)
        if last and entry.stamp and last.stamp == entry.stamp:
            return LakeFile(**last.model_dump(include=INSPECTED_FIELDS))
        try:
            inspected, tables[entry.name] = inspect_file(entry, settings.input)
        except InputError:
            if not entry.is_queried:  # A query may be able to read what the readers cannot.
                raise
            return LakeFile(name=entry.name, stamp=None, digest="", columns=[])
        file = LakeFile(**dict(inspected))
        if previous := versions.get(file.digest) or latest.get(file.name):
            # Copying a file does not make it newer, and overwriting one always does.
            is_copy = previous.digest == file.digest and (
                previous.event_parts or previous.name == file.name
            )
            file.modified = (
                previous.modified if is_copy else max(file.modified, previous.modified + 0.001)
            )
        return file

    def open_table(file: SourceFile) -> Table:
        if file.name not in tables:
            entry = entries_by_name[file.name]
            with explain_read_errors(file.name):
                tables[file.name] = read_table(entry, entry.fetch(), settings.input)
        return tables[file.name]

    def open_sample(file: SourceFile) -> Table:
        entry = entries_by_name[file.name]
        if entry.metadata is None:
            return open_table(file)
        return read_table(entry, entry.metadata.fetch_sample(), settings.input)

    def list_changed_names(files: list[LakeFile]) -> set[str]:
        digests = {file.digest for file in past.current_files}
        return {file.name for file in files if file.digest not in digests}

    def read(file: LakeFile, day_first: bool | None = None) -> AmbiguousDatesError | None:
        table = transformer.transform(file)
        if file.kind in ("interactions", "tags") and file.digest not in versions:
            file.modified = max(file.modified, newest + 0.001)  # whatever the source's clock says
        file.withheld_days = versions.get(file.digest, file).withheld_days
        try:
            write_file(file, table, lake, settings, erased, past.types_with_items, day_first)
        except AmbiguousDatesError as error:
            return error
        return None

    pool = ThreadPoolExecutor(THREADS)
    try:
        files = list(pool.map(inspect_entry, entries))
        metadata = {entry.name: entry.metadata for entry in entries if entry.metadata}
        profiler = Profiler(settings.input, open_sample, list_changed_names(files), metadata)
        mapping = infer_mapping(_drop_query_input(files, entries, settings), profiler, past)
        for file in files:
            mapping.apply_to(file)
        joined_names = _list_joined_names(files)
        # The events come first, so that the tables which they reference are at least as new.
        for index, file in sorted(enumerate(files), key=lambda pair: not pair[1].joins):
            if file.name in metadata and (file.roles or file.name in joined_names):
                files[index] = inspect_entry(entries_by_name[file.name], is_used=True)
                mapping.apply_to(files[index])
        transformer = RowTransformer(files, open_table, settings.input)
        changed_lookups = joined_names & list_changed_names(files)
        changed_digests = {file.digest for file in files if file.name in changed_lookups}
        overridden_digests = {
            digest
            for join in (_list_joins(files) if changed_digests and past.current_files else ())
            for digest in transformer.list_overridden_digests(join, changed_digests)
        }
        to_read = _select_files_to_read(
            files,
            entries_by_name,
            past,
            joined_names,
            changed_lookups,
            overridden_digests,
            settings,
        )
        if to_read:
            progress(
                f"Reading {to_read[0].name}"
                + (f" and {len(to_read) - 1} more" if to_read[1:] else "")
            )
        date_errors = list(pool.map(read, to_read))
    finally:
        pool.shutdown(cancel_futures=True)
    for file, date_error in zip(to_read, date_errors, strict=True):
        if date_error:
            date_orders = {
                f.day_first for f in (*files, *past.deleted_files) if f.kind == file.kind
            } - {None}
            if len(date_orders) != 1:
                raise date_error
            read(file, date_orders.pop())
    with_rows = {file.digest for file in files if file.parts or file.repeated}
    for file in files:
        # Days without events give identical header-only files, which are not worth reporting.
        if file.state == "duplicate" and file.digest not in with_rows:
            file.state = "unchanged"
    return files


def _drop_query_input(
    files: list[LakeFile], entries: list[Entry], settings: SourceSettings
) -> list[LakeFile]:
    """Return `files` without the only input of the events' query, which holds no attributes."""
    queried_names = {entry.name for entry in entries if entry.is_queried}
    layouts = {get_layout(file) for file in files if file.name in queried_names}
    if len(layouts) != 1 or not settings.input.interactions.query:
        return files
    return [
        file
        for file in files
        if file.name not in queried_names or get_configured_kind(file.name, settings.input)
    ]


def _list_joined_names(files: list[LakeFile]) -> set[str]:
    """Return the names of the files whose rows are joined to those of others."""
    return {file.name for join in _list_joins(files) for file in list_joined_files(join, files)}


def _list_joins(files: list[LakeFile]) -> list[Join]:
    return list({repr(join): join for file in files for join in file.joins}.values())


def _select_files_to_read(
    files: list[LakeFile],
    entries: dict[str, Entry],
    past: SourceHistory[LakeFile],
    joined_names: set[str],
    changed_lookups: set[str],
    overridden_digests: set[str],
    settings: SourceSettings,
) -> list[LakeFile]:
    """Sets each file's state, and returns the files that must be read."""
    by_content = {
        f.digest: f
        for f in past.current_files
        if f.kind and f.state in ("read", "unchanged", "vanished")
    }
    # A file is read again when a file that was joined to it has changed.
    outdated_digests = by_content.keys() - {file.digest for file in files} | overridden_digests
    outdated_digests |= {file.digest for file in past.current_files if file.name in changed_lookups}
    refused = {
        (f.digest, get_series(f)): f.state
        for f in past.files
        if f.state in ("quarantined", "discarded")
    }
    seen = set()
    to_read = []
    for file in files:
        same = by_content.get(file.digest)
        content = (file.kind, file.event_type, file.digest)
        if file.name in joined_names and not file.roles:
            file.state = "joined"
        elif (file.digest, get_series(file)) in refused:
            file.state = refused[file.digest, get_series(file)]
        elif not file.roles:
            file.state = "queried" if entries[file.name].is_queried else "skipped"
            if not file.columns and file.state == "skipped":
                file.kind = get_named_kind(file.name, settings.input)
            is_table = entries[file.name].metadata is not None
            if not is_table and not any(map(is_header_like, file.columns)):
                # Its first row may be someone's data rather than a header.
                file.columns = []
                file.stamp = None
        # Attributes may change back to an older file's values, so such a copy is not a duplicate.
        elif content in seen and file.kind not in ("items", "users"):
            file.state = "duplicate"
        elif same and _is_reusable(same, file, outdated_digests, bool(changed_lookups)):
            file.state = "unchanged"
            for name in READ_FIELDS:
                setattr(file, name, getattr(same, name))
        else:
            file.state = "read"
            to_read.append(file)
        seen.add(content)
    return to_read


def _is_reusable(
    same: LakeFile, file: LakeFile, outdated_digests: set[str], has_changed_lookups: bool
) -> bool:
    """Returns whether `file` can reuse the parts of `same`, an earlier file of equal content."""
    if replace(FileMapping.from_file(same), joins=file.joins) != FileMapping.from_file(file):
        return False
    # Order lines may have been rejected only because their orders had not arrived yet.
    is_waiting = has_changed_lookups and file.joins and same.count_rows("rejected")
    if is_waiting or outdated_digests.intersection(same.orders):
        return False
    # The rows of an obsolete snapshot were deleted, so a copy under a new name must be read.
    return same.name == file.name or not (file.kind in ("items", "users") and same.repeated)
