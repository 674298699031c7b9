"""The scores of the members that need times. `members.py` says when each is used."""

from collections.abc import Callable

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data import statistics
from recsys_tasks.data.dataset import Dataset
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.data.visits import last_times
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid.member_inputs import Fit, Inputs, Scores, on_history
from recsys_tasks.models.hybrid.member_scores import user_vectors
from recsys_tasks.models.hybrid.transitions import Transitions
from recsys_tasks.models.shared import summed_neighbours
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import as_product, nearest
from recsys_tasks.ranking.reasons import LikedItemReason

PERIODS = 80  # each holds the same number of likes


def on_recent_likes(member: str, half_life: float) -> Fit:
    """Another member's item weights, applied to each user's latest likes."""
    return lambda inputs: on_history(inputs.members[member], inputs.recent_likes(half_life))


def on_last_days(member: str) -> Fit:
    """Another member's item weights, applied to likes that fade with their age in days."""

    def fit(inputs: Inputs) -> Scores:
        faded = statistics.decayed_likes(inputs.dataset, 2 * inputs.dataset.trend_days)
        return on_history(inputs.members[member], mx.keep(faded, faded.data > 0.01))

    return fit


def follows(inputs: Inputs) -> Scores:
    """What other users liked just after or before each user's latest likes."""
    weights = _steps(inputs, "follows", Transitions.nearby)
    return _from_weights(inputs.recent_likes(4), weights)


def follows_twice(inputs: Inputs) -> Scores:
    """What follows the items that follow each user's latest likes."""
    step = inputs.members["follows"][0].right
    weights = inputs.learn(
        "twice", lambda _: nearest(Product(nearest(as_product(step), 20), step), 100)
    )
    return Product(inputs.recent_likes(4), weights), None


def next_visit(inputs: Inputs) -> Scores:
    """What other users liked on the visits after they had each user's latest likes."""
    weights = _steps(inputs, "next-visit", Transitions.next_visit)
    return _from_weights(inputs.recent_likes(8), weights)


def recent_als_cosine(inputs: Inputs) -> Scores:
    """The cosine between an item's ALS vector and the mean of those of the user's latest likes."""
    items = inputs.als_units
    return Product(mx.unit_rows(inputs.recent_likes(2) @ items), items.T), None


def peers_lately(inputs: Inputs) -> Scores:
    """What the most similar users have liked recently."""
    peers, reason = inputs.members["user_knn"]
    likes = inputs.learn(
        "lately", lambda t: statistics.decayed_likes(t.dataset, 2 * t.dataset.trend_days)
    )
    return Product(peers.left, likes), reason


def recent_audience(inputs: Inputs) -> Scores:
    """How similar the user is, by ALS's vectors, to those who have liked the item recently."""

    def audiences(training: Context) -> np.ndarray:
        likes = statistics.decayed_likes(training.dataset, training.dataset.trend_days)
        return likes.T @ mx.unit_rows(user_vectors(training))

    users = mx.unit_rows(inputs.members["als"][0].left)
    return Product(users, inputs.learn("audiences", audiences).T), None


def trend_at_last_visit(half_life: float) -> Fit:
    """What was trending when the user last came. `half_life` is a number of PERIODS."""

    def fit(inputs: Inputs) -> Scores:
        dataset, (edges, counts) = inputs.dataset, inputs.learn("periods", _likes_by_period)
        of_users = np.searchsorted(edges, last_times(dataset.events, dataset.shape[0]), "right")
        ages = np.arange(PERIODS)[:, None] - np.arange(PERIODS)
        fading = (np.exp2(-ages.clip(0) / half_life) * (ages >= 0)).astype(np.float32)
        return Product(fading[of_users], counts), None

    return fit


def own_events(half_life: float) -> Fit:
    """How often the user has had the item lately. `half_life` multiplies `trend_days`."""

    def fit(inputs: Inputs) -> Scores:
        dataset = inputs.dataset
        assert dataset.events.at is not None
        faded = np.exp2(dataset.days_ago(dataset.events.at) / (-half_life * dataset.trend_days))
        counts = mx.with_values(dataset.liked, dataset.pair_sums(faded)[dataset.is_like])
        return Product(counts, mx.identity(dataset.shape[1])), inputs.members["repeats"][1]

    return fit


def _likes_by_period(training: Context) -> tuple[np.ndarray, np.ndarray]:
    """Returns the times between the PERIODS, and (periods, items): the likes in each."""
    dataset = training.dataset
    assert dataset.pairs.first_at is not None
    times = dataset.pairs.first_at[dataset.is_like]
    edges = np.sort(times)[:: len(times) // PERIODS + 1][1:]

    def count(part: Dataset) -> np.ndarray:
        assert part.pairs.first_at is not None
        periods = np.searchsorted(edges, part.pairs.first_at[part.is_like], "right")
        return mx.from_entries(periods, part.liked.indices, 1, (PERIODS, part.shape[1])).toarray()

    return edges, dataset.summed(count)


def _steps(inputs: Inputs, name: str, kind: Callable[[Transitions, int], Sparse]) -> Sparse:
    """Returns (items, items): one kind of transition, summed over all users."""

    def weights(training: Context) -> Sparse:
        users = training.dataset.counts.users
        return summed_neighbours(
            training.dataset,
            lambda part, k: kind(inputs.transitions(part, users), k),
            inputs.plan.budget.neighbours,
        )

    return inputs.links(name, weights)


def _from_weights(history: Sparse, weights: Sparse) -> Scores:
    return Product(history, weights), LikedItemReason(history, weights)
