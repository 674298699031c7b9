"""The scores of the members that need no times. `members.py` says when each is used."""

import numpy as np

from recsys_tasks.data import intent
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.matrices import Sparse
from recsys_tasks.models.als import Als
from recsys_tasks.models.base import Model
from recsys_tasks.models.ease import Ease
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid.member_inputs import Fit, Inputs, Scores, on_history
from recsys_tasks.models.hybrid.plan import Needs
from recsys_tasks.models.item_knn import ItemKnn
from recsys_tasks.models.peers import nearest_peers
from recsys_tasks.models.rp3beta import Rp3beta
from recsys_tasks.models.shared import links_of
from recsys_tasks.models.subspace_iteration import leading_singular_vectors
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import nearest, similarity
from recsys_tasks.ranking.reasons import SAME_ITEM, FixedReason, LikedItemReason


def configured(kind: type[Model]) -> Fit:
    """A model with the user's settings. Its fit is shared with the rest of the run."""
    return lambda inputs: inputs.fit(inputs.context.settings(kind))


def fixed(model: Model) -> Fit:
    """A model with exactly these settings."""
    return lambda inputs: inputs.fit(model)


def ease(inputs: Inputs) -> Scores:
    return inputs.from_links(_ease_settings(inputs))


def ease_of_all_seen(inputs: Inputs) -> Scores:
    """What a user will try next. For that, a low rating shows as much interest as a high one."""
    model = _ease_settings(inputs)

    def weights(training: Context) -> Sparse:
        dataset = training.dataset
        return links_of(
            model.fit_to(lambda part: part.seen, dataset.counts.users, dataset), dataset
        )

    return Product(mx.binary(inputs.dataset.seen), inputs.links(f"seen-{model.key}", weights)), None


def _ease_settings(inputs: Inputs) -> Ease:
    budget, has_times = inputs.plan.budget, Needs.TIMES in inputs.plan.met
    caps = {"max_items": budget.ease_items, "weights_per_item": 3 * budget.neighbours // 2}
    return inputs.capped(Ease, caps, damping=0 if has_times else 0.5)


def rp3beta(inputs: Inputs) -> Scores:
    return inputs.from_links(inputs.capped(Rp3beta, {"neighbours": inputs.plan.budget.neighbours}))


def item_knn(inputs: Inputs) -> Scores:
    caps = {"neighbours": inputs.plan.budget.neighbours}
    return inputs.from_links(inputs.capped(ItemKnn, caps, shrinkage=2))


def coarse_als(inputs: Inputs) -> Scores:
    """Few factors and high confidence, which finds broad tastes."""
    alpha = inputs.learn("alpha", lambda t: 3 * Als().alpha_and_regularization(t.dataset.liked)[0])
    device = inputs.context.settings(Als).device
    return inputs.fit(Als(factors=16, alpha=alpha, iterations=8, device=device))


def als_cosine(inputs: Inputs) -> Scores:
    """The cosine between ALS's vectors, in which an item's popularity plays no part."""
    als, _ = inputs.members["als"]
    return Product(mx.unit_rows(als.left), inputs.als_units.T), None


def als_user_knn(inputs: Inputs) -> Scores:
    """What the users with the nearest ALS vectors liked."""
    als, _ = inputs.members["als"]
    others, likes = inputs.learn("peers", lambda t: (user_vectors(t), mx.binary(t.dataset.liked)))
    peers = nearest_peers(similarity(als.left, others=others), 50, inputs.context)
    return Product(mx.with_values(peers, peers.data**3), likes), FixedReason("similar_taste")


def user_vectors(context: Context) -> np.ndarray:
    """Returns ALS's vectors of the context's users."""
    scores = context.fit(context.settings(Als)).users
    assert isinstance(scores, Product)
    return scores.left


def als_item_knn(inputs: Inputs) -> Scores:
    """The items whose ALS vectors are nearest to those of the user's likes."""
    als, _ = inputs.members["als"]
    near = inputs.learn("als-neighbours", lambda _: nearest(similarity(als.right.T), 50))
    return Product(mx.binary(inputs.dataset.liked), mx.with_values(near, near.data**4)), None


def low_pass(inputs: Inputs) -> Scores:
    """The user's likes, smoothed over the graph of all likes (Shen et al., 2021)."""
    roots = np.sqrt(inputs.dataset.counts.likes.clip(1)).astype(np.float32)

    def history(context: Context) -> Sparse:
        return mx.scale_columns(mx.binary(context.dataset.liked), 1 / roots)

    def leading_vectors(training: Context) -> np.ndarray:
        likes = mx.row_counts(training.dataset.liked).clip(1)
        noise = np.random.default_rng(0).standard_normal((len(roots), 64), np.float32)
        return leading_singular_vectors(mx.scale_rows(history(training), likes**-0.5), noise, 8)

    vectors = inputs.learn("low-pass", leading_vectors)
    return Product(history(inputs.context) @ vectors, (vectors * roots[:, None]).T), None


def support(member: str, power: float) -> Fit:
    """Another member's positive item weights, raised to a power.

    With 0, it counts the liked items that support a candidate. With a high power, it is close to
    the strongest of them.
    """

    def fit(inputs: Inputs) -> Scores:
        product, reason = inputs.members[member]
        if not isinstance(reason, LikedItemReason) or isinstance(reason.links, Product):
            return product, None
        weights = mx.keep(reason.links, reason.links.data > 0)
        raised = mx.with_values(weights, weights.data**power)
        return Product(mx.binary(inputs.dataset.liked), raised), None

    return fit


def on_dislikes(member: str) -> Fit:
    """Another member's item weights, applied to each user's dislikes."""
    return lambda inputs: (on_history(inputs.members[member], inputs.dataset.disliked)[0], None)


def on_choices(member: str) -> Fit:
    """Another member's item weights, applied to what each user chose and did not only look at."""
    return lambda inputs: on_history(inputs.members[member], intent.chosen(inputs.dataset))


def own_choices(inputs: Inputs) -> Scores:
    dataset = inputs.dataset
    return Product(mx.binary(intent.chosen(dataset)), mx.identity(dataset.shape[1])), None


def own_likes(inputs: Inputs) -> Scores:
    dataset = inputs.dataset
    return Product(dataset.liked, mx.identity(dataset.shape[1])), FixedReason(SAME_ITEM)


def category_match(inputs: Inputs) -> Scores:
    """How well an item's broad categories match those that the user likes and does not dislike."""
    dataset = inputs.dataset

    def categories(_: Context) -> np.ndarray:
        groups = dataset.item_attributes.segments(32)[0]
        return mx.unit_rows(np.pad(groups.toarray(), ((0, 0), (0, 1))))

    vectors = inputs.learn("categories", categories)
    tastes = mx.unit_rows(dataset.liked @ vectors - dataset.disliked @ vectors)
    return Product(tastes, vectors.T), None
