"""Reads side files of ids: pairs to predict, test or exclude, and lists of ids."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing import values
from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.readers.text_file import TextFile
from recsys_tasks.ingest.schema_inference.reading_builder import ReadingBuilder
from recsys_tasks.ingest.schema_inference.roles import DETAIL_ROLES
from recsys_tasks.ingest.schema_inference.table_profile import TableProfile
from recsys_tasks.ingest.settings import SETTABLE_ROLES, TABLE_TYPES, SourceSettings, TableSettings
from recsys_tasks.ingest.side_files import (
    clear_table_settings,
    iter_valid_batches,
    list_candidate_settings,
    open_table,
    read_with_fallback,
)
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.header_scores import find_headers
from recsys_tasks.ingest.vocabulary.spelling import to_name_key


def read_pairs(path: Path, settings: SourceSettings, with_details: bool = False) -> pl.DataFrame:
    """Return user_id and item_id in file order, with rating, weight, event and at if present.

    `with_details` adds the order, the session and the amount.
    """
    configured = settings.input.interactions
    headerless = [clear_table_settings(settings, configured.names)] if configured.names else []
    return read_with_fallback(
        path,
        [*list_candidate_settings(settings), *headerless],
        partial(_parse_pairs, path, configured, with_details),
    )


def read_ids(path: Path, kind: str, settings: SourceSettings) -> list[str]:
    """Read the ids of `kind` ("user" or "item") from a table, or from a list with one a line."""
    names = {getattr(settings.input.table(table_kind), kind) for table_kind in TABLE_TYPES} - {
        None,
        "",
    }
    try:
        return read_with_fallback(
            path, list_candidate_settings(settings), partial(_parse_id_column, path, kind, names)
        )
    except InputError:
        with open_table(path, list_candidate_settings(settings)[-1]) as (file, _):
            if len(file.columns) > 1 or path.suffix.lower() not in ("", ".txt", ".csv"):
                raise
    lines = path.read_text(TextFile(path.name, path, settings.input.encoding).encoding).splitlines()
    return normalize_ids(pl.Series(lines, dtype=pl.String).str.strip_chars('"\ufeff'), settings)


def normalize_ids(ids: Iterable[object], settings: SourceSettings) -> list[str]:
    """Normalises ids from the config or command line as the source's are: `8.0` becomes `8`."""
    texts = ids if isinstance(ids, pl.Series) else pl.Series(map(str, ids), dtype=pl.String)
    return values.parse_ids(texts, settings.input).cast(pl.String).drop_nulls().to_list()


def _parse_pairs(
    path: Path,
    configured: TableSettings,
    with_details: bool,
    file: SourceFile,
    table: Table,
    settings: SourceSettings,
) -> pl.DataFrame:
    """Return the table's rows as typed interactions, or raises InputError at the first bad row."""
    present = {"", *map(to_name_key, file.columns)}
    configured_roles = {role: getattr(configured, role) for role in SETTABLE_ROLES}
    # A file of exclusions keeps its times, even if the source has `time = ""`.
    roles = {
        role: column
        for role, column in configured_roles.items()
        if column is not None
        and to_name_key(column) in present
        and (column or role not in ("time", "user"))
    }
    file.kind = "interactions"
    ignored = [] if with_details else ["order", *DETAIL_ROLES]
    table_settings = TableSettings.model_validate(roles | dict.fromkeys(ignored, ""))
    profile = TableProfile.from_table(file.name, table)
    reading = ReadingBuilder(profile, file.kind, table_settings).build()
    if reading.missing_roles or any(item.key in reading.roles for item in reading.questions):
        raise InputError(f"{path} needs a header with one user_id and one item_id.")
    file.roles = {role: path.column for role, path in reading.roles.items()}

    frames = [pl.DataFrame(schema={"user_id": pl.Int64, "item_id": pl.Int64})]
    frames += [batch.rows.drop("line") for batch in iter_valid_batches(path, file, table, settings)]
    return pl.concat(frames, how="diagonal_relaxed")


def _parse_id_column(
    path: Path, kind: str, names: set[str], file: SourceFile, table: Table, settings: SourceSettings
) -> list[str]:
    """Return the ids in the configured column, or else in the one whose header fits `kind`."""
    columns = (
        [column for column in file.columns if to_name_key(column) in map(to_name_key, names)]
        or find_headers(kind, file.columns)
        or [column for column in file.columns if column.lower() == "id"]
    )
    if len(columns) != 1:
        raise InputError(f"{path} needs a column {kind}_id, or just one id a line.")
    return [
        value for batch in table.batches() for value in normalize_ids(batch[columns[0]], settings)
    ]
