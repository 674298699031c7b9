"""Builds the errors that ask which table to read, or about a table that lacks a role."""

import glob
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.questions import (
    UNDECIDED,
    Choice,
    Question,
    SectionUpdate,
    UnclearSourceError,
)
from recsys_tasks.ingest.schema_inference import headerless, reshaping
from recsys_tasks.ingest.schema_inference.reading import Reading
from recsys_tasks.ingest.schema_inference.reading_builder import ReadingBuilder
from recsys_tasks.ingest.schema_inference.role_questions import build_missing_role_question
from recsys_tasks.ingest.schema_inference.table_profile import TableProfile
from recsys_tasks.ingest.settings import InputSettings, TableSettings
from recsys_tasks.ingest.source_entry import is_sheet, matches_any_pattern
from recsys_tasks.redaction import sensitive


def list_file_patterns(table: TableProfile, tables: Sequence[TableProfile]) -> list[str]:
    """Return globs that match the files of `table` and their later shards, or else their names.

    A glob is used only if all the files that it matches have the same number of columns.
    """
    if table.metadata:
        return [table.name]
    widths = {file.name: len(file.columns) for other in tables for file in other.files}

    def is_exact(pattern: str) -> bool:
        matching_widths = {
            width for name, width in widths.items() if matches_any_pattern(name, [pattern])
        }
        return matching_widths == {len(table.columns)}

    patterns: list[str] = []
    for file in (file for file in table.files if not matches_any_pattern(file.name, patterns)):
        path = PurePosixPath(file.name)
        shard_glob = re.sub(r"\d+(?:[-_]\d+)*(?=.*\.)", "*", glob.escape(path.name))
        globs = [] if is_sheet(file.name) else [str(path.parent / shard_glob)]
        is_only_table = sum(other.name.startswith(f"{path.parent}/") for other in tables) == 1
        if is_only_table and not path.parent.suffix:
            globs.insert(0, str(path.parent))
        patterns.append(next(filter(is_exact, globs), file.name))
    return patterns


def _select_table(table: TableProfile, tables: Sequence[TableProfile]) -> SectionUpdate:
    """Return the settings that select `table`, with placeholder names if it has no header."""
    update = {"files": list_file_patterns(table, tables)}
    if headerless.lacks_header(table):
        update["names"] = headerless.list_placeholder_names(table)
    return update


def build_table_question(
    text: str,
    candidates: Sequence[TableProfile],
    tables: Sequence[TableProfile],
    allows_all: bool = False,
) -> Question:
    """Return the question which of the `candidates`, among the source's `tables`, to read."""
    choices: dict[str, Choice] = {}
    for table in candidates:
        update = _select_table(table, tables)
        columns = ", ".join(headerless.get_first_row(table))[:100]
        evidence = f"{table.row_count:,} rows: {columns}"
        label = ", ".join(update["files"])
        choices.setdefault(label, Choice(label, evidence, update))
    if allows_all:
        patterns = [pattern for choice in choices.values() for pattern in choice.update["files"]]
        all_files = Choice("all of these", "if they hold different events", {"files": patterns})
        return Question(text, "files", [*choices.values(), all_files])
    return Question(text, "files", list(choices.values()))


def build_incomplete_table_error(
    reading: Reading,
    tables: Sequence[TableProfile],
    settings: InputSettings,
    alternatives: Sequence[TableProfile] = (),
) -> InputError:
    """Return the error for a reading that lacks a role.

    `alternatives` are other tables that could be read instead.
    """
    table = reading.table
    section = settings.table(reading.kind)
    role = next(iter(reading.missing_roles), "user")
    first_row = sensitive(", ".join(headerless.get_first_row(table))[:300])
    name = getattr(section, role, None)
    problem = f"has no {name if name and name != UNDECIDED else role} column"
    if name == UNDECIDED:
        problem = f"is to get another {role} column"
    elif not reading.missing_roles:
        problem = "may not hold events, since its ids do not repeat"
    summary = f"{table.name} {problem}. Its first row is: {first_row}"
    pattern, *other_patterns = list_file_patterns(table, tables)
    known: SectionUpdate = {}
    lacks_items = reading.kind == "interactions" and "item" in reading.missing_roles
    can_query = not (section.query or table.metadata or other_patterns or name == UNDECIDED)
    if lacks_items and can_query:
        if query := reshaping.build_unnest_query(table, pattern):
            summary += "\nIts items are nested. This query makes a row of each:"
        elif query := reshaping.build_stack_query(table, pattern):
            summary += "\nIts items are in numbered columns. This query makes a row of each:"
        elif query := reshaping.build_unpivot_query(reading, pattern):
            summary += (
                "\nIt has a row per user and a column per item. This makes a row of each cell:"
            )
        if query:
            known = {"files": None, "query": query}
            return UnclearSourceError(summary, [], reading.kind, settings, known)
    if headerless.lacks_header(table) and not section.query:
        summary += "\nIt has no header, so its columns are numbered."
        known = _select_table(table, tables)
        shards = [other for other in tables if matches_any_pattern(other.name, [pattern])] or [
            table
        ]
        profile = headerless.profile_without_header(shards)
        reading = ReadingBuilder(profile, reading.kind, TableSettings()).build()
        alternatives = [other for other in alternatives if other not in shards]
    roles = reading.missing_roles or [
        role for role in ("user", "item") if not getattr(section, role)
    ]
    questions = [build_missing_role_question(role, reading) for role in roles]
    questions += reading.questions
    if alternatives:
        text = f"Which table holds the events? The questions below are about {table.name}."
        questions.insert(0, build_table_question(text, [table, *alternatives], tables))
        known = {}
    return UnclearSourceError(summary, questions, reading.kind, settings, known)


def raise_if_unclear(
    reading: Reading, tables: Sequence[TableProfile], settings: InputSettings
) -> None:
    """Raise an InputError if `reading` lacks a role or has open questions."""
    if reading.missing_roles:
        raise build_incomplete_table_error(reading, tables, settings)
    if reading.questions:
        summary = f"{reading.table.name} can be read in more than one way."
        raise UnclearSourceError(summary, reading.questions, reading.kind, settings)
