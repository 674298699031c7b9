"""Finds settings that have no effect under any command, since those are probably mistakes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from recsys_tasks import tables
from recsys_tasks.ingest.schema_inference.roles import OPTIONAL_ROLES, REQUIRED_ROLES
from recsys_tasks.ingest.settings import SETTABLE_ROLES, TABLE_TYPES

if TYPE_CHECKING:
    from recsys_tasks.config.schema import Config


def no_effect_messages(config: Config) -> Iterator[str]:
    """Yields an error message for each setting that has no effect."""
    rules, inputs = config.rules, config.input
    models: dict[str, Any] = config.configured
    semantic = models["semantic"]
    has_own_model = semantic.sentence_model != type(semantic)().sentence_model
    has_no_rating = inputs.interactions.rating == ""
    cases = [
        (
            rules.holdout_salt and not rules.holdout_share,
            "rules.holdout_salt",
            "without holdout_share",
        ),
        (has_no_rating and inputs.rating_scale, "input.rating_scale", 'with rating = ""'),
        (has_no_rating and config.like_threshold is not None, "like_threshold", 'with rating = ""'),
        (
            inputs.interactions.event == "" and config.event_weights,
            "event_weights",
            'with event = ""',
        ),
        (
            semantic.word_vectors and semantic.vector_column,
            "model.semantic.word_vectors",
            "beside vector_column",
        ),
        (
            has_own_model and not semantic.extra,
            "model.semantic.sentence_model",
            "beside your own vectors",
        ),
    ]
    last_exports = {export.target: export for export in config.exports}
    cases += [
        (
            export != last_exports[export.target],
            f"The export of {export.subject}",
            f"beside a later one to the same target in {export.to}",
        )
        for export in config.exports
    ]
    for section, each in config.rule_sections.items():
        ranks = [pin.rank for pin in each.pins]
        cases += [
            (
                each.cooldown_days and not each.exclusions,
                f"{section}.cooldown_days",
                "without exclusions",
            ),
            (
                any(boost.factor == 1 for boost in each.boosts),
                f"{section}.boosts",
                "with a factor of 1",
            ),
            (len(set(ranks)) < len(ranks), f"{section}.pins", "at a rank that another pin has"),
        ]
    for name, settings in config.lists.items():
        keys = ["column", "rows"] * (settings.kind != "by_category")
        of_users = ["suppress_users", "exclusions", "repeats", "not_bought_days"]
        rule_keys = of_users * (not tables.named_list(name, str(settings.kind)).is_for_users)
        where = f"in a list of the kind {settings.kind}"
        cases += [(getattr(settings, key), f"lists.{name}.{key}", where) for key in keys]
        cases += [
            (getattr(settings.rules, key), f"lists.{name}.rules.{key}", where) for key in rule_keys
        ]
    for kind in TABLE_TYPES:
        table, roles = inputs.table(kind), REQUIRED_ROLES[kind] + OPTIONAL_ROLES.get(kind, ())
        roles += ("parent",) * (kind == "items")
        cases.append((table.query and table.files, f"input.{kind}.files", "beside a query"))
        is_separated = table.item_separator and kind != "interactions"
        cases.append((is_separated, f"input.{kind}.item_separator", "in that table"))
        has_attributes = kind in ("items", "users")
        cases += [
            (getattr(table, key) and not has_attributes, f"input.{kind}.{key}", "in that table")
            for key in ("types", "mode")
        ]
        cases += [
            (getattr(table, role) and role not in roles, f"input.{kind}.{role}", "in that table")
            for role in SETTABLE_ROLES
        ]
    for has_no_effect, name, condition in cases:
        if has_no_effect:
            yield f"{name} has no effect {condition}. Take it out, or complete it."
