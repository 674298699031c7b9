"""Merges the files that describe items, or users, into one typed row for each id."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.file_versions import get_series, parse_days_in_names, sort_oldest_first
from recsys_tasks.ingest.parsing.attribute_columns import attribute_name, get_configured_types
from recsys_tasks.ingest.parsing.attribute_types import (
    DeclaredType,
    as_type,
    cast_attribute,
    find_decimal_mark,
    infer_attribute_type,
)
from recsys_tasks.ingest.parsing.times import infer_day_first, parse_times
from recsys_tasks.ingest.settings import SourceSettings, TableType
from recsys_tasks.ingest.vocabulary.spelling import to_snake_case
from recsys_tasks.lake.manifest import LakeFile, LakeManifest
from recsys_tasks.lake.parts import LISTED, read_part
from recsys_tasks.lake.update.feeds import drop_overwritten_snapshots, find_withdrawn_ids

REPEATED = "another row has the same id"
# The columns that `_read_rows` adds: the file's name, its rank from the oldest, its series,
# whether it is not `is_descriptive`, and when the row last changed.
ROW_METADATA = "#file", "#rank", "#series", "#named", "#changed"


@dataclass
class MergedTable:
    """The result of `merge_attributes`."""

    rows: pl.DataFrame
    repeated: list[pl.DataFrame]
    """The rows rejected because another row of the same file has the same id."""
    obsolete: list[LakeFile]
    """The files that later snapshots have made obsolete."""


def merge_attributes(
    lake: Path, manifest: LakeManifest, kind: TableType, settings: SourceSettings
) -> MergedTable:
    """Merges the files of `kind` into one row per id, where the newest wins. Items get LISTED."""
    key = "item_id" if kind == "items" else "user_id"
    drop_overwritten_snapshots(manifest, kind, settings.input.table(kind).mode)
    ordered = sort_oldest_first(
        [f for f in manifest.files if f.count_rows(kind)], lambda file: file.modified
    )
    read = [(file, _read_rows(lake, file, rank, key)) for rank, file in enumerate(ordered)]
    withdrawn, obsolete = find_withdrawn_ids(read, key, manifest, settings.input.table(kind).mode)
    dated = parse_days_in_names(ordered)
    layouts: dict[tuple[bool, tuple[str, ...]], list[tuple[LakeFile, pl.DataFrame]]] = {}
    for file, rows in read:
        names = tuple(sorted(c for c in rows.columns if c != key and c[0] != "#"))
        is_side_file = file.is_descriptive and "title" not in names
        layouts.setdefault((is_side_file, names), []).append((file, rows))

    tables = []
    repeated = []
    listed = []
    unlisted = []
    has_catalogue = not all(is_side_file for is_side_file, _ in layouts)
    for is_side_file, names in sorted(layouts, key=lambda pair: (pair[0], -len(pair[1]), pair)):
        group = layouts[is_side_file, names]
        current = []
        is_catalogue = not (is_side_file and has_catalogue)
        for file, rows in group:
            is_withdrawn = pl.col(key).is_in(withdrawn.get(file.name, rows[key].clear()).implode())
            current.append(rows.filter(~is_withdrawn))
            unlisted += [rows.filter(is_withdrawn)] * is_catalogue
        rows = pl.concat(current, how="diagonal")
        if not rows[key].is_unique().all():
            # A file such as genres.csv has a row for each of an item's values.
            has_lists = is_side_file and "changed" not in group[0][0].roles
            if has_lists and any(
                _has_several_values(table_rows, key, names) for table_rows in current
            ):
                rows = _join_values(rows, key, names, any(f.name in dated for f, _ in group))
            else:
                rows = _sort_newest_first(rows, key, names, settings)
                repeated.append(_find_repeated_ids(rows, key))
                rows = rows.unique(key, keep="first")
        tables.append(rows)
        listed += [rows[key]] * is_catalogue
    declared_types = {
        name: dtype for file in ordered for name, dtype in file.declared_types.items()
    }
    table = _join_tables(tables, key, settings, declared_types)
    if key == "item_id" and listed:
        table = table.with_columns(
            pl.when(pl.col(key).is_in(pl.concat(listed).implode())).then(True).alias(LISTED)
        )
        table = add_delisted_items(table, unlisted[::-1], settings.timezone)
    return MergedTable(table.sort(key), repeated, obsolete)


def add_delisted_items(
    items: pl.DataFrame, earlier: list[pl.DataFrame], timezone: str = "UTC"
) -> pl.DataFrame:
    """Adds the `earlier` rows of delisted items, because users' histories still need them."""
    for rows in earlier:
        delisted = rows.join(items.drop_nulls(LISTED), on="item_id", how="anti").unique("item_id")
        if delisted.height:
            names = [name for name in delisted.columns if name in items.columns and name != LISTED]
            # An old row must not change the type of the current column.
            columns = [
                cast_attribute(delisted[name], items.schema[name], timezone) for name in names
            ]
            delisted = pl.DataFrame(columns).with_columns(pl.lit(False).alias(LISTED))
            items = pl.concat(
                [items.join(delisted, on="item_id", how="anti"), delisted], how="diagonal"
            )
    return items.sort("item_id")


def _read_rows(lake: Path, file: LakeFile, rank: int, key: str) -> pl.DataFrame:
    """Returns a file's stored rows, with the id as text and the ROW_METADATA columns added."""
    parts = [read_part(lake, part) for part in file.parts if part.directory != "rejected"]
    rows = pl.concat(part.with_columns(pl.col(key).cast(pl.String)) for part in parts)
    changed = to_snake_case(file.roles.get("changed", ""))
    return rows.with_columns(
        pl.lit(file.name).alias("#file"),
        pl.lit(rank).alias("#rank"),
        pl.lit(get_series(file)).alias("#series"),
        pl.lit(not file.is_descriptive).alias("#named"),
        (pl.col(changed) if changed in rows.columns else pl.lit(None, pl.String)).alias("#changed"),
    )


