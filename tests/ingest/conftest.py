import tomllib
from pathlib import Path

import pytest

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.questions import UnclearSourceError, apply_update
from recsys_tasks.ingest.settings import InputSettings, SourceSettings
from recsys_tasks.lake.erasure import ErasedUsers
from recsys_tasks.lake.extract import extract
from recsys_tasks.lake.reader import Lake
from recsys_tasks.lake.summary.extract_summary import ExtractSummary


class Intake:
    """A source folder and a lake."""

    def __init__(self, root: Path) -> None:
        self.directory, self.lake = root / "source", Lake(root / "workspace" / "lake")
        self.directory.mkdir(parents=True)

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, source=None, full_refresh=False, new_source=False, **config) -> ExtractSummary:
        settings = SourceSettings(source=str(source or self.directory), **config)
        return extract(
            settings, self.lake.directory, full_refresh=full_refresh, new_source=new_source
        )

    def refusal(self, source=None, **config) -> str:
        with pytest.raises(InputError) as caught:
            self.run(source, **config)
        return str(caught.value)

    def run_as_told(self, source=None, **config) -> ExtractSummary:
        """With the config that the refusal ends in, pasted as it is."""
        message = self.refusal(source, **config)
        return self.run(source, **config | tomllib.loads(message[message.index("\n\n[input") :]))

    def run_with_answers(self, *answers: str, source=None, **config) -> ExtractSummary:
        """Answers each question that is asked with the choice that has the next label."""
        settings = InputSettings.model_validate(config.pop("input", {}))
        for answer in answers:
            with pytest.raises(UnclearSourceError) as caught:
                self.run(source, input=settings, **config)
            error = caught.value
            choices = {choice.label: choice for choice in error.questions[0].choices}
            settings = apply_update(settings, error.kind, {**error.known, **choices[answer].update})
        return self.run(source, input=settings, **config)

    def events(self, *columns: str) -> list[tuple]:
        columns = columns or ("user_id", "item_id")
        return self.lake.scan_events().select(columns).sort(columns).collect().rows()

    def erase(self, *users: str) -> int:
        workspace = self.lake.directory.parent
        (erased := ErasedUsers.load(workspace).with_ids(users)).save(workspace)
        return self.lake.erase(erased)

    def rejected(self) -> list[tuple]:
        return self.lake.read_rejected_rows().select("line", "cause").rows()


@pytest.fixture
def intake(tmp_path) -> Intake:
    return Intake(tmp_path)


@pytest.fixture(scope="session")
def new_intake(tmp_path_factory):
    return lambda: Intake(tmp_path_factory.mktemp("intake"))
