"""Groups the files of a source into tables, and measures a sample of each. Nothing is stored."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

import polars as pl

from recsys_tasks.ingest.file_versions import get_series
from recsys_tasks.ingest.readers.formats import explain_read_errors
from recsys_tasks.ingest.readers.table import FAULT, Table
from recsys_tasks.ingest.schema_inference.column_profile import ColumnProfile, to_text
from recsys_tasks.ingest.settings import InputSettings, TableType
from recsys_tasks.ingest.source_entry import TableMetadata
from recsys_tasks.ingest.source_file import SourceFile
from recsys_tasks.ingest.vocabulary.file_names import get_named_kind
from recsys_tasks.ingest.vocabulary.header_scores import is_bare_id
from recsys_tasks.ingest.vocabulary.header_splitting import (
    ENTITY_NOUNS,
    Words,
    split_header,
    to_singular,
)
from recsys_tasks.ingest.vocabulary.spelling import to_name_key

MAX_SAMPLE_ROWS = 100_000
MAX_SAMPLED_FILES = 8  # of one table
MIN_EVIDENCE_ROWS = 30  # to conclude that a column determines another, or never repeats
FILE_INDEX = "#file"
Layout = tuple[str, ...]


@dataclass(eq=False)
class TableProfile:
    """Files with the same columns and named kind. They are opened when a value is first needed."""

    files: Sequence[SourceFile]
    open_samples: Callable[[], list[Table]]
    """Opens some of the files, or the first rows of a database table."""
    named_kind: TableType | None = None
    """The table that the config or the files' names imply."""
    metadata: TableMetadata | None = None
    _profiles: dict[str, ColumnProfile] = field(default_factory=dict)
    _uniqueness: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def from_table(cls, name: str, table: Table) -> TableProfile:
        file = SourceFile(name=name, stamp=None, digest="", columns=table.columns)
        return cls([file], lambda: [table])

    @property
    def name(self) -> str:
        return self.metadata.name if self.metadata else self.files[0].name

    @property
    def columns(self) -> list[str]:
        return self.files[0].columns

    @property
    def is_view(self) -> bool:
        return bool(self.metadata and self.metadata.is_view)

    @property
    def layout(self) -> Layout:
        return get_layout(self.files[0])

    @cached_property
    def series(self) -> tuple[str, ...]:
        """What the names of its files have in common with their later versions and shards."""
        return tuple(sorted(set(map(get_series, self.files))))

    @cached_property
    def name_words(self) -> Words:
        """The English words of the innermost part of its path that has any."""
        for part in reversed(PurePosixPath(self.name).parts):
            stem = part.rsplit(".", 2)[0] if not self.metadata else part.split(".")[-1]
            file = self.files[0].model_copy(update={"name": stem})
            words = split_header(get_series(file))
            if words and words[0] != "part" and "=" not in part:
                return words
        return ()

    @cached_property
    def _samples(self) -> list[Table]:
        with explain_read_errors(self.name):
            return self.open_samples()

    @cached_property
    def _sample_rows(self) -> tuple[pl.DataFrame, bool]:
        """The sampled rows, and whether they are all the rows of the sampled files."""
        frames = [pl.DataFrame(schema=dict.fromkeys([*self.columns, FILE_INDEX], pl.Null))]
        row_limit = MAX_SAMPLE_ROWS // max(len(self._samples), 1)
        is_complete = True
        with explain_read_errors(self.name):
            for file_index, table in enumerate(self._samples):
                rows = _read_first_rows(table, self.columns, row_limit)
                is_complete &= rows.height < row_limit
                frames.append(rows.with_columns(pl.lit(file_index).alias(FILE_INDEX)))
        if len({tuple(frame.dtypes) for frame in frames[1:]}) > 1:
            frames = [frame.with_columns(to_text(column) for column in frame) for frame in frames]
        rows = pl.concat(frames, how="vertical_relaxed")
        if len(self._samples) > 1:  # Overlapping exports would make every column seem to repeat.
            first_file = pl.col(FILE_INDEX).min().over(pl.struct(self.columns).hash())
            rows = rows.filter(pl.col(FILE_INDEX) == first_file)
        return rows.with_columns(pl.col(pl.Null).cast(pl.String)), is_complete

    @property
    def rows(self) -> pl.DataFrame:
        """The first well-formed rows of the sampled files, with FILE_INDEX."""
        return self._sample_rows[0]

    @cached_property
    def row_count(self) -> int:
        """The estimated number of rows in all its files."""
        rows, is_complete = self._sample_rows
        if self.metadata:
            is_truncated = rows.height >= 0.9 * self.metadata.sample_size
            return self.metadata.count_rows() if is_truncated else rows.height
        sampled_count = rows.height
        if not is_complete:
            sampled_count = sum(table.estimate_row_count() for table in self._samples)
        return sampled_count * len(self.files) // max(len(self._samples), 1)

    @property
    def sampled_fraction(self) -> float:
        return min(self.rows.height / max(self.row_count, 1), 1)

    def __getitem__(self, column: str) -> ColumnProfile:
        if column not in self._profiles:
            self._profiles[column] = ColumnProfile(self.rows[column])
        return self._profiles[column]

    def is_unique(self, column: str) -> bool:
        """Return whether nearly every row of a file has its own value in `column`."""
        if column not in self._uniqueness:
            distinct_count = self.rows.select(FILE_INDEX, column).drop_nulls().n_unique()
            self._uniqueness[column] = distinct_count >= max(0.98 * self.rows.height, 1)
        return self._uniqueness[column]

    def never_repeats(self, column: str) -> bool:
        """Return whether `column` is unique in enough rows to rule out chance."""
        return self.rows.height >= MIN_EVIDENCE_ROWS and self.is_unique(column)

    def is_determined_by(
        self, column: str, id_column: str | None, group_column: str | None = None
    ) -> bool | None:
        """Return whether each id has one value in `column`, or None if the rows do not show it.

        Equal rows with one value of `group_column`, such as an order's lines, count once.
        """
        if id_column is None or id_column == column:
            return None
        rows = self.rows
        if group_column:
            rows = rows.unique(list({id_column, column, group_column}))
        pairs = rows.select(id=id_column, value=column).drop_nulls()
        id_count = pairs["id"].n_unique()
        repeat_count = pairs.height - id_count
        conflict_count = pairs.n_unique() - id_count
        if conflict_count > 0.3 * repeat_count:
            return False
        if repeat_count < MIN_EVIDENCE_ROWS or conflict_count > 0.02 * repeat_count:
            return None
        # A nearly constant column has few conflicts with any id.
        rare_fraction = 1 - pairs["value"].unique_counts().to_numpy().max() / pairs.height
        return conflict_count <= 0.2 * rare_fraction * repeat_count or None

    def find_columns(self, name: str) -> list[str]:
        """Return the column called `name`, or else those that spell it differently."""
        if name in self.columns:
            return [name]
        return [
            column for column in self.columns if name and to_name_key(column) == to_name_key(name)
        ]