def _sort_newest_first(
    rows: pl.DataFrame, key: str, names: tuple[str, ...], settings: SourceSettings
) -> pl.DataFrame:
    """Sorts rows newest first: by when they changed (such as `updated_at`), then by file.

    Ties within a file are broken by content, so that the order of its rows does not matter.
    """
    changed = pl.lit(_parse_change_times(rows["#changed"], rows["#file"][0], settings))
    filled = pl.sum_horizontal(0, *(pl.col(name).is_not_null() for name in names))
    rows = rows.with_columns(changed.alias("#when"), filled.alias("#filled"))
    # A file that does not say when a row changed can only be compared by its own date.
    is_dated = pl.col("#when").is_not_null().any().over(key, "#rank")
    rows = rows.with_columns(is_dated.alias("#dated"))
    across_files = pl.when(pl.col("#dated").all().over(key)).then("#when")
    order = [across_files, *map(pl.col, ["#rank", "#when", "#filled", *names])]
    return rows.sort(order, descending=True, nulls_last=True).drop("#when", "#filled", "#dated")


def _parse_change_times(texts: pl.Series, where: str, settings: SourceSettings) -> pl.Series:
    """Parses the times at which rows changed, for sorting. `where` names the file in errors."""
    if not texts.count():
        return texts
    day_first = settings.input.day_first
    # Only the order matters, so numbers can be read as seconds whatever their real unit is.
    in_seconds = settings.input.model_copy(update={"time_format": "seconds"})
    return parse_times(
        texts,
        where,
        settings.model_copy(update={"input": in_seconds}),
        lambda: bool(infer_day_first([texts], where, None)) if day_first is None else day_first,
    )


def _find_repeated_ids(rows: pl.DataFrame, key: str) -> pl.DataFrame:
    """Returns, as rejected rows, all but the first row of each id in each file."""
    return rows.filter(~pl.struct(key, "#rank").is_first_distinct()).select(
        file="#file",
        line="#line",
        cause=pl.lit(REPEATED),
        text=pl.col(key).cast(pl.String),
        user_id=pl.col(key) if key == "user_id" else pl.lit(None, pl.String),
    )


def _has_several_values(rows: pl.DataFrame, key: str, names: tuple[str, ...]) -> bool:
    """Returns whether a file lists several values for an id, one in each row.

    A few repeated ids in a file of numbers, such as stock levels, are a mistake and not a list.
    """
    repeats = rows.height - rows[key].n_unique()
    has_words = any(rows[name].str.contains(r"\p{L}").any() for name in names)
    return repeats > (0 if has_words else rows.height / 10)


def _join_values(
    rows: pl.DataFrame, key: str, names: tuple[str, ...], is_dated: bool
) -> pl.DataFrame:
    """Joins each id's values as `a|b`. Shards add values, but a later version replaces them."""
    if is_dated:
        rows = rows.filter(pl.col("#rank") == pl.col("#rank").max().over(key))
    several = pl.col(names).drop_nulls().unique().sort().str.join("|").replace("", None)
    return rows.group_by(key).agg(several, pl.col("^#.*$").max()).select(rows.columns)


def _join_tables(
    tables: list[pl.DataFrame],
    key: str,
    settings: SourceSettings,
    declared_types: dict[str, DeclaredType],
) -> pl.DataFrame:
    """Joins the tables on `key`, and gives each attribute its type.

    Where tables share an attribute, the newest value wins. For titles, the catalogue's own wins.
    """
    joined = pl.concat(
        [pl.DataFrame(schema={key: pl.String}), *(t.select(key) for t in tables)]
    ).unique()
    table_settings = settings.input.items if key == "item_id" else settings.input.users
    types = get_configured_types(table_settings)
    ignored = {key, *map(attribute_name, table_settings.ignore)}
    names = dict.fromkeys(c for t in tables for c in t.columns if c[0] != "#" and c not in ignored)
    if tables and (absent := types.keys() - names.keys()):
        raise InputError(
            f"input.{key.removesuffix('_id')}s.types: there is no attribute {min(absent)}. "
            f"There are: {', '.join(names)}."
        )
    decimal_marks = [find_decimal_mark(table.drop(key, *ROW_METADATA)) for table in tables]
    for name in names:
        with_attribute = [table for table in tables if name in table.columns]
        rows = pl.concat(
            table.select(key, name, "#line", *ROW_METADATA) for table in with_attribute
        )
        if with_attribute[1:]:
            # A blank in a later version of a file clears the value, but another series may fill it.
            rows = _sort_newest_first(rows, key, (name,), settings)
            rows = rows.unique([key, "#series"], keep="first", maintain_order=True)
            if name == "title":
                rows = rows.sort("#named", descending=True, maintain_order=True)
        if (rows := rows.drop_nulls(name).unique(key, keep="first")).is_empty():
            continue
        if name in types:
            rows = rows.sort("#rank", "#line")
            column = as_type(rows[name], types[name], settings.input, rows["#file"], rows["#line"])
        elif name == "title":
            column = rows[name]
        else:
            marks = {
                mark
                for table, mark in zip(tables, decimal_marks, strict=True)
                if name in table.columns
            }
            decimal_mark = marks.pop() if len(marks) == 1 else None
            column = infer_attribute_type(
                rows[name], settings, declared_types.get(name), decimal_mark
            )
        joined = joined.join(rows.select(key, column), on=key, how="left")
    return joined
