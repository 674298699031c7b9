"""Writes the text of a commented config from what an extract found."""

from recsys_tasks.ingest.questions import format_setting
from recsys_tasks.ingest.settings import SETTABLE_ROLES, TABLE_TYPES, InputSettings, SourceSettings
from recsys_tasks.lake.summary.extract_summary import ExtractSummary

EXAMPLES = {
    "ignore": ["old/*"],
    "separator": ";",
    "decimal": ",",
    "day_first": True,
    "time_format": "%d/%m/%Y %H:%M",
    "rating_scale": [1, 5],
}


def render_config(source: str, settings: SourceSettings, summary: ExtractSummary) -> str:
    """Returns a config in TOML that sets the source and the columns that were found.

    It names columns but not files, so that tomorrow's files are picked up too.
    """
    lines = [_format_comment(line) for line in summary.format_lines()] + [
        "",
        _format_setting("source", source),
    ]
    for name in ("timezone", "max_rejected"):
        lines.append(_format_setting(name, getattr(settings, name), SourceSettings))

    configured = settings.input.model_dump(mode="json", exclude_defaults=True)
    lines += ["", "[input]"]
    lines += [
        _format_setting(name, v, InputSettings)
        for name, v in configured.items()
        if name not in TABLE_TYPES
    ]
    lines += [
        f"# {_format_setting(name, v, InputSettings)}"
        for name, v in EXAMPLES.items()
        if name not in configured
    ]

    for kind in TABLE_TYPES:
        files = [file for file in summary.files if file.kind == kind and file.roles]
        # A role is written only where it holds for every file of the table.
        columns = {role: {file.roles.get(role) for file in files} for role in SETTABLE_ROLES}
        del columns["event_id"]  # a detected key is verified, and a configured one is not
        table = {role: names.pop() for role, names in columns.items() if len(names) == 1}
        table = {role: name for role, name in table.items() if name}
        if kind == "interactions" and summary.is_anonymous:
            table["user"] = ""
        table |= configured.get(kind, {})
        if table:
            names = ", ".join(file.name for file in files[:3]) + (", ..." if files[3:] else "")
            lines += ["", _format_comment(names), f"[input.{kind}]"]
            lines += [_format_setting(name, value) for name, value in table.items()]

    if summary.event_weights:
        lines += ["", "# A negative weight is a dislike.", "[event_weights]"]
        lines += [
            _format_setting(t, 1.0 if w is None else w) for t, w in summary.event_weights.items()
        ]
    return "\n".join(lines) + "\n"


def _format_setting(
    name: str, value: object, section: type[SourceSettings | InputSettings] | None = None
) -> str:
    """Returns one setting as TOML, with its description from `section` as a comment."""
    description = section and section.model_fields[name].description
    return format_setting(name, value) + (f"    # {description}" if description else "")


def _format_comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)
