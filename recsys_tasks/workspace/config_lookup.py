"""Decides which config file a command uses.

A workspace records its config files, so its rules apply whichever directory a command is run from.
Throughout, `explicit_path` is the file given with `--config`, if any.
"""

from pathlib import Path
from typing import Any

from recsys_tasks.common import files
from recsys_tasks.config.file_lookup import list_recorded_files, select_config_file
from recsys_tasks.config.loading import load_config
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.settings import resolve_source
from recsys_tasks.lake.extract import NO_SOURCE
from recsys_tasks.lake.reader import Lake
from recsys_tasks.workspace.recovery import require_readable
from recsys_tasks.workspace.workspace import ConfigFile, Workspace


def load_run_config(
    workspace: Workspace, explicit_path: Path | None, force: bool = False, **overrides: Any
) -> Config:
    """Returns the config for a run. Its source is the given one, the file's or the workspace's."""
    require_readable(workspace, force)
    return with_source(
        workspace, load_config(find_config_file(workspace, explicit_path), **overrides)
    )


def load_experiment_config(
    workspace: Workspace, explicit_path: Path | None, **overrides: Any
) -> Config:
    """Returns the config for a command that publishes nothing.

    The workspace's config is not applied if another source is given.
    """
    require_readable(workspace)
    source = overrides.get("source")
    is_workspace_source = not source or resolve_source(source, Path.cwd()) == workspace.state.source
    return load_config(
        find_config_file(workspace, explicit_path) if is_workspace_source else explicit_path,
        **overrides,
    )


def load_serving_configs(workspace: Workspace, explicit_path: Path | None) -> list[Config]:
    """Returns the configs whose rules and exports a rollback or an erasure must follow.

    Those are the one that a plain run here would use, and the one that the last run did use.
    """
    if explicit_path:
        return [load_config(explicit_path)]
    recorded_paths = list_recorded_files(workspace.directory, workspace.state.model_dump())
    try:
        file = find_config_file(workspace, None)
    except InputError:
        if recorded_paths:
            raise
        return [load_last_run_config(workspace)]
    last = [path for path in recorded_paths[-1:] if path.exists()]
    unique_files = {path.resolve(): path for path in (file, *last) if path}
    return [load_config(path) for path in unique_files.values()] or [
        load_last_run_config(workspace)
    ]


def load_last_run_config(workspace: Workspace) -> Config:
    """Returns the config saved in the last passed or refused run, or else the defaults.

    If the workspace has recorded no config file, those of `unknown_config_run` take precedence.
    """
    state = workspace.state
    run = workspace.get_last_decided_run()
    if state.unknown_config_run and not state.config_files:
        run = workspace.get_run(state.unknown_config_run)
    return Config.model_validate(run.manifest.config.model_dump()) if run else Config()


def with_source(workspace: Workspace, config: Config) -> Config:
    """Returns the config, with the workspace's source if it has none. Raises if neither has one."""
    if source := config.source or workspace.state.source or Lake(workspace.lake).source:
        return config.model_copy(update={"source": source})
    raise InputError(NO_SOURCE)


def find_config_file(workspace: Workspace, explicit_path: Path | None) -> Path | None:
    """Returns the config file to use, or None for the defaults."""
    if explicit_path:
        return explicit_path
    state = workspace.state.model_dump() if workspace.exists else {}
    return select_config_file(workspace.directory, state)


def record_config_file(workspace: Workspace, config: Config, has_passed: bool) -> None:
    """Records the config's file as the workspace's latest.

    Until its run has passed, a file is recorded only if the workspace has no other.
    """
    state = workspace.state
    if config.file and not state.is_demo and (has_passed or not state.config_files):
        file = config.file.parent.resolve() / config.file.name
        new = ConfigFile(absolute=str(file), relative=files.relative(file, workspace.directory))
        other_files = [old for old in state.config_files if old.relative != new.relative]
        workspace.update(config_files=[*other_files[-9:], new])
