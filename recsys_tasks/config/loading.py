"""Reads the config file, and explains any mistake in it."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from recsys_tasks.common.settings_base import Settings
from recsys_tasks.config.file_lookup import DEFAULT_FILE
from recsys_tasks.config.ineffective_settings import no_effect_messages
from recsys_tasks.config.schema import Config
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.settings import resolve_source
from recsys_tasks.lists.settings import ListSettings


def load_config(file: Path | None = None, **overrides: Any) -> Config:
    """Reads and validates the config file, by default `./recsys.toml` if it exists.

    `overrides` take precedence over the file, unless they are None. Paths in the file are relative
    to the file.
    """
    path = file or DEFAULT_FILE
    values: dict[str, Any] = {}
    if file or path.exists():
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"The config {path} cannot be read: {error.strerror}.") from None
        except ValueError as error:
            raise InputError(f"The config {path} is not TOML in UTF-8: {error}.") from None
    overrides = {key: value for key, value in overrides.items() if value is not None}
    try:
        config = Config.model_validate(values | overrides)
    except ValidationError as error:
        problems = dict.fromkeys(
            _error_message(problem, overrides, path) for problem in error.errors()
        )
        raise InputError("\n".join(problems)) from None
    if ineffective := list(no_effect_messages(config)):
        raise InputError("\n".join(f"{path}: {message}" for message in ineffective))
    directory = path.resolve().parent
    source = config.source and resolve_source(
        config.source, Path.cwd() if "source" in overrides else directory
    )
    config = _resolve_paths(config, directory).model_copy(update={"source": source})
    config._file = path.absolute() if path.exists() else None
    return config


def _resolve_paths(value: Any, directory: Path) -> Any:
    """Returns `value` with every Path in it, at any depth, resolved against `directory`."""
    if isinstance(value, Path):
        return directory / value.expanduser()
    if isinstance(value, Settings):
        return value.model_copy(
            update={key: _resolve_paths(child, directory) for key, child in value}
        )
    if isinstance(value, dict):
        return {key: _resolve_paths(child, directory) for key, child in value.items()}
    return (
        tuple(_resolve_paths(child, directory) for child in value)
        if isinstance(value, tuple)
        else value
    )


def _error_message(error: Any, overrides: dict[str, Any], path: Path) -> str:
    """Returns a one-line message for a pydantic error.

    It leaves out the value, which may be a secret in the wrong place.
    """
    keys = [str(part) for part in error["loc"] if str(part).isidentifier()]
    where = f"--{keys[0].replace('_', '-')}" if keys and keys[0] in overrides else None
    where = where or f"{path}: {'.'.join(keys or map(str, error['loc']))}"
    if error["type"] != "extra_forbidden":
        return f"{where}: {error['msg'].removeprefix('Value error, ')}."
    section: Any = Config()
    for part in keys[:-1]:
        is_list = isinstance(section, dict) and keys[0] == "lists"
        section = ListSettings() if is_list else getattr(section, part, None)
    known = list(getattr(type(section), "model_fields", []))
    close = difflib.get_close_matches(str(error["loc"][-1]), known, 1)
    hint = f" Did you mean {close[0]}?" if close else f" Known: {', '.join(known)}." * bool(known)
    return f"{where}: unknown key {error['loc'][-1]!r}.{hint}"
