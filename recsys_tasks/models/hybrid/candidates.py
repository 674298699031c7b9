"""Puts the hybrid's members and features together as the ranker's `Candidates`."""

from functools import partial

import numpy as np

from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid.feature_inputs import FeatureInputs
from recsys_tasks.models.hybrid.features import (
    DIFFERENCES,
    ITEM_FEATURES,
    USER_FEATURES,
    Difference,
    Feature,
)
from recsys_tasks.models.hybrid.members import MemberSpec, fit_members, member_specs
from recsys_tasks.models.hybrid.plan import Needs, Plan
from recsys_tasks.models.ranker.candidates import NO_MEMBER, Candidates


def fit_candidates(plan: Plan, context: Context) -> Candidates:
    """Returns the members and features for the context's users, and fits what is not yet fitted."""
    members = fit_members(plan, context)
    of_items, of_users = (
        [each for each in table if each.needs in plan.met]
        for table in (ITEM_FEATURES, USER_FEATURES)
    )
    item_names, user_names = ([each.name for each in table] for table in (of_items, of_users))
    item_features = context.learn(f"hybrid-features-{plan.key}", partial(_item_features, of_items))
    inputs = FeatureInputs(context.dataset, dict(zip(item_names, item_features, strict=True)))
    differences = [
        each
        for each in DIFFERENCES
        if each.item_feature in item_names and each.user_feature in user_names
    ]
    rows = _rows(member_specs(plan), [*of_items, *of_users], differences)
    return Candidates(
        members=members,
        per_user=plan.candidates,
        item_features=item_features,
        user_features=np.array([each.compute(inputs) for each in of_users], np.float32),
        differences=[
            (item_names.index(each.item_feature), user_names.index(each.user_feature))
            for each in differences
        ],
        feature_names=list(rows),
        credited_members=np.array([member for member, _ in rows.values()]),
        reads_clock=np.array([Needs.CLOCK in needs for _, needs in rows.values()]),
    )


def _item_features(features: list[Feature], training: Context) -> np.ndarray:
    inputs = FeatureInputs(training.dataset, {})
    for feature in features:
        inputs.item_features[feature.name] = feature.compute(inputs).astype(np.float32)
    return np.array(list(inputs.item_features.values()))


def _rows(
    members: list[MemberSpec], features: list[Feature], differences: list[Difference]
) -> dict[str, tuple[int, Needs]]:
    """Returns the table's rows by name: the member that each is credited to, and what it needs."""
    positions = {member.name: position for position, member in enumerate(members)}
    rows = {
        f"{member.name}_{kind}": (positions[member.name], member.needs)
        for kind in ("score", "z_score")
        for member in members
    }
    for feature in features:
        present = (positions[name] for name in feature.credit if name in positions)
        rows[feature.name] = next(present, NO_MEMBER), feature.needs
    for each in differences:
        rows[each.name] = NO_MEMBER, rows[each.item_feature][1] | rows[each.user_feature][1]
    return rows
