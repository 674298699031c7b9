"""The hybrid's settings, and the steps of its fit."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models.als import Als
from recsys_tasks.models.base import Model
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid.candidates import fit_candidates
from recsys_tasks.models.hybrid.more_like_this import more_like_this
from recsys_tasks.models.hybrid.new_items import WithNewItems
from recsys_tasks.models.hybrid.plan import Plan
from recsys_tasks.models.hybrid.selection import Selection, reused, select_ranker
from recsys_tasks.models.ranker.reranker import Reranker
from recsys_tasks.models.size_budget import candidates_for
from recsys_tasks.ranking.engine import Product, ScoreSource
from recsys_tasks.ranking.neighbours import as_product
from recsys_tasks.ranking.reasons import FixedReason, LikedItemReason, MemberReason
from recsys_tasks.ranking.scorer import Scorer


@dataclass(frozen=True)
class HybridFit(Serializable):
    """What the hybrid learns besides its members."""

    selection: Selection
    similar: Product
    of_new_items: Sparse | None  # the content member's weights for the items that have no events


class Hybrid(Model):
    """Candidates from several models, ordered by a ranker that learns from the recent past."""

    name = "hybrid"
    keeps_candidates = True

    members: tuple[str, ...] = ()
    """More models to draw candidates from, such as `semantic` and `two_tower`."""
    candidates: int | None = Field(default=None, ge=20, le=5000)
    """Drawn for each user, before duplicates are dropped. By default 330; fewer on large data."""
    trees: int = Field(default=120, ge=1, le=5000)
    """How many trees the ranker has, beside its small neural network."""
    new_item_ranks: tuple[Annotated[int, Field(ge=1)], ...] = (12, 18)
    """Ranks reserved for the best content matches among items with no events."""
    learn_repeats: bool | None = None
    """Also learn which items users choose again. By default, whenever `rules.repeats` is set."""

    @property
    def depends_on(self) -> tuple[str, ...]:
        return self.members

    def shared_depth(self, dataset: Dataset) -> int | None:
        # Rounding each member's share, and the new items, can add a few to the candidates.
        return (
            (self.candidates or candidates_for(dataset.user_count)) + 20 + len(self.new_item_ranks)
        )

    def member_depth(self, dataset: Dataset) -> int:
        return (self.candidates or candidates_for(dataset.user_count)) // 5 + 1

    def with_repeats(self) -> Model:
        return self.model_copy(update={"learn_repeats": self.learn_repeats is not False})

    def fit(self, dataset: Dataset, context: Context) -> HybridFit:
        """Fits the members, and trains or reuses a ranker of their candidates."""
        plan = self._plan(context)
        last = context.last_night(self) if plan.budget.reuse_nights > 1 else None
        selection = reused(last, plan, context) or select_ranker(plan, context, self.trees)
        members = {each.name: each for each in fit_candidates(plan, context.without_users).members}
        content, of_new_items = members["tfidf"], None
        is_new = dataset.known & (dataset.counts.users == 0)
        if is_new.any() and isinstance(content.reason, LikedItemReason):
            weights = mx.tidy(content.product.right)
            of_new_items = mx.keep(weights, is_new[weights.indices])
        return HybridFit(selection, as_product(more_like_this(dataset, members)), of_new_items)

    def fold_in(self, fit: HybridFit, dataset: Dataset, context: Context) -> Scorer:
        """Serves the ranker, unless a fixed blend or one member alone did better on later visits.

        Some ranks of each list are reserved for new items.
        """
        candidates, selection = fit_candidates(self._plan(context), context), fit.selection
        members = {member.name: member for member in candidates.members}
        source: ScoreSource = Reranker(
            candidates, selection.ranker, mx.row_counts(dataset.seen) > 0
        )
        reasons = [member.reason or FixedReason("catalogue") for member in members.values()]
        if alone := members.get(selection.validation.chosen):
            source, reasons = alone.product, [alone.reason or FixedReason("catalogue")]
        if fit.of_new_items is not None and (content := members["tfidf"]).reason:
            of_new_items = replace(content.product, right=fit.of_new_items)
            ranks = sorted(set(self.new_item_ranks))
            source = WithNewItems(
                source, content.ranked or content.product, of_new_items, ranks, len(reasons)
            )
            reasons.append(content.reason)
        are_items_reused = context.fit(context.settings(Als)).is_reused
        return Scorer(
            users=source,
            reason=MemberReason(reasons),
            similar=fit.similar,
            is_reused=selection.drift.nights > 0 and are_items_reused,
            metrics={"ranker_nights": selection.drift.nights, "items_reused": are_items_reused},
            notes=selection.notes,
            validation=selection.validation,
        )

    def _plan(self, context: Context) -> Plan:
        extra_models = tuple(context.configured[name] for name in self.members)
        return Plan.of(context.dataset, extra_models, self.candidates, bool(self.learn_repeats))
