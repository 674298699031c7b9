"""The hybrid's members: the models that propose candidates and score them for the ranker.

To add one, add a row to `MEMBERS`. Any model of the registry can also be added by config.
"""

from dataclasses import dataclass

from recsys_tasks.models.als import Als
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid import member_scores as scores
from recsys_tasks.models.hybrid import timed_scores as timed
from recsys_tasks.models.hybrid.member_inputs import Fit, Inputs
from recsys_tasks.models.hybrid.plan import Needs, Plan
from recsys_tasks.models.popular import Popular
from recsys_tasks.models.ranker.candidates import BEHAVIOUR, CONTENT, POPULARITY, Member
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.models.user_knn import UserKnn

BY_SEGMENT = Popular(by_segment=True)


@dataclass(frozen=True)
class MemberSpec:
    """One row of `MEMBERS`."""

    name: str
    family: int
    share: float  # its relative share of the candidates; with 0 it only scores those of others
    fit: Fit
    needs: Needs = Needs.NOTHING
    blend: float = 0  # its weight in the fixed blend, if it has no share


TIMES, NO_TIMES, SMALL = Needs.TIMES, Needs.NO_TIMES, Needs.SMALL_DATA
CLOCK, DISLIKES, REPEATS, FEW_IDS = Needs.CLOCK, Needs.DISLIKES, Needs.REPEATS, Needs.FEW_IDS
# A member that builds on another comes after it.
MEMBERS = [
    MemberSpec("als", BEHAVIOUR, 1, scores.configured(Als)),
    MemberSpec("ease", BEHAVIOUR, 1, scores.ease),
    MemberSpec("rp3beta", BEHAVIOUR, 0.7, scores.rp3beta),
    MemberSpec("tfidf", CONTENT, 0.3, scores.configured(Tfidf)),
    MemberSpec("categories", CONTENT, 0, scores.category_match, blend=0.25),
    MemberSpec("popular", POPULARITY, 0.1, scores.fixed(Popular()), TIMES),
    MemberSpec("popular", POPULARITY, 0.3, scores.fixed(Popular()), NO_TIMES),
    MemberSpec("segment", POPULARITY, 0.2, scores.fixed(BY_SEGMENT), Needs.USER_SEGMENTS),
    # More views of the same likes. Comparing users costs the square of an item's audience.
    MemberSpec("user_knn", BEHAVIOUR, 0.7, scores.configured(UserKnn), SMALL),
    MemberSpec("item_knn", BEHAVIOUR, 0.3, scores.item_knn, SMALL | NO_TIMES),
    MemberSpec("coarse_als", BEHAVIOUR, 0.3, scores.coarse_als, SMALL),
    MemberSpec("als_angle", BEHAVIOUR, 0, scores.als_cosine, SMALL),
    MemberSpec("als_user_knn", BEHAVIOUR, 0.3, scores.als_user_knn, SMALL | NO_TIMES | FEW_IDS),
    MemberSpec("als_item_knn", BEHAVIOUR, 0, scores.als_item_knn, SMALL | NO_TIMES | FEW_IDS),
    MemberSpec("low_pass", BEHAVIOUR, 0, scores.low_pass, SMALL),
    MemberSpec("supporters", BEHAVIOUR, 0, scores.support("rp3beta", 0), SMALL),
    MemberSpec("strongest_ease", BEHAVIOUR, 0, scores.support("ease", 3), SMALL),
    MemberSpec("strongest_tfidf", CONTENT, 0, scores.support("tfidf", 4), SMALL),
    # The order of each user's events.
    MemberSpec("recent_ease", BEHAVIOUR, 0.5, timed.on_recent_likes("ease", 8), TIMES),
    MemberSpec("recent_tfidf", CONTENT, 0.2, timed.on_recent_likes("tfidf", 3), TIMES),
    MemberSpec("recent_als_angle", BEHAVIOUR, 0, timed.recent_als_cosine, TIMES),
    MemberSpec("follows", BEHAVIOUR, 0.7, timed.follows, TIMES),
    MemberSpec(
        "follows_latest", BEHAVIOUR, 0.2, timed.on_recent_likes("follows", 1), SMALL | TIMES
    ),
    MemberSpec("follows_twice", BEHAVIOUR, 0, timed.follows_twice, SMALL | TIMES),
    MemberSpec("next_visit", BEHAVIOUR, 0.4, timed.next_visit, TIMES),
    MemberSpec(
        "next_visit_latest", BEHAVIOUR, 0, timed.on_recent_likes("next_visit", 1), SMALL | TIMES
    ),
    MemberSpec("trend_then", POPULARITY, 0.3, timed.trend_at_last_visit(1), SMALL | TIMES),
    MemberSpec("long_trend_then", POPULARITY, 0, timed.trend_at_last_visit(4), SMALL | TIMES),
    # What is happening now.
    MemberSpec("trending", POPULARITY, 1, scores.fixed(Popular(ranking="trending")), CLOCK),
    MemberSpec("ease_lately", BEHAVIOUR, 0.2, timed.on_last_days("ease"), SMALL | CLOCK),
    MemberSpec("peers_lately", BEHAVIOUR, 0.5, timed.peers_lately, SMALL | CLOCK),
    MemberSpec("recent_audience", BEHAVIOUR, 0, timed.recent_audience, SMALL | CLOCK),
    # The kinds of feedback.
    MemberSpec("disliked_rp3beta", BEHAVIOUR, 0, scores.on_dislikes("rp3beta"), DISLIKES, -0.25),
    MemberSpec("disliked_tfidf", CONTENT, 0, scores.on_dislikes("tfidf"), SMALL | DISLIKES, -0.25),
    MemberSpec("seen_ease", BEHAVIOUR, 0, scores.ease_of_all_seen, SMALL | DISLIKES),
    MemberSpec("chosen_ease", BEHAVIOUR, 0.3, scores.on_choices("ease"), Needs.EVENT_TYPES),
    # The user's own items.
    MemberSpec("repeats", BEHAVIOUR, 1, scores.own_likes, REPEATS),
    MemberSpec("repeats_lately", BEHAVIOUR, 0.5, timed.own_events(8), REPEATS | CLOCK),
    MemberSpec("repeats_now", BEHAVIOUR, 0, timed.own_events(1), REPEATS | CLOCK),
    MemberSpec("chosen_before", BEHAVIOUR, 0, scores.own_choices, REPEATS | Needs.EVENT_TYPES),
]


def member_specs(plan: Plan) -> list[MemberSpec]:
    """The rows of `MEMBERS` that apply, and then one for each model that the config adds."""
    specs = {spec.name: spec for spec in MEMBERS if spec.needs in plan.met}
    for model in plan.extra_models:
        family = CONTENT if model.reads_content else BEHAVIOUR
        specs.setdefault(model.name, MemberSpec(model.name, family, 0.5, scores.fixed(model)))
    return list(specs.values())


def fit_members(plan: Plan, context: Context) -> list[Member]:
    """Fits every member that applies to the context's dataset."""
    inputs, members = Inputs(plan, context), []
    for spec in member_specs(plan):
        product, reason = inputs.members[spec.name] = spec.fit(inputs)
        ranked = context.ranked(product)
        members.append(
            Member(spec.name, spec.family, spec.share, spec.blend, product, reason, ranked)
        )
    return members
