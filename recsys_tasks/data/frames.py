"""Building a Dataset from data frames, which are read just as files with those columns are."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.load import DataSettings, from_lake
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles
from recsys_tasks.ingest.sources.file_queries import add_query_results
from recsys_tasks.lake.extract import extract
from recsys_tasks.lake.reader import Lake

log = logging.getLogger(__name__)


def dataset_from_frames(frames: dict[str, Any], settings: DataSettings) -> Dataset:
    """Builds a Dataset by writing the frames as Parquet and extracting them to a temporary lake.

    The keys of `frames` serve as file names: events, items, users and tags.
    """
    tables = {name: as_polars(name, frame) for name, frame in frames.items() if frame is not None}
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        entries = []
        for name, table in tables.items():
            table.write_parquet(directory / name, compression="uncompressed", statistics=False)
            entries.append(Entry(name, None, partial(Path, directory / name), ".parquet"))
        entries = add_query_results(
            entries, settings.input, TemporaryFiles(directory, settings.input.max_unpacked_gb)
        )
        settings = settings.model_copy(update={"source": temporary})
        summary = extract(settings, directory / "lake", entries=entries)
        for line in summary.format_lines():
            log.log(logging.WARNING if line.startswith("Rejected") else logging.INFO, line)
        manifest = Lake(directory / "lake").manifest
        # Ids that were given as text stay text, so that the results join the caller's frames.
        for file in (file for file in manifest.files if file.name in tables):
            for role in file.roles.keys() & {"user", "item"}:
                if tables[file.name].schema.get(file.roles[role]) in (pl.String, pl.Categorical):
                    manifest.id_types[f"{role}_id"] = "text"
        return from_lake(Lake(directory / "lake", manifest), settings)


def as_polars(name: str, frame: Any) -> pl.DataFrame:
    """Converts a pandas, polars or Arrow table to a polars frame. `name` is for error messages."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if hasattr(frame, "reset_index"):  # pandas, whose named index is a column like any other
        frame = frame.reset_index(drop=not set(frame.index.names) - {None, *frame.columns})
        if frame.columns.has_duplicates:
            raise InputError(
                f"{name} has two columns called {frame.columns[frame.columns.duplicated()][0]}."
            )
        return pl.DataFrame(
            [_from_pandas_column(str(label), frame[label]) for label in frame.columns]
        )
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"{name} is a {type(frame).__name__}, not a pandas, polars or Arrow table."
        )
    return pl.DataFrame(frame)


def _from_pandas_column(name: str, values: Any) -> pl.Series:
    """Converts a pandas column. Periods, intervals and mixed objects become text, as in a file."""
    is_interval = "interval" in str(getattr(values.dtype, "categories", values).dtype)
    if not (is_interval or str(values.dtype).startswith("period")):
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            return pl.Series(name, values)
    return pl.Series(name, values.astype("string"))
