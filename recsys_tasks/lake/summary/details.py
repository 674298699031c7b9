"""The details that `recsys check` prints, to show whether the input was understood."""

import polars as pl

from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.summary.extract_summary import ExtractSummary, FileSummary


def list_file_rows(summary: ExtractSummary) -> list[tuple[str, str, int, int, str]]:
    """Returns each file's name, table, row count, rejected row count and columns.

    More than three files of one layout share a row.
    """
    by_layout: dict[tuple[str, str], list[FileSummary]] = {}
    for file in summary.files:
        roles = [f"{role} = {column}" for role, column in file.roles.items()]
        roles += [f"event = {file.event_type} (its name)"] * bool(file.event_type)
        other_columns = ", ".join(c for c in file.columns if c not in file.roles.values())
        label = "attributes" if file.kind in ("items", "users") else "other"
        columns = ", ".join(roles) + (f"; {label}: {other_columns}" if other_columns else "")
        table = str(file.kind) if file.state == "read" else f"({file.state})"
        by_layout.setdefault((table, columns), []).append(file)
    rows = []
    for (table, columns), files in by_layout.items():
        for group in [files] if len(files) > 3 else [[file] for file in files]:
            name = group[0].name + (f" and {len(group) - 1} more" if group[1:] else "")
            counts = sum(file.rows for file in group), sum(file.rejected for file in group)
            rows.append((name, table, *counts, columns))
    return rows + [(name, "(skipped)", 0, 0, "") for name in summary.unused_files]


def format_details(lake: Lake, summary: ExtractSummary) -> list[str]:
    """Returns sentences on the ids, ranges of values, event weights and item text in the lake."""
    if not summary.has_events:
        return ["There are no interactions: a run gives the items and their content neighbours."]
    events = lake.scan_events(with_anonymous=summary.is_anonymous)
    lines = []
    attribute_tables = {"user_id": lake.read_users(), "item_id": lake.read_items()}
    if summary.is_anonymous:
        del attribute_tables["user_id"]
    for column, table in attribute_tables.items():
        ids = events.select(pl.col(column).unique()).collect(engine="streaming")
        line = f"{ids.height:,} {column.removesuffix('_id')}s have events; their ids are "
        line += "text" if ids.schema[column] == pl.String else "integers"
        if table.height:
            line += f"; {ids.join(table, on=column, how='semi').height:,} of them have attributes"
        lines.append(f"{line}.")
    for column, label, style in (
        ("rating", "Ratings", "g"),
        ("weight", "Weights", "g"),
        ("completion", "Completions", ".0%"),
        ("at", "Times", "%Y-%m-%d %H:%M:%S UTC"),
    ):
        if column in events.collect_schema():
            values = pl.col(column)
            span = events.select(low=values.min(), high=values.max(), empty=values.null_count())
            low, high, empty = span.collect(engine="streaming").row(0)
            if low is not None:
                lines.append(f"{label} run from {low:{style}} to {high:{style}}.")
            if empty:
                lines.append(f"{label} are missing from {empty:,} events.")
    if weights := {t: w for t, w in summary.event_weights.items() if w is not None}:
        lines.append(f"Event weights: {', '.join(f'{t} {w:g}' for t, w in weights.items())}.")
    if names := sorted(lake.read_descriptions()["attribute"].unique()):
        lines.append(f"Item text taken from the event rows: {', '.join(names)}.")
    return lines
