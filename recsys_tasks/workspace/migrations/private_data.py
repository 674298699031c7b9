"""Removes what formats 1 and 2 stored without an allow-list: raw lines, segments and URLs."""

import html
import json
from collections.abc import Collection
from functools import partial

import polars as pl

from recsys_tasks import tables
from recsys_tasks.common import files
from recsys_tasks.common.urls import mask_url, strip_query
from recsys_tasks.ingest.parsing.rejected_text import list_shown_columns
from recsys_tasks.ingest.parsing.rows import TITLE_ROW
from recsys_tasks.ingest.readers.table import TOO_MANY
from recsys_tasks.lake.manifest import LakeFile, LakeManifest
from recsys_tasks.lists.user_segments import without_private_segments
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.table_files import rewrite
from recsys_tasks.workspace.workspace import Workspace


def has_only_role_columns(file: LakeFile) -> bool:
    return list_shown_columns(file) == file.columns


def remove_raw_lines(rows: pl.DataFrame, is_kept: pl.Expr) -> pl.DataFrame:
    """Returns rejected rows, with a null `text` unless `is_kept` and it has just their columns."""
    has_columns = ~pl.col("cause").is_in([TITLE_ROW, TOO_MANY])
    return rows.with_columns(pl.when(is_kept & has_columns).then("text"))


def remove_unlisted_data(workspace: Workspace) -> None:
    """Rewrites every run, and has the next release replace all earlier ones."""
    lake_files = LakeManifest.load(workspace.lake).files
    plain_files = [file.name for file in lake_files if has_only_role_columns(file)]
    for run in workspace.list_runs():
        _mask_source(run)
        _remove_from_tables(run, plain_files)
    workspace.update(has_private_releases=True)
    if workspace.state.has_erased:  # Those erasures reached only some attributes.
        workspace.update(erasing=True, purged=False)


def _mask_source(run: Run) -> None:
    """Masks the source's URL wherever the run's manifest and report quote it."""
    source = run.manifest.config.source or ""
    if (masked_source := mask_url(source)) == source:
        return
    query = source.removeprefix(strip_query(source))
    masked_query = masked_source.removeprefix(strip_query(source))
    for path in [*run.directory.glob("manifest.json*"), *run.directory.glob("report.html")]:
        escape = html.escape if path.suffix == ".html" else _escape_json
        text = path.read_text("utf-8", errors="replace")
        files.write_text(path, text.replace(escape(query), masked_query))


def _escape_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _remove_from_tables(run: Run, plain_files: Collection[str]) -> None:
    is_plain = pl.col("file").is_in(plain_files)
    rewrite(run.list_parts(tables.REJECTED_ROWS), partial(remove_raw_lines, is_kept=is_plain))
    if run.manifest.input.users and run.list_parts(tables.USERS):
        remove_segments = partial(
            without_private_segments,
            users=run.scan(tables.USERS).collect(),
            personal_features=run.manifest.config.personal_features,
        )
        parts = run.list_parts(tables.POPULAR_ITEMS) + run.list_filtered_parts(tables.POPULAR_ITEMS)
        rewrite(parts, remove_segments)
