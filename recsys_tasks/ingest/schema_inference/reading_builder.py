"""Gives each role its column: from the config, from earlier runs, or from the evidence."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from recsys_tasks.ingest.questions import UNDECIDED
from recsys_tasks.ingest.schema_inference import companions
from recsys_tasks.ingest.schema_inference.id_checks import (
    ask_about_unnamed_item,
    drop_dependent_ids,
    replace_per_order_user,
)
from recsys_tasks.ingest.schema_inference.id_scores import score_id_candidates
from recsys_tasks.ingest.schema_inference.join_paths import list_column_paths
from recsys_tasks.ingest.schema_inference.line_totals import apply_line_total
from recsys_tasks.ingest.schema_inference.reading import FIXED_SCORE, ColumnPath, Reading
from recsys_tasks.ingest.schema_inference.references import ReferenceGraph, get_noun
from recsys_tasks.ingest.schema_inference.role_questions import (
    build_rating_question,
    build_role_question,
)
from recsys_tasks.ingest.schema_inference.roles import (
    INCIDENTAL_ROLES,
    OPTIONAL_ROLES,
    REQUIRED_ROLES,
)
from recsys_tasks.ingest.schema_inference.table_profile import TableProfile
from recsys_tasks.ingest.schema_inference.value_scores import VALUE_SCORERS
from recsys_tasks.ingest.settings import FURTHER_STATUS_ROLES, TableSettings, TableType
from recsys_tasks.ingest.vocabulary.header_scores import find_headers, score_header
from recsys_tasks.ingest.vocabulary.score_levels import LIKELY, POSSIBLE
from recsys_tasks.ingest.vocabulary.spelling import to_name_key
from recsys_tasks.ingest.vocabulary.value_headers import OTHER_TIME

# An order's lines take these from their order.
INHERITED_ROLES = ("time", "event", "status", "rating")
PLACEHOLDER_NAME = re.compile(r"column_\d+")
Scores = dict[ColumnPath, float]


@dataclass
class ReadingBuilder:
    """Assigns the roles of one table, in the order of REQUIRED_ROLES and OPTIONAL_ROLES."""

    table: TableProfile
    kind: TableType
    settings: TableSettings
    graph: ReferenceGraph = field(default_factory=lambda: ReferenceGraph([]))
    previous_roles: Mapping[str, str] = field(default_factory=dict)
    """The roles of earlier runs, which stay as long as their columns exist."""
    score_id: Callable[[str, ColumnPath], float] | None = None
    """Scores a column as "user" or "item", in a table that does not hold the events."""

    def build(self) -> Reading:
        ignored_keys = set(map(to_name_key, self.settings.ignore))
        paths = list_column_paths(self.table, self.graph)
        paths = [path for path in paths if to_name_key(path.column) not in ignored_keys]
        self.reading = reading = Reading(self.table, self.kind, paths)
        roles = REQUIRED_ROLES[self.kind] + OPTIONAL_ROLES.get(self.kind, ())
        self.open_roles = [role for role in roles if getattr(self.settings, role, None) is None]
        self._assign_fixed_roles(roles)
        for role in roles:
            if role in self.open_roles and role not in reading.roles:
                self._assign_best(role, self._score_candidates(role))
            name = getattr(self.settings, role, None)
            is_named = name == UNDECIDED or (bool(name) and role not in INCIDENTAL_ROLES)
            is_required = role in REQUIRED_ROLES[self.kind] and role in self.open_roles
            if role not in reading.roles and (is_required or is_named):
                reading.missing_roles.append(role)
        is_anonymous = self.kind == "interactions" and self.settings.user == ""
        if is_anonymous and reading.roles.keys().isdisjoint({"order", "session"}):
            reading.missing_roles.append("order")  # Nothing else relates one item to another.
        if self.kind in ("items", "users"):
            companions.add_attribute_companions(reading)
        elif self.settings.time != "":
            companions.complete_time(reading, self._list_candidate_paths("time"))
        if self.kind == "interactions":
            companions.add_rating_condition(reading, "rated_if" in self.previous_roles)
            apply_line_total(reading, self.open_roles)
            self._add_further_statuses()
            self._ask_about_possible_roles()
        return reading

    def _assign_fixed_roles(self, roles: tuple[str, ...]) -> None:
        for role in roles:
            if (name := getattr(self.settings, role, None)) and name != UNDECIDED:
                self._assign_best(role, self._find_named(name, self.reading.paths))
        for role in self.open_roles:
            name = self.previous_roles.get(role, "")
            for path in list(self._find_named(name, self.reading.list_free_paths()))[:1]:
                self.reading.assign(role, path, FIXED_SCORE)

    def _find_named(self, name: str, paths: list[ColumnPath]) -> Scores:
        """Return the column labelled `name`, or else the nearest that spell it differently."""
        matches = [path for path in paths if path.label == name][:1]
        if not matches and name:
            matches = [path for path in paths if to_name_key(path.column) == to_name_key(name)]
            if "(of " in name:  # The table of the joined column may have been renamed.
                matches = [path for path in matches if path.references] or matches
            matches = [path for path in matches if path.references == matches[0].references]
        return dict.fromkeys(matches, FIXED_SCORE)

    def _score_candidates(self, role: str) -> Scores:
        if role in ("user", "item") and not self.score_id:
            return score_id_candidates(role, self.reading, self.graph)
        paths = self._list_candidate_paths(role)
        if self.score_id and role in ("user", "item"):
            return {path: self.score_id(role, path) for path in paths}
        return {path: self._score_value(role, path) for path in paths}

    def _score_value(self, role: str, path: ColumnPath) -> float:
        score = VALUE_SCORERS[role](self.reading, path)
        if path.references and _is_decoded(role, path):
            return min(score, score_header(role, path.references[-1].column) or score)
        return score

    def _list_candidate_paths(self, role: str) -> list[ColumnPath]:
        """Return the free columns of the table, and those that can give its rows `role`."""
        return [
            path
            for path in self.reading.list_free_paths()
            if not path.references or (role in INHERITED_ROLES and self._is_inherited(role, path))
        ]

    def _is_inherited(self, role: str, path: ColumnPath) -> bool:
        """Return whether `path` leads only through the event's order, or toward its user."""
        user = self.reading.roles.get("user")
        user_steps = user.references if user else ()
        steps = path.references[:-1] if _is_decoded(role, path) else path.references
        for depth, step in enumerate(steps):
            if depth < len(user_steps):
                if step != user_steps[depth] or score_header("user", step.column):
                    return False
            elif depth or step.column != self.reading.get_column("order", self.table):
                return False
            elif find_headers("item", step.table.columns) or role == "rating":
                return False  # A review or a return is about a part of the order.
        return True

    def _assign_best(self, role: str, scores: Scores) -> None:
        """Give `role` to the column with the highest of `scores`, and ask about a tie."""
        best_score = max(scores.values(), default=0)
        if best_score < LIKELY:
            return
        paths = [path for path, score in scores.items() if score == best_score]
        nearest_depth = min(len(path.references) for path in paths)
        paths = [path for path in paths if len(path.references) == nearest_depth]
        if role in ("user", "item") and best_score != FIXED_SCORE:
            paths = drop_dependent_ids(role, paths)
        elif role == "status":  # The others become its companions.
            paths = paths[:1]
        elif role == "time" and len(paths) > 1 and best_score != FIXED_SCORE:
            paths = companions.find_earliest_time(paths) or paths
        else:  # `Quantity` comes before `Quantity (planned)`.
            paths = [path for path in paths if "(" not in path.column] or paths
        self.reading.assign(role, paths[0], best_score)
        if len(paths) > 1 and role not in INCIDENTAL_ROLES:
            is_optional = role not in REQUIRED_ROLES[self.kind]
            question = build_role_question(role, paths, "Several columns fit equally.", is_optional)
            self.reading.questions.append(question)
        if role == "user" and best_score != FIXED_SCORE and self.kind == "interactions":
            replace_per_order_user(self.reading)

    def _add_further_statuses(self) -> None:
        """Add the other columns that mark orders as void, such as `cancelled_at`."""
        if "status" not in self.reading.roles or self.settings.void_statuses is not None:
            return
        scores = self._score_candidates("status")
        paths = [path for path, score in scores.items() if score > LIKELY]
        for role in FURTHER_STATUS_ROLES:
            previous = self._find_named(
                self.previous_roles.get(role, ""), self.reading.list_free_paths()
            )
            free_paths = [path for path in paths if path not in self.reading.roles.values()]
            if candidates := [*previous, *free_paths]:
                self.reading.roles[role] = candidates[0]

    def _ask_about_possible_roles(self) -> None:
        """Ask about each unassigned role for which a column scores at least POSSIBLE."""
        reading = self.reading
        asked_paths: list[ColumnPath] = []
        for role in "time", "status", "event", "rating":
            if role not in self.open_roles or role in reading.roles:
                continue
            if role == "time" and "year" in reading.roles:
                continue
            scores = self._score_candidates(role)
            paths = [
                path
                for path in sorted(scores, key=scores.__getitem__, reverse=True)
                if scores[path] >= POSSIBLE or (role == "time" and self._may_be_event_time(path))
                if path not in asked_paths and not self._is_named_in_config(path)
                if not path.references or role in ("time", "status")
            ]
            asked_paths += paths
            if paths and role == "rating":
                may_be_weight = "weight" in self.open_roles and "weight" not in reading.roles
                reading.questions.append(build_rating_question(paths, may_be_weight))
            elif paths:
                reason = "A column may say that some orders are void." if role == "status" else ""
                reading.questions.append(build_role_question(role, paths, reason, True))
        ask_about_unnamed_item(reading)

    def _may_be_event_time(self, path: ColumnPath) -> bool:
        """Return whether a column has dates, unless they are evidently a user's or an item's."""
        if not path.profile.is_date:  # The parser may not know the format.
            return path.profile.match_fraction(r"^\D{0,12}(19|20)\d\d([-/.]\d\d?){2}") > 0.9
        if score_header("time", path.column) != OTHER_TIME:
            return True
        id_columns = [self.reading.get_column(role, path.table) for role in ("user", "item")]
        return all(
            path.table.is_determined_by(path.column, column) is False
            for column in filter(None, id_columns)
        )

    def _is_named_in_config(self, path: ColumnPath) -> bool:
        """Return whether the user has named the column, and so has seen what it holds."""
        return path.column in self.settings.names and not PLACEHOLDER_NAME.fullmatch(path.column)


def _is_decoded(role: str, path: ColumnPath) -> bool:
    """Return whether `path` ends in a table of dates or statuses, as for `order_date_key`."""
    return score_header(role, get_noun(path.references[-1].column)) >= LIKELY
