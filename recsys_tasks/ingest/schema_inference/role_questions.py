"""Builds the questions about the columns of one reading."""

from collections.abc import Iterable

from recsys_tasks.ingest.questions import Choice, Question
from recsys_tasks.ingest.schema_inference.id_scores import list_id_candidates
from recsys_tasks.ingest.schema_inference.reading import ColumnPath, Reading
from recsys_tasks.ingest.vocabulary.header_scores import score_header
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN

ROLE_LABELS = {
    "user": "user (who acted)",
    "item": "item (what is recommended)",
    "event": "event type, such as view or purchase",
    "weight": "weight, such as a count, quantity or duration",
    "status": "status of the order",
}


def build_column_choices(role: str, paths: Iterable[ColumnPath]) -> list[Choice]:
    """Return a choice for each distinct label among `paths`."""
    choices = {
        path.label: Choice(path.label, path.profile.describe(), {role: path.label})
        for path in reversed(list(paths))
    }
    return list(reversed(choices.values()))


def build_role_question(
    role: str, paths: Iterable[ColumnPath], reason: str = "", is_optional: bool = False
) -> Question:
    """Return the question which of `paths` has `role`. `reason` is its first sentence."""
    paths = list(paths)
    choices = build_column_choices(role, paths)
    if is_optional:
        choices.append(Choice('""', "none of these", {role: ""}))
    text = f"{reason} Which column is the {ROLE_LABELS.get(role, role)}?".strip()
    return Question(text, role, choices)


def build_rating_question(paths: list[ColumnPath], may_be_weight: bool) -> Question:
    """Return the question which of `paths` is the rating, or else the weight or the event type."""
    choices = []
    for path in paths:
        evidence = path.profile.describe()
        if not path.profile.is_numeric:
            update = {"rating": "", "event": path.label}
            choices.append(Choice(f"{path.label}, as `event`", evidence, update))
            continue
        choices.append(Choice(path.label, evidence, {"rating": path.label}))
        if may_be_weight:
            update = {"rating": "", "weight": path.label}
            meaning = "if it is a count, quantity or duration"
            choices.append(Choice(f"{path.label}, as `weight`", meaning, update))
    choices.append(Choice('""', "none of these", {"rating": ""}))
    return Question("Which column is the rating?", "rating", choices)


def build_missing_role_question(role: str, reading: Reading) -> Question:
    """Return the question about a role that no column has, with every column that could."""
    paths = reading.list_free_paths()
    if role not in ("user", "item"):
        ids = [reading.roles.get("user"), reading.roles.get("item")]
        paths = [path for path in reading.paths if path not in ids]
        is_required = role in ("tag", "tag_id") or (role == "order" and "user" not in reading.roles)
        return build_role_question(role, paths, is_optional=not is_required)
    if reading.kind == "interactions":
        # Any column that was assigned without the ids may turn out to be one of them.
        other_roles = {"user", "item", "time", "clock"} - {role}
        taken = [
            path
            for name, path in reading.roles.items()
            if name in other_roles and reading.scores.get(name, CERTAIN) >= CERTAIN
        ]
        paths = [path for path in reading.paths if path not in taken]
    paths = [path for path in paths if path.profile.can_be_id or not path.references]
    plausible_paths = list_id_candidates(role, reading)
    paths.sort(
        key=lambda path: (
            -score_header(role, path.column),
            bool(path.references),
            path not in plausible_paths,
            not path.profile.can_be_id,
        )
    )
    if role in reading.roles or reading.kind != "interactions":
        return build_role_question(role, paths)
    if role == "item":
        return build_role_question(role, paths, "There is no item id that a header names.")
    question = build_role_question(role, paths, "No column identifies a user by its header.")
    no_user = Choice('""', "none: orders without users give only the lists of items", {role: ""})
    return Question(question.text, role, [*question.choices, no_user])
