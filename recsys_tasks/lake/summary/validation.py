"""Stops an extract whose input is mostly bad or empty, with the rows that show why."""

import re

import polars as pl

from recsys_tasks.common.sql import identifier
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.questions import Choice, Question, UnclearSourceError
from recsys_tasks.ingest.schema_inference.transforms import NO_ORDER, NO_REFERENCED_ROW
from recsys_tasks.lake.manifest import LakeFile, LakeManifest
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.summary.extract_summary import IS_BAD, ExtractSummary, join_names
from recsys_tasks.lake.update.outliers import OFF_SCALE
from recsys_tasks.redaction import sensitive

# From this many bad rows on, `max_rejected` is left for a gate to enforce.
MIN_BAD_ROWS_FOR_GATE = 20


def validate_rows(lake: Lake, summary: ExtractSummary, max_rejected: float) -> None:
    """Raises InputError if most rows of a file are bad, a few too many are, or none is left."""

    def raise_error(message: str, names: list[str]) -> None:
        rows = lake.read_rejected_rows().filter(IS_BAD, pl.col("file").is_in(names))
        raise _create_bad_rows_error(message, rows, lake.manifest)

    for file in summary.files:
        if file.bad > file.valid and (max_rejected < 1 or not file.valid):
            raise_error(f"Most rows of {file.name} are bad.", [file.name])
    names = [file.name for file in summary.files if file.kind == "interactions"]
    # Many bad rows mean a broken feed, which a gate refuses. A few can be fixed by hand.
    if summary.rejected_share > max_rejected and summary.bad < MIN_BAD_ROWS_FOR_GATE:
        raise_error(
            f"{summary.bad:,} of {summary.bad / summary.rejected_share:,.0f} interaction rows are "
            f"bad, more than max_rejected = {max_rejected:g} allows. Fix them, or raise that "
            "setting.",
            names,
        )
    if not (summary.has_events or summary.quarantine) and (names or not summary.items):
        problem = "no rows with a user id" if summary.anonymous else "no rows"
        has_table = any(file.kind for file in summary.files)
        hint = "" if has_table else " No table has a user and an item column."
        names = names or [file.name for file in summary.files]
        raise InputError(f"There are {problem} in {join_names(names)}.{hint}")


def _create_bad_rows_error(message: str, bad: pl.DataFrame, manifest: LakeManifest) -> InputError:
    """Returns an error that shows the first bad rows, with a hint for the first one's cause."""
    files = {file.name: file for file in manifest.files}
    rows = []
    for name, line, cause, text in bad[:5].rows():
        location = f"  {name}, line {line}: {cause}"
        value = files[name].invalid_values.get(line, text)
        rows.append(location if value is None else f"{location}: {sensitive(value[:100])}")
    file = files[bad["file"][0]]
    cause = bad["cause"][0]
    summary = "\n".join([message, *rows])
    if file.kind != "interactions":
        return InputError(summary)
    if question := _build_column_question(cause, file):
        return UnclearSourceError(summary, [question], None if "time" in cause else file.kind)
    hints = {
        OFF_SCALE: "If the ratings are right, set rating_scale = [LOW, HIGH] under [input].",
        NO_ORDER: "The orders must be in the source for as long as their lines are.",
        NO_REFERENCED_ROW: "A referenced row must be in the source for as long as its events are.",
    }
    return InputError("\n".join(filter(None, [summary, hints.get(cause)])))


def _build_column_question(cause: str, file: LakeFile) -> Question | None:
    """Returns the question whose answer may make the rows with `cause` valid, if there is one."""
    match cause:
        case "no item id" if not file.joins:
            table = identifier(re.sub(r"[0-9]+", "*", file.path))
            query = f"select * from {table} where {identifier(file.roles['item'])} is not null"
            choice = Choice(query, "", {"files": None, "query": query})
            text = "If only some events are meant to have an item, this query reads those alone."
            return Question(text, "query", [choice])
        case "the time is not a date":
            choice = Choice('time = ""', "if the column holds no times", {"time": ""})
            text = "What is the format of the times, such as %d/%m/%Y %H:%M?"
            return Question(text, "time_format", [choice], allows_text=True)
        case "the weight is not a number":
            choice = Choice('""', "none", {"weight": ""})
            return Question("Which column is the weight?", "weight", [choice])
        case "the rating is not a number":
            column = file.roles["rating"]
            meaning = "if it holds words, each of which has a weight in [event_weights]"
            choices = [
                Choice(f"{column}, as `event`", meaning, {"rating": "", "event": column}),
                Choice('""', "none", {"rating": ""}),
            ]
            return Question("Which column is the rating?", "rating", choices)
    return None
