"""Builds the members and features that the learned kinds of list have in common."""

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.statistics import fading
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.ranker.candidates import BEHAVIOUR, CONTENT, NO_MEMBER, Candidates, Member
from recsys_tasks.models.shared import links_of
from recsys_tasks.models.subspace_iteration import leading_singular_vectors
from recsys_tasks.models.tfidf import Tfidf
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import as_product, nearest, similarity
from recsys_tasks.ranking.reasons import FixedReason

type Features = dict[str, np.ndarray]


def member(
    name: str, scores: Product, share: float = 0, reason: str | None = None, family: int = BEHAVIOUR
) -> Member:
    """`share` is its relative share of the candidates."""
    return Member(name, family, share, 0, scores, FixedReason(reason) if reason else None)


def of_own_items(
    pairs: Sparse, values: Features, shares: dict[str, float], reason: str
) -> list[Member]:
    """Returns a member for each of `values`, which have a number for each entry of `pairs`."""
    same = mx.identity(pairs.shape[1])
    return [
        member(
            name,
            Product(mx.with_values(pairs, each), same),
            shares.get(name, 0),
            None if k else reason,
        )
        for k, (name, each) in enumerate(values.items())
    ]


def candidates(
    members: list[Member], count: int, of_items: Features, of_keys: Features | None = None
) -> Candidates:
    """Returns the ranker's inputs. Without `of_keys`, the keys are items, with their features."""
    differences = [] if of_keys else [(k, k) for k in range(len(of_items))]
    of_keys = of_keys or {f"key_{name}": values for name, values in of_items.items()}
    names = [f"{each.name}_{kind}" for kind in ("score", "z_score") for each in members]
    names += [*of_items, *of_keys, *(f"{list(of_items)[k]}_gap" for k, _ in differences)]
    credited = [*range(len(members))] * 2
    return Candidates(
        members=members,
        per_user=count,
        item_features=np.array(list(of_items.values()), np.float32),
        user_features=np.array(list(of_keys.values()), np.float32),
        differences=differences,
        feature_names=names,
        credited_members=np.array(credited + [NO_MEMBER] * (len(names) - len(credited))),
        reads_clock=np.zeros(len(names), bool),
    )


def item_trends(dataset: Dataset, items: np.ndarray, days: np.ndarray) -> Features:
    """Returns the items' popularity and momentum, from the item and the age of each event."""
    width, period = dataset.shape[1], dataset.trend_days
    counts = {
        name: np.bincount(items, fading(days, factor * period), width)
        for name, factor in {"now": 1 / 4, "lately": 1, "season": 4, "ever": np.inf}.items()
    }
    # As shares of all events, they are the same in busy and quiet weeks.
    shares = {name: np.log((each + 0.3) / (each.sum() + 1)) for name, each in counts.items()}
    idle = np.full(width, days.max(initial=0))
    np.minimum.at(idle, items, days)
    return shares | {
        "momentum_now": shares["now"] - shares["lately"],
        "momentum_lately": shares["lately"] - shares["season"],
        "momentum_season": shares["season"] - shares["ever"],
        "idle": np.log1p(idle / period),
    }


def strongest_steps(scores: Product, k: int) -> Sparse:
    """Returns (items, items): each item's `k` best scores, as shares of their sum."""
    best = nearest(scores, k)
    return mx.scale_rows(best, mx.safe_divide(1, mx.row_sums(best)))


def embedding_cosine(groups: Sparse, factors: int = 64) -> Product:
    """Returns (items, items): the cosine of the items' leading factors in (groups, items)."""
    scaled = mx.scale_columns(groups, mx.safe_divide(1, np.sqrt(mx.column_sums(groups))))
    noise = np.random.default_rng(0).standard_normal((groups.shape[1], factors), np.float32)
    return similarity(leading_singular_vectors(scaled, noise, rounds=5))


def content_neighbours(context: Context) -> Sparse:
    """Returns (items, items): the cosine with each item's nearest by text and attributes."""
    return links_of(context.fit(context.settings(Tfidf)), context.dataset)


def content_member(context: Context, share: float = 0) -> Member:
    return member(
        "content",
        as_product(content_neighbours(context)),
        share,
        "similar" if share else None,
        CONTENT,
    )
