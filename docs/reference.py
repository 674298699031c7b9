"""Write docs/config.md from the settings in the code: `python docs/reference.py`."""

import json
from pathlib import Path

from pydantic_core import to_jsonable_python

from recsys_tasks.config.exports import Export
from recsys_tasks.config.gates import GateSettings
from recsys_tasks.config.schema import Config
from recsys_tasks.lists.settings import ListSettings
from recsys_tasks.models.base import Model
from recsys_tasks.models.registry import MODELS
from recsys_tasks.ranking.rule_settings import RuleSettings
from recsys_tasks.ranking.wording import Wording

PAGE = Path(__file__).with_name("config.md")
SECTIONS = {"model", "rules", "gates", "input", "lists", "reasons", "exports"}
OPENING = """# Config

<!-- Written by docs/reference.py from the code. Edit the settings' docstrings instead. -->

Everything is optional. The file is the one given by `--config`, or the workspace's own, or
`./recsys.toml`; options on the command line outrank it. Paths in it are relative to it. An unknown
key is an error, and so is a setting that can have no effect.
`recsys init SOURCE` writes one to start from. `[input]` is described in [input.md](input.md).

```toml
source = "data/"
models = ["hybrid", "als", "tfidf"]

[model.als]
factors = 128

[rules]
eligible = "stock > 0 and expires >= as_of"
block = ["POST", "DOT"]
boosts = [{ where = "margin > 0.4", factor = 1.2 }]
category_cap = { column = "brand", limit = 3 }
```"""
RULES = """\
Rules act before a list is cut to `top_n`, in every table of lists, fallbacks included. A list draws
deeper to stay full, but rules outrank fullness. An item for which a condition is null does not meet
it. A user is in the hold-out group if the first 8 hex digits of md5(salt + id) are below
share * 2³²; they still get a list. [lists.md](lists.md#rules) explains `user.NAME` and pins."""
LISTS = """\
See [lists.md](lists.md). A list's `rules` take the keys above, apart from the last three."""
EXPORTS = """\
Each is run after a publish, rollback or erasure. See [exports.md](exports.md)."""
REASONS = """\
Each key rewords or translates one reason. A text may hold the placeholder of its default, once."""


def table(settings, leave_out=()):
    rows = ["| key | default | meaning |", "| --- | --- | --- |"]
    for name, field in settings.model_fields.items():
        if name not in leave_out:
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            default = to_jsonable_python(default)
            shown = "" if default in (None, [], {}, "") else f"`{json.dumps(default)}`"
            meaning = " ".join(field.description.split()).replace("|", r"\|")
            rows.append(f"| `{name}` | {shown} | {meaning} |")
    return "\n".join(rows)


def page():
    parts = [OPENING, "## Top level", table(Config, SECTIONS)]
    parts += ["## [rules]", RULES, table(RuleSettings)]
    parts += ["## [lists.NAME]", LISTS, table(ListSettings, ["rules"])]
    parts += ["## [reasons]", REASONS, table(Wording), "## [gates]", table(GateSettings)]
    parts += ["## [[exports]]", EXPORTS, table(Export)]
    parts += ["## Every model", table(Model)]
    for name, model in MODELS.items():
        parts += [f"## [model.{name}]", model.__doc__, table(model, Model.model_fields)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
