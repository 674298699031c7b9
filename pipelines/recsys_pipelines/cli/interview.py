"""The dialogue of `recsys init`: asks about the source until a person confirms how it is read."""

import glob
import re
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import click
from pydantic import ValidationError

from recsys_pipelines.terminal import one_line, say
from recsys_tasks.errors import InputError
from recsys_tasks.ingest.questions import (
    UNDECIDED,
    Choice,
    Question,
    SectionUpdate,
    UnclearSourceError,
    apply_update,
    format_choices,
    format_setting,
)
from recsys_tasks.ingest.schema_inference.roles import OPTIONAL_ROLES, REQUIRED_ROLES
from recsys_tasks.ingest.settings import SourceSettings, TableType
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.summary.extract_summary import ExtractSummary
from recsys_tasks.lake.summary.preview import describe_events
from recsys_tasks.redaction import revealed

Extractor = Callable[[SourceSettings], AbstractContextManager[tuple[ExtractSummary, Lake]]]
MAX_ASKED_EVENT_TYPES = 20


@dataclass
class Interview:
    """Adds a person's answers to `settings`. It prints to stderr, which leaves stdout to TOML."""

    settings: SourceSettings
    extract: Extractor

    def run(self) -> tuple[SourceSettings, ExtractSummary]:
        """Return the confirmed settings, and the summary of the source as they read it."""
        if hasattr(signal, "siginterrupt"):  # polars' handler would make a prompt ignore Ctrl-C.
            signal.siginterrupt(signal.SIGINT, True)
        may_ask_for_catalog = True
        while True:
            try:
                with self.extract(self.settings) as (summary, lake):
                    sentences = describe_events(lake, summary.is_anonymous)
            except UnclearSourceError as error:
                self._resolve(error)
                continue
            if may_ask_for_catalog:
                may_ask_for_catalog = False
                if self._ask_for_catalog(summary):
                    continue
            if self._ask_for_event_weights(summary):
                continue
            for line in ["", *summary.format_lines(), "", *(f"  {text}" for text in sentences)]:
                _print_line(line)
            if click.confirm("Is that right?", default=True, err=True):
                return self.settings, summary
            self._ask_for_correction(summary)

    def _update(self, kind: TableType | None, update: SectionUpdate) -> None:
        try:
            section = apply_update(self.settings.input, kind, update)
        except ValidationError as error:
            _print_line(f"That is not valid: {error.errors()[0]['msg']}.")
            return
        self.settings = self.settings.model_copy(update={"input": section})

    def _resolve(self, error: UnclearSourceError) -> None:
        """Apply what `error` knows, and ask its first question, on which the others may depend."""
        for line in ["", *revealed(error.summary).splitlines()]:
            _print_line(line)
        if error.questions:
            self._update(error.kind, {**error.known, **ask_question(error.questions[0])})
            return
        for key, value in error.known.items():
            if value is not None:
                say(format_setting(key, value), err=True)
        if not click.confirm("Use that?", default=True, err=True):
            raise InputError("No config was written. Write a `query` that gives one row per event.")
        self._update(error.kind, error.known)

    def _ask_for_catalog(self, summary: ExtractSummary) -> bool:
        """Ask which unused file is the catalogue, if none is. Return whether one was chosen."""
        names = [file.name for file in summary.files if file.state == "skipped"]
        if summary.items or not names:
            return False
        choices = [Choice(name, "", {"files": [name]}) for name in names]
        choices.append(Choice("none", "", {}))
        update = ask_question(Question("Does one of these describe the items?", "files", choices))
        self._update("items", update)
        return bool(update)

    def _ask_for_event_weights(self, summary: ExtractSummary) -> bool:
        """Ask for the weight of each unknown event type. Return whether there was one."""
        names = [name for name, weight in summary.event_weights.items() if weight is None]
        if not 0 < len(names) <= MAX_ASKED_EVENT_TYPES:
            return False
        _print_line("A view weighs 1, a purchase 5, and a dislike -2.")
        weights = dict(self.settings.event_weights)
        for name in names:
            weights[name] = click.prompt(f'Weight of "{one_line(name)}"', 1.0, err=True)
        is_changed = weights != self.settings.event_weights
        self.settings = self.settings.model_copy(update={"event_weights": weights})
        return is_changed

    def _ask_for_correction(self, summary: ExtractSummary) -> None:
        """Mark the role that is wrong as undecided, so that the next extract asks about it."""
        roles = REQUIRED_ROLES["interactions"] + OPTIONAL_ROLES["interactions"]
        choices = [Choice(role, summary.roles.get(role, ""), {role: UNDECIDED}) for role in roles]
        # One file stands for each series, and a pattern for its later versions too.
        patterns = {
            re.sub(r"\d+(?:[-_]\d+)*", "*", glob.escape(file.name)) for file in summary.files
        }
        patterns = {re.sub(r"/(recent|(before )?\*)$", "", pattern) for pattern in patterns}
        choices += [
            Choice(name, "alone holds the events", {"files": [name]}) for name in sorted(patterns)
        ]
        self._update("interactions", ask_question(Question("What should change?", "role", choices)))


def ask_question(question: Question) -> SectionUpdate:
    """Print `question`, and return the update of the answer."""
    _print_line(question.text)
    for number, line in enumerate(format_choices(question.choices), 1):
        _print_line(f"  {number:2}. {line}".rstrip())
    choices = {choice.label: choice for choice in question.choices}
    choices |= {str(number): choice for number, choice in enumerate(question.choices, 1)}
    is_list = question.key in ("files", "void_statuses")
    while True:
        answer = click.prompt("One or more numbers" if is_list else "Answer", err=True).strip()
        if answer in choices:
            return choices[answer].update
        numbers = answer.replace(",", " ").split()
        updates = [choices[number].update for number in numbers if number in choices]
        if is_list and len(updates) == len(numbers) > 0:
            return {
                question.key: [value for item in updates for value in item.get(question.key, [])]
            }
        if question.allows_text and not answer.isdigit():
            return {question.key: answer}
        _print_line(f"Give a number from 1 to {len(question.choices)}.")


def _print_line(text: str) -> None:
    say(text.replace("\n", " "), err=True)
