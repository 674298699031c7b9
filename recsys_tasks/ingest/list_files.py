"""Reads a file of ranked lists that another system made."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.parsing import values
from recsys_tasks.ingest.parsing.attribute_text import decode_attribute_text
from recsys_tasks.ingest.readers.table import Table
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.ingest.side_files import (
    iter_valid_batches,
    list_candidate_settings,
    read_with_fallback,
)
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.header_scores import find_headers
from recsys_tasks.ingest.vocabulary.score_levels import LIKELY
from recsys_tasks.ingest.vocabulary.spelling import to_name_key, to_snake_case

RANK = r"(\w+_)?(rank|ranking|position|pos|slot)|rn|row_number|seq|sequence|(sort_)?order"
SCORE = r"(\w+_)?(score|rating|prediction|probability|similarity|relevance|confidence)"
LISTED_ITEM = r"(related|similar|recommended|target)(_(item|product|sku))?(_id)?"
LIST_HEADER = r"(ids|items|products|skus)$"  # a header whose cells each hold a whole list
ORDER_COLUMNS = {"row_rank": "row_rank", "rank": RANK, "score": SCORE}


@dataclass(frozen=True)
class OutsideLists:
    """`rows` has the columns of a list of ours: its key, `rank` from 1, and the listed item."""

    path: Path
    rows: pl.DataFrame

    @property
    def name(self) -> str:
        """The file's name without its suffixes."""
        return re.sub(r"(\.[a-zA-Z]\w*)+$", "", self.path.name) or self.path.name

    @property
    def is_for_users(self) -> bool:
        return "user_id" in self.rows.columns


def read_lists(path: Path, settings: SourceSettings) -> OutsideLists:
    """Read the lists of users or of items. Their order is by rank, else score, else the file's."""
    rows = read_with_fallback(
        path, list_candidate_settings(settings), partial(_parse_lists, path, settings)
    )
    return OutsideLists(path, rows)


def _parse_lists(
    path: Path, configured: SourceSettings, file: SourceFile, table: Table, settings: SourceSettings
) -> pl.DataFrame:
    headers = list(file.columns)
    order = {}
    for name, pattern in ORDER_COLUMNS.items():
        if matching := _filter_matching(name, headers) or _filter_matching(pattern, headers):
            order[name] = matching[0]
            headers.remove(matching[0])
    user = _find_role_columns("user", headers, configured)
    related = _filter_matching(LISTED_ITEM, headers)
    item = _find_role_columns("item", [h for h in headers if h not in related], configured)
    key = user or item
    listed = (related or item) if user else related
    if len(key) != 1 or len(listed) != 1:
        raise InputError(
            f"{path} needs the columns user_id, rank and item_id, or else item_id, rank and "
            "related_item_id."
        )
    file.kind = "interactions"
    file.roles = {"user": key[0], "item": listed[0]}
    batches = []
    for batch in iter_valid_batches(path, file, table, settings):
        numbers = {
            name: values.parse_numbers(
                batch.raw_rows[column], column, settings.input, table.separator
            )
            for name, column in order.items()
        }
        batches.append(batch.rows.with_columns(**numbers))
    if not sum(map(len, batches)):
        raise InputError(f"{path} has no rows.")
    rows = pl.concat(batches, how="vertical_relaxed")
    if not order.keys() & {"rank", "score"}:
        _require_no_numeric_column(
            path, table, [header for header in headers if header not in key + listed]
        )
        if re.search(LIST_HEADER, to_snake_case(listed[0])):
            cells = decode_attribute_text(rows["item_id"].cast(pl.String)).str.split("|")
            rows = rows.with_columns(item_id=cells).explode("item_id").drop_nulls("item_id")
    rows = _add_ranks(path, rows, key[0])
    return rows if user else rows.rename({"user_id": "item_id", "item_id": "related_item_id"})


def _require_no_numeric_column(path: Path, table: Table, headers: list[str]) -> None:
    """Raise if a column could give the order, where the file's own order would be used."""
    first = next(table.batches())
    for header in headers:
        numbers = first[header].cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        if numbers.drop_nulls().n_unique() > 1:
            raise InputError(
                f"{path} has no column rank or score. If {header} gives the order, rename it. "
                "If the rows are in order already, take it out."
            )


def _filter_matching(pattern: str, headers: list[str]) -> list[str]:
    return [header for header in headers if re.fullmatch(pattern, to_snake_case(header))]


def _find_role_columns(role: str, headers: list[str], settings: SourceSettings) -> list[str]:
    """Return the headers that the source's config names for the role, or else that fit it."""
    name = to_name_key(getattr(settings.input.interactions, role) or "")
    named = [header for header in headers if to_name_key(header) == name]
    return named or find_headers(role, headers, LIKELY)


def _add_ranks(path: Path, rows: pl.DataFrame, key_header: str) -> pl.DataFrame:
    """Number each list's entries from 1. Here `user_id` is the key, of whichever kind."""
    by = next(name for name in ("rank", "score", "line") if name in rows.columns)
    keys = [name for name in ("user_id", "row_rank") if name in rows.columns]
    faults = {f"no {key_header}": pl.col("user_id").is_null()}
    faults |= {f"the {name} is not a number": pl.col(name).is_null() for name in (*keys[1:], by)}
    if by == "rank":
        cause = f"a second row for this {key_header} and rank. Give the lists of one day and model"
        faults[cause] = ~pl.struct(*keys, by).is_first_distinct()
    for cause, is_bad in faults.items():
        if (bad := rows.filter(is_bad)).height:
            raise InputError(f"{path}, line {bad['line'][0]}: {cause}.")
    rank = pl.col(by).rank("ordinal", descending=by == "score").over(keys)
    return rows.select(*keys, "item_id", rank=rank)
