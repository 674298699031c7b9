"""Ranks a shard's users once by each model, for all the tables and lists that need the result."""

from dataclasses import replace

from recsys_tasks.lists.assembly import Source
from recsys_tasks.lists.kept_candidates import keeping
from recsys_tasks.lists.named import NamedList
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.models.als import Als
from recsys_tasks.models.base import Model
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.ranking.engine import ScoreSource
from recsys_tasks.ranking.shared_scores import SharedScores
from recsys_tasks.stages.candidate_files import CandidateFiles


def served_source(
    recommender: Recommender, models: list[Model], lists: list[NamedList], files: CandidateFiles
) -> Source:
    """Returns the first model's scores. The others' are found first, since it may draw on them."""
    context, builder, (served, *others) = recommender.context, recommender.user_builder, models

    def scores(model: Model) -> ScoreSource:
        source = context.fit(model).users
        is_kept = model.keeps_candidates and context.budget.reuse_nights > 1
        return keeping(source, files.memory(model)) if is_kept else source

    def shared(model: Model, depth: int, enough: int | None = None) -> SharedScores:
        deep = scores(model).top(files.users, depth, builder.allowed)
        return SharedScores(context.fit(model).users, files.users, deep, builder.allowed, enough)

    for model in (model for model in others if not model.min_score):
        is_member = model.name in (Als.name, Tfidf.name, *served.depends_on)
        depth = max(builder.depth, is_member * served.member_depth(context.dataset))
        context.rank_by(model, shared(model, depth))
    source = Source.of(context, served)
    needs = [each.depth_needed(recommender) for each in lists if each.can_share_scores]
    if needs and (limit := served.shared_depth(context.dataset)):
        depth = int(max(recommender.n, min(max(needs), limit)))
        return replace(source, scores=shared(served, depth, enough=0))
    return replace(source, scores=scores(served))


def for_length(source: Source, n: int) -> Source:
    """Tells the scores that several lists share how many items one list needs from them."""
    if not isinstance(source.scores, SharedScores) or source.scores.enough is None:
        return source
    return replace(source, scores=replace(source.scores, enough=n))
