"""Questions about the source that only the user can answer, and the error that asks them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.settings import InputSettings, TableType
from recsys_tasks.redaction import sensitive

# Keys and values of `[input]`, or of the section of a table. A value of None removes the key.
SectionUpdate = Mapping[str, Any]
UNDECIDED = "?"  # as the column of a role, it makes inference ask about that role
MAX_PRINTED_CHOICES = 25


@dataclass(frozen=True)
class Choice:
    """One possible answer."""

    label: str
    """The answer as the config spells it, such as a column's name."""
    evidence: str
    update: SectionUpdate


@dataclass(frozen=True)
class Question:
    """A question whose answer is the value of `key`."""

    text: str
    key: str
    choices: Sequence[Choice] = field(default_factory=tuple)
    allows_text: bool = False
    """Whether a value that is none of the `choices` may be typed."""


class UnclearSourceError(InputError):
    """The source has several possible readings, or none. `recsys init` asks its questions.

    Args:
        summary: The first line of the message.
        questions: They are independent of each other, and the most important is first.
        kind: The table whose config section holds the answers, or None for `[input]` itself.
        settings: The current settings, whose section is repeated in the message.
        known: Values of the section that are certain. No guess is among them.
    """

    def __init__(
        self,
        summary: str,
        questions: Iterable[Question],
        kind: TableType | None = None,
        settings: InputSettings | None = None,
        known: SectionUpdate | None = None,
    ) -> None:
        self.summary = summary
        self.questions = tuple(questions)
        self.kind = kind
        self.known = known or {}
        current = {}
        if settings and kind:
            current = settings.table(kind).model_dump(mode="json", exclude_defaults=True)
        paragraphs = [summary, *map(_format_question, self.questions)]
        if self.questions:
            paragraphs.append("Answer with `recsys init` in a terminal, or complete this config:")
        paragraphs.append(self._format_section(current | dict(self.known)))
        super().__init__("\n\n".join(filter(None, paragraphs)))

    def __reduce__(self) -> tuple:
        """Pickle only the message, since Prefect and Dask copy errors between processes."""
        return InputError, (self.marked,)

    def _format_section(self, values: SectionUpdate) -> str:
        """Return the config section with `values`, and a blank, commented line per question."""
        blank_keys = dict.fromkeys(question.key for question in self.questions)
        lines = [f"[input.{self.kind}]" if self.kind else "[input]"]
        for key, value in values.items():
            if value is not None and key not in blank_keys:
                lines.append(format_setting(key, value))
        return "\n".join([*lines, *(f"# {key} =" for key in blank_keys)])


def build_setting_question(text: str, key: str, meanings: Mapping[Any, str]) -> Question:
    """Return a question whose choices are the values of `key` in `meanings`."""
    choices = [
        Choice(tomlkit.item(value).as_string(), meaning, {key: value})
        for value, meaning in meanings.items()
    ]
    return Question(text, key, choices)


def apply_update(
    settings: InputSettings, kind: TableType | None, update: SectionUpdate
) -> InputSettings:
    """Return `settings` with `update`. Its table keys go to `kind`, by default the interactions."""
    values = settings.model_dump(exclude_defaults=True)
    for key, value in update.items():
        is_global = key in InputSettings.model_fields
        section = values if is_global else values.setdefault(kind or "interactions", {})
        section[key] = value
        if value is None:
            del section[key]
    return InputSettings.model_validate(values)


def format_setting(key: str, value: object) -> str:
    """Return one line of TOML, or several for a `value` of several lines."""
    if isinstance(value, dict):
        inline_table = tomlkit.inline_table()
        inline_table.update(value)
        value = inline_table
    elif isinstance(value, str) and "\n" in value:
        value = tomlkit.string(value, multiline=True)
    return tomlkit.dumps({key: value}).rstrip()


def format_choices(choices: Sequence[Choice]) -> list[str]:
    """Return each choice's label and evidence, in aligned columns."""
    width = max((len(choice.label[:40]) for choice in choices), default=0)
    return [f"{choice.label:{width}}  {choice.evidence}" for choice in choices]


def _format_question(question: Question) -> str:
    choices = question.choices[:MAX_PRINTED_CHOICES]
    # Without a header, a column's name is a value of the data.
    lines = [sensitive(f"  {line}") for line in format_choices(choices)]
    if omitted_count := len(question.choices) - len(choices):
        lines.append(f"  and {omitted_count} more")
    return "\n".join([question.text, *lines])