def _read_first_rows(table: Table, columns: list[str], row_limit: int) -> pl.DataFrame:
    """Return up to `row_limit` well-formed, non-blank rows, with the names in `columns`."""
    by_key = {to_name_key(column): column for column in table.columns}
    selection = {
        column: pl.col(column if column in table.columns else by_key[to_name_key(column)])
        for column in columns
    }
    frames = [pl.DataFrame(schema=dict.fromkeys(columns, pl.Null))]
    batches = table.batches()
    while sum(frame.height for frame in frames) < row_limit:
        if (batch := next(batches, None)) is None:
            break
        if FAULT in batch.columns:
            batch = batch.filter(pl.col(FAULT).is_null())
        rows = batch.head(2 * row_limit).select(**selection)
        frames.append(rows.filter(pl.any_horizontal(pl.all().is_not_null())))
    return pl.concat(frames, how="vertical_relaxed").head(row_limit)


def _get_entity_key(file: SourceFile) -> Words:
    """Return what tells apart tables of different entities with one layout, such as (id, name)."""
    if not is_bare_id(file.columns[0]):
        return ()
    words = split_header(get_series(file))
    if len(file.columns) <= 2 and all(len(split_header(name)) <= 1 for name in file.columns):
        return words
    return tuple(word for word in words if to_singular(word) in ENTITY_NOUNS)


def get_layout(file: SourceFile) -> Layout:
    """Return the file's columns in a form that ignores their order and spelling."""
    return tuple(sorted(map(to_name_key, file.columns)))


@dataclass(frozen=True)
class Profiler:
    """Builds the profiles of a source's files."""

    settings: InputSettings
    open_sample: Callable[[SourceFile], Table]
    """Opens a file, or the first rows of its database table."""
    changed_names: Collection[str]
    """The files that are new or changed. They are sampled first, since they are fetched anyway."""
    metadata: Mapping[str, TableMetadata]
    """The database table of each file name, if the source is a database."""

    def get_table_name(self, file: SourceFile) -> str:
        """Return the name of the file, or of the database table of which it is a slice."""
        return self.metadata[file.name].name if file.name in self.metadata else file.name

    def group_files(self, files: Sequence[SourceFile]) -> list[TableProfile]:
        """Return a profile for each set of `files` with the same layout and named kind."""
        groups: dict[tuple, list[SourceFile]] = {}
        for file in files:
            metadata = self.metadata.get(file.name)
            table_key = metadata.name if metadata else _get_entity_key(file)
            key = get_named_kind(file.name, self.settings), get_layout(file), table_key
            groups.setdefault(key, []).append(file)
        return list(map(self.profile_files, groups.values()))

    def profile_files(self, files: Sequence[SourceFile]) -> TableProfile:
        """Return the profile of `files`, which have the same layout."""
        newest_first = sorted(files, key=lambda file: (file.name in self.changed_names, file.name))
        newest_first.reverse()
        newest_of_series = {get_series(file): file for file in reversed(newest_first)}
        by_name = {file.name: file for file in (*newest_of_series.values(), *newest_first)}
        metadata = self.metadata.get(files[0].name)
        sampled_files = list(by_name.values())[: 1 if metadata else MAX_SAMPLED_FILES]
        return TableProfile(
            files,
            lambda: list(map(self.open_sample, sampled_files)),
            get_named_kind(files[0].name, self.settings),
            metadata,
        )
