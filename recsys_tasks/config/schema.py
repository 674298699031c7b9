"""The schema of the config file, which is one TOML document and is validated strictly."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, PrivateAttr, create_model, field_validator

from recsys_tasks import tables
from recsys_tasks.common import extras
from recsys_tasks.common.serialization import digest
from recsys_tasks.common.settings_base import Settings
from recsys_tasks.config.exports import ExportSettings
from recsys_tasks.config.gates import GateSettings
from recsys_tasks.config.scheduling import ServiceSettings
from recsys_tasks.data.load import DataSettings
from recsys_tasks.lists.settings import ListSettings
from recsys_tasks.models.base import Model
from recsys_tasks.models.registry import MODELS
from recsys_tasks.ranking.rule_settings import ListRules, RuleSettings
from recsys_tasks.ranking.wording import Wording

if TYPE_CHECKING:
    ModelSections = Settings
else:
    sections = {name: (model, model()) for name, model in MODELS.items()}
    ModelSections = create_model("ModelSections", __base__=Settings, **sections)


class Config(ExportSettings, ServiceSettings, DataSettings):
    """All the settings of `recsys.toml`."""

    models: tuple[str, ...] = Field(default=("hybrid", "als", "tfidf"), min_length=1)
    """The models to fit. All are published, and the first is served."""
    top_n: int = Field(default=20, ge=1, le=1000)
    """The length of every list."""
    history_days: int = Field(default=7, ge=1, le=3660)
    """How many of the latest dates `recommendation_history` holds."""
    keep_dates: int | None = Field(default=None, ge=1)
    """How many dates' lists and reports are kept as files. By default, all."""
    keep_runs: int = Field(default=3, ge=1)
    """How many of the latest served runs keep all their tables, for `rollback`."""
    model: ModelSections = ModelSections()
    """A section for each model."""
    rules: RuleSettings = RuleSettings()
    """Business rules."""
    lists: dict[str, ListSettings] = {}
    """A section for each list to add, change or turn off."""
    reasons: Wording = Wording()
    """The text of each reason."""
    gates: GateSettings = GateSettings()
    """When a run is refused."""
    _file: Path | None = PrivateAttr(None)

    @field_validator("models")
    @classmethod
    def _known_models(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in MODELS:
                raise ValueError(f"there is no model {name!r}. Choose from: {', '.join(MODELS)}")
        return tuple(dict.fromkeys(names))

    @field_validator("lists", mode="before")
    @classmethod
    def _with_kinds(cls, lists: Any) -> Any:
        """Reads `NAME = false` as a list turned off, and a kind's name as that kind."""
        if not isinstance(lists, dict):
            return lists
        result = {}
        for name, section in lists.items():
            if not re.fullmatch(r"[a-z][a-z\d_]{0,39}", name):
                raise ValueError(f"name a list with up to 40 of a-z, 0-9 and _, and not {name!r}")
            section = {"enabled": section} if isinstance(section, bool) else section
            if isinstance(section, dict) and "kind" not in section and name in tables.KINDS:
                section = section | {"kind": name}
            result[name] = section
        return result

    @field_validator("lists")
    @classmethod
    def _complete_lists(cls, lists: dict[str, ListSettings]) -> dict[str, ListSettings]:
        for name, each in lists.items():
            if each.kind is None:
                raise ValueError(f"{name} needs a kind. Choose from: {', '.join(tables.KINDS)}")
            if each.enabled and each.kind == "by_category" and not each.column:
                raise ValueError(f"{name} needs a `column`, whose values are its rows")
        return lists

    @field_validator("model")
    @classmethod
    def _known_dependencies(cls, sections: ModelSections) -> ModelSections:
        for name, model in sections:
            choices = [other for other in MODELS if other != name]
            if unknown := [needed for needed in model.depends_on if needed not in choices]:
                raise ValueError(
                    f"{name} cannot use {unknown[0]!r}. Choose from: {', '.join(choices)}"
                )
        return sections

    @property
    def file(self) -> Path | None:
        """The file that this config was read from, if any."""
        return self._file

    @property
    def configured(self) -> dict[str, Model]:
        """Every model with its settings, by name."""
        return {
            name: model.with_repeats() if self.rules.repeats else model
            for name, model in self.model
        }

    @property
    def chosen(self) -> list[Model]:
        """The models that `models` lists, with their settings. The first is the served one."""
        return [self.configured[name] for name in self.models]

    @property
    def rule_sections(self) -> dict[str, ListRules]:
        """The top-level rules and each list's, by their name in the config."""
        of_lists = {
            f"lists.{name}.rules": each.rules for name, each in self.lists.items() if each.enabled
        }
        return {"rules": self.rules, **of_lists}

    @property
    def max_not_bought_days(self) -> float:
        """The largest `not_bought_days` of all `rule_sections`, or 0 if none has one."""
        return max(rules.not_bought_days or 0 for rules in self.rule_sections.values())

    @property
    def rule_files_key(self) -> str:
        """A hash of the contents of the files that the rules name."""
        return digest(
            *(path.read_bytes() for each in self.rule_sections.values() for path in each.files)
        )

    @property
    def key(self) -> str:
        """A hash of the settings that affect the lists: equal keys and data give equal lists."""
        names = {
            "models",
            "top_n",
            "like_threshold",
            "model",
            "rules",
            "lists",
            "reasons",
            "timezone",
            "personal_features",
        }
        return digest(self.model_dump_json(include=names, exclude_defaults=True), *self.models)

    def require_extras(self) -> None:
        """Raises InputError if a chosen model, or one that it uses, needs a missing extra."""
        members = [name for model in self.chosen for name in model.depends_on]
        for model in *self.chosen, *(self.configured[name] for name in members):
            if model.extra:
                extras.require(model.extra, f"The model {model.name}")
