"""Prints to the terminal. Text from the data is never treated as markup or as control codes."""

import logging
import math
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from numbers import Number

import click

from recsys_pipelines.logs import sending_logs_to
from recsys_tasks.redaction import revealed

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(value: object) -> str:
    """Returns the value as text, with control and text-direction characters written as escapes."""
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def one_line(value: object) -> str:
    """Returns the value as escaped text, with each run of whitespace turned into one space."""
    return " ".join(escape_controls(value).split())


def percent_change(share: float) -> str:
    """Formats a relative change, such as +12.5%."""
    return "+∞" if share == math.inf else f"{share:+.1%}"


def say(text: str = "", err: bool = False) -> None:
    """Prints escaped text to stdout, or to stderr if `err` is set."""
    click.echo(escape_controls(text), err=err)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints aligned columns, with numbers to the right. Wraps them in a narrow terminal."""
    from rich.cells import cell_len

    rows = list(rows)
    is_number = [
        all(isinstance(row[n], Number | None) for row in rows) for n in range(len(columns))
    ]
    cells = [list(map(_cell, row)) for row in [columns, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    total = sum(widths) + 2 * (len(widths) - 1)
    if sys.stdout.isatty() and total > shutil.get_terminal_size().columns:
        return _print_wrapped(cells, is_number)

    # Rich needs a second to print a thousand rows, so it is used only for tables that wrap.
    def padded(text: str, width: int, align_right: bool) -> str:
        space = " " * (width - cell_len(text))
        return space + text if align_right else text + space

    lines = ["  ".join(map(padded, row, widths, is_number, strict=True)).rstrip() for row in cells]
    click.echo("\n".join([lines[0], "-" * total, *lines[1:]]))


def _print_wrapped(cells: list[list[str]], is_number: list[bool]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, align_right in zip(cells[0], is_number, strict=True):
        table.add_column(Text(name), justify="right" if align_right else "left", overflow="fold")
    for row in cells[1:]:
        table.add_row(*map(Text, row))
    Console().print(table)


def _cell(value: object) -> str:
    """Formats one value for a table."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 100 else f"{value:.2f}".removesuffix(".00")
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "" if value is None else one_line(value)


@contextmanager
def progress() -> Iterator[None]:
    """Prints a line on stderr for each finished stage. A terminal also gets a spinner."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    spinner = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = spinner.add_task("starting")

    def show(record: logging.LogRecord) -> None:
        if record.levelno < logging.INFO:
            spinner.reset(task, description=escape_controls(record.getMessage()))
        else:
            console.print("  " + escape_controls(revealed(record.getMessage())))

    with sending_logs_to(show, logging.DEBUG), spinner if console.is_terminal else nullcontext():
        yield
