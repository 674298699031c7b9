"""After an error in one file, commits the other deliveries before the source overwrites them."""

from collections.abc import Collection

from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.file_versions import get_series
from recsys_tasks.ingest.schema_inference.roles import INCIDENTAL_ROLES
from recsys_tasks.lake.extract import SourceReader, compute_settings_digest
from recsys_tasks.lake.manifest import LakeFile, LakeManifest
from recsys_tasks.lake.quarantine import Refusal
from recsys_tasks.lake.summary.validation import validate_rows
from recsys_tasks.stages.gates.deliveries import check_deliveries, list_rule_configs
from recsys_tasks.workspace.workspace import Workspace

MAX_SEPARATE_FILES = 32  # of one series, that are tried one at a time
CHANGED_COLUMNS = "columns"  # in place of a gate's name, for a file whose roles have changed


def commit_readable_files(workspace: Workspace, reader: SourceReader, config: Config) -> None:
    """Checks and commits each series of changed files that can be read without the others."""
    manifest = LakeManifest.load(workspace.lake)
    if manifest.reading != compute_settings_digest(config):
        return  # The new settings may be the cause, and would apply to every file.
    stamps = {file.name: file.stamp for file in manifest.files}
    changed = {
        entry.name
        for entry in reader.entries
        if not entry.is_unused and (entry.stamp is None or entry.stamp != stamps.get(entry.name))
    }
    groups: dict[str, set[str]] = {}
    for name in sorted(changed):
        groups.setdefault(
            get_series(LakeFile(name=name, stamp=None, digest="", columns=[])), set()
        ).add(name)
    queue = list(groups.values())
    for names in queue:
        try:
            _commit_files(workspace, reader, config, deferred=changed - names)
            changed -= names
        except InputError:
            if 1 < len(names) <= MAX_SEPARATE_FILES:
                queue += [{name} for name in sorted(names)]


def _commit_files(
    workspace: Workspace, reader: SourceReader, config: Config, deferred: Collection[str]
) -> None:
    """Checks and commits the changed files but `deferred`.

    A part of the source is too little to decide new roles. So a file that has some is quarantined
    if it continues a series of events, and otherwise raises InputError.
    """

    def get_signature(file: LakeFile) -> tuple:
        return file.kind, {r: c for r, c in file.roles.items() if r not in INCIDENTAL_ROLES}

    update = reader.read(deferred=deferred)
    signatures = [get_signature(f) for f in update.old.files if f.state != "quarantined"]
    series = {get_series(file) for file in update.old.files if file.kind == "interactions"}
    changed = [f for f in update.base.files if f.is_new and get_signature(f) not in signatures]
    if any(file.kind != "interactions" or get_series(file) not in series for file in changed):
        raise InputError("A file has new columns.")
    if 0 < len(changed) < len(update.deliveries):
        raise InputError("Only some of the files have new columns.")
    if changed:
        refusals = [
            Refusal(CHANGED_COLUMNS, f"{f.name} has other columns.", f.name) for f in changed
        ]
        candidate = update.build_candidate(refusals)
    else:
        configs = list_rule_configs(workspace, config)
        candidate, _ = check_deliveries(update, update.build_candidate(), configs)
    validate_rows(candidate.lake, candidate.summary, config.max_rejected)
    candidate.commit()
    candidate.log_changes()
