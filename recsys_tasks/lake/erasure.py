"""Keeps erased users out of every table, old or new, without keeping their ids."""

import atexit
import secrets
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl
from pydantic import BaseModel

from recsys_tasks.common import files
from recsys_tasks.common.duckdb_connections import connect_in_memory
from recsys_tasks.ingest.parsing.rows import with_integer_ids
from recsys_tasks.lake import mentions
from recsys_tasks.lake.id_spellings import get_alternative_spellings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FILE = "erased.json"
RECOVERY_HINT = (
    "Without it erased users would come back from the source, so restore it from a backup."
)
NUMBER = r"^-?\d+$"
# The patterns that split a line of text into words, any of which may be an id.
WORD_PATTERNS = r"-?\w+", r"\w+", r"""[^\s,;|:"']+""", r"""[^\t,;|"]+"""


class ErasedUsers(BaseModel):
    """The erased users, each as the SHA-256 of a random key followed by the id.

    The list is stored beside the lake, not in it, so that it outlives the lake.
    """

    key: str
    hashes: list[str]

    @classmethod
    def create_empty(cls) -> Self:
        """Returns an empty list with a new random key."""
        return cls(key=secrets.token_hex(16), hashes=[])

    @classmethod
    def load(cls, workspace: Path) -> Self:
        stored = files.read_with_backup(workspace / FILE, cls.model_validate_json, RECOVERY_HINT)
        return stored or cls.create_empty()

    def save(self, workspace: Path) -> None:
        files.write_with_backup(workspace / FILE, self.model_dump_json())

    def with_ids(self, ids: Iterable[str]) -> Self:
        """Returns this list with `ids` added, without changing the original."""
        if (new_ids := pl.Series(list(ids), dtype=pl.String)).is_empty():
            return self
        return self.model_copy(update={"hashes": sorted({*self.hashes, *self._hash_ids(new_ids)})})

    def find_erased_ids(self, values: pl.Series, match_numbers: bool = True) -> list[str]:
        """Returns the distinct `values` that are erased ids, as text.

        With `match_numbers=False` integers never match, because outside an id column a number
        is no user's id.
        """
        if not self.hashes or not values.count():
            return []
        texts = values.drop_nulls().unique().cast(pl.String)
        texts = texts if match_numbers else texts.filter(~texts.str.contains(NUMBER))
        is_erased = self._hash_ids(texts).is_in(self.hashes)
        if values.dtype == pl.String and (spellings := get_alternative_spellings(texts)).count():
            is_erased |= self._hash_ids(spellings).is_in(self.hashes).fill_null(False)
        return texts.filter(is_erased).to_list()

    def find_erased_ids_in_texts(self, texts: pl.Series, match_numbers: bool = True) -> pl.Series:
        """Returns, for each text, the list of the erased ids that it contains as words."""
        extracted = pl.concat_list(pl.first().str.extract_all(word) for word in WORD_PATTERNS)
        words = (
            texts.to_frame().select(extracted).to_series().list.eval(pl.element().str.strip_chars())
        )
        erased = self.find_erased_ids(words.explode(), match_numbers)
        return words.list.eval(pl.element().filter(pl.element().is_in(erased)))

    def remove_from(self, rows: pl.DataFrame, directory: str) -> pl.DataFrame:
        """Returns `rows` without the erased users' rows and without mentions of those users.

        `directory` is the lake directory that the rows belong to. Any other name is treated as
        attributes.
        """
        if not self.hashes or rows.is_empty():
            return rows
        if "user_id" in rows.columns and (erased_ids := self.find_erased_ids(rows["user_id"])):
            rows = rows.filter(~_is_one_of("user_id", erased_ids))
            rows = with_integer_ids(rows) if directory in ("events", "tags", "users") else rows
        if directory == "rejected":
            # Where a rejected row's user is not known, any word of it may be the user.
            unknown = pl.col("user_id").is_null() if "user_id" in rows.columns else pl.lit(True)
            has_any_id, has_text_id = (
                self.find_erased_ids_in_texts(rows["text"], n).list.len() > 0 for n in (True, False)
            )
            return rows.filter(~((unknown & has_any_id) | has_text_id).fill_null(False))
        if directory == "tags":
            return rows.with_columns(self._remove_mentions(rows["tag"], "tag")).drop_nulls("tag")
        if directory == "descriptions":
            groups = rows.partition_by("attribute")
            return pl.concat(
                group.with_columns(self._remove_mentions(group["value"], group["attribute"][0]))
                for group in groups
            ).drop_nulls("value")
        if directory == "events":
            return rows
        return rows.with_columns(
            self._remove_mentions(column, column.name) for column in _list_attributes(rows)
        )

    def find_mentioned_ids(self, rows: pl.DataFrame) -> list[str]:
        """Returns the erased ids that the attributes of items or users hold."""
        columns = _list_attributes(rows)
        return [text for column in columns for text in self._find_mentions(column, column.name)]

    def _find_mentions(self, cells: pl.Series, attribute: str) -> list[str]:
        return self.find_erased_ids(mentions.list_possible_ids(cells, attribute))

    def _remove_mentions(self, cells: pl.Series, attribute: str) -> pl.Series:
        erased_ids = self._find_mentions(cells, attribute)
        return mentions.remove_ids(cells, erased_ids) if erased_ids else cells

    def _hash_ids(self, texts: pl.Series) -> pl.Series:
        with _connect_in_memory().cursor() as db:
            db.register("given", texts.alias("id").to_frame())
            return db.sql("select sha256(? || id) from given", params=[self.key]).pl().to_series()


def _list_attributes(rows: pl.DataFrame) -> list[pl.Series]:
    return [column for column in rows if column.name not in ("user_id", "item_id")]


def _is_one_of(column: str, ids: list[str]) -> pl.Expr:
    return pl.col(column).cast(pl.String).is_in(ids).fill_null(False)


@cache
def _connect_in_memory() -> DuckDBPyConnection:
    """Returns the connection that computes the hashes. It stays open, as opening one is slow."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(connect_in_memory())
