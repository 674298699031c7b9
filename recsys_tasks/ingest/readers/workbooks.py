"""Reads a workbook's sheets, saving each as CSV so that it is parsed like any text file."""

from datetime import datetime
from functools import partial
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import fastexcel
import polars as pl

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.source_entry import Entry, TemporaryFiles


def list_sheets(entry: Entry, temporary_files: TemporaryFiles) -> list[Entry]:
    """Return an entry for each sheet. A workbook's only sheet takes the workbook's name."""
    path = entry.fetch()
    if is_zipfile(path):
        with ZipFile(path) as archive:
            temporary_files.check_size(
                entry.name, sum(member.file_size for member in archive.infolist())
            )
    try:
        sheet_names = fastexcel.read_excel(path.read_bytes()).sheet_names
    except fastexcel.FastExcelError:
        raise InputError(f"{entry.name} is damaged, locked or not a workbook.") from None
    sheets_by_entry_name = {
        f"{entry.name}/{sheet}" if sheet_names[1:] else entry.name: sheet for sheet in sheet_names
    }
    return [
        Entry(
            name,
            entry.stamp,
            partial(_save_as_csv, name, path, sheet, temporary_files),
            ".csv",
            entry.modified,
        )
        for name, sheet in sheets_by_entry_name.items()
    ]


def _save_as_csv(name: str, path: Path, sheet: str, temporary_files: TemporaryFiles) -> Path:
    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        cells = workbook.load_sheet(
            sheet, header_row=None, skip_rows=0, dtypes="string"
        ).to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{name} cannot be read: {error}") from None
    cells = cells.with_columns(map(_format_clock_times, cells))
    text = cells.write_csv(include_header=False) if cells.width else ""
    return temporary_files.save(name, [text.encode()])


def _format_clock_times(cells: pl.Series) -> pl.Series:
    """Rewrites a column of times of day or durations as HH:MM:SS. Other columns are unchanged.

    Such values are read as timestamps just after the epoch of the workbook's calendar.
    """
    timestamps = cells.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
    if not timestamps.count() or (timestamps.dt.year() > 1900).any():
        return cells
    hours = (timestamps - datetime(1899, 12, 31)).dt.total_hours().cast(pl.String)
    return (
        (hours.str.zfill(2) + timestamps.dt.strftime(":%M:%S%.f"))
        .fill_null(cells)
        .alias(cells.name)
    )
