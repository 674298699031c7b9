"""Finds similar items in a large catalogue, in time that grows only a little faster than it.

The scores are exact, but a few true neighbours are missed. Small catalogues are searched in full.
"""

from dataclasses import dataclass

import numpy as np

from recsys_tasks.common.parallel import in_blocks, kernel, prefetch
from recsys_tasks.common.serialization import Serializable
from recsys_tasks.data import matrices as mx
from recsys_tasks.ranking import dense
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.dense import Csr
from recsys_tasks.ranking.engine import Product, ScoreMatrix
from recsys_tasks.ranking.neighbours import as_product, similarity
from recsys_tasks.ranking.top_n import EMPTY, Lists, from_heaps, new_heaps, push

MAX_EXACT_VECTORS = 30_000
ITEMS_PER_CLUSTER, COMPARED_ITEMS, CLUSTER_ROUNDS = 200, 8000, 3
MAX_EXACT_PRODUCTS = 2e9  # the multiplications that an exact search of sparse vectors may take
PRODUCTS_PER_ITEM, ITEMS_PER_TERM = 5000, 1000


def similar_vectors(vectors: np.ndarray) -> ScoreMatrix:
    """Returns the cosines between the rows of (items, factors) `vectors`."""
    cosine = similarity(vectors)
    return cosine if len(vectors) <= MAX_EXACT_VECTORS else ClusteredSearch(cosine)


def similar_texts(cosine: Product) -> ScoreMatrix:
    """Returns a quicker search of the cosines between sparse vectors, if they need one."""
    items_of_term = mx.row_counts(cosine.right)
    if (items_of_term.astype(float) ** 2).sum() <= MAX_EXACT_PRODUCTS:
        return cosine
    terms, everything = np.arange(len(items_of_term)), Allowed.everything(cosine.right.shape)
    long = terms[items_of_term > ITEMS_PER_TERM]
    strongest = as_product(cosine.right).top(long, ITEMS_PER_TERM, everything).matrix(cosine.width)
    place = np.where(items_of_term > ITEMS_PER_TERM, np.searchsorted(long, terms), EMPTY)
    short = mx.keep(cosine.right, mx.repeat_rows(cosine.right, place == EMPTY))
    right = mx.tidy(short + mx.take_rows(strongest, place))
    is_used = np.zeros(len(cosine.left.data), np.bool_)
    fixed = mx.arrays(cosine.left), items_of_term, is_used
    in_blocks(lambda rows: _mark_best_terms(*fixed, rows.start, rows.stop), cosine.width)
    return RareTermSearch(cosine.left, Product(mx.keep(cosine.left, is_used), right))


@dataclass(frozen=True)
class ClusteredSearch(Serializable):
    """Clusters the items, and compares each with those that are nearest to its cluster's centre."""

    cosine: Product

    @property
    def width(self) -> int:
        return self.cosine.width

    def top(self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float = 0) -> Lists:
        vectors, lists = self.cosine.left, Lists.empty(len(rows), n)
        listable = np.flatnonzero((allowed.bounds > 0) & vectors.any(axis=1))
        if len(listable) <= (count := max(COMPARED_ITEMS, 4 * n)) or len(rows) <= count:
            return self.cosine.top(rows, n, allowed, min_score)
        centres, labels = _clusters(vectors)
        order = np.argsort(labels[rows], kind="stable")
        ends = np.searchsorted(labels[rows][order], np.arange(len(centres) + 1))
        candidates, bounds = vectors[listable], allowed.bounds[listable]
        limits = mx.arrays(allowed.hidden), allowed.shares

        def search(block: slice) -> None:
            for cluster, scores in enumerate(centres[block] @ candidates.T, block.start):
                places = order[ends[cluster] : ends[cluster + 1]]
                near = listable[np.sort(np.argpartition(scores * -bounds, count)[:count])]
                own, heaps = rows[places].astype(np.int32), new_heaps(len(places), n, min_score)
                dense.Tiles(vectors, allowed.bounds, near).collect(
                    vectors[own], own, *limits, heaps
                )
                lists[places] = from_heaps(heaps)

        in_blocks(search, len(centres), 16)
        return lists


def _clusters(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns centres by spherical k-means, and each unit vector's nearest."""
    used = np.flatnonzero(vectors.any(axis=1))
    centres = vectors[used[::ITEMS_PER_CLUSTER]]

    def nearest_centres(some: np.ndarray) -> np.ndarray:
        blocks = in_blocks(lambda block: (some[block] @ centres.T).argmax(axis=1), len(some), 1024)
        return np.concatenate(blocks)

    sample = vectors[used[::4]]
    for _ in range(CLUSTER_ROUNDS):
        members = mx.take_rows(mx.identity(len(centres)), nearest_centres(sample))
        centres = mx.unit_rows(members.T @ sample)
    return centres, nearest_centres(vectors)


@dataclass(frozen=True)
class RareTermSearch:
    """Finds candidates by each item's most telling terms, and then scores them by all."""

    vectors: mx.Sparse  # (items, terms), of length 1
    rough: Product

    @property
    def width(self) -> int:
        return self.rough.width

    def top(self, rows: np.ndarray, n: int, allowed: Allowed, min_score: float = 0) -> Lists:
        found, heaps = (
            self.rough.top(rows, 2 * n, allowed).items,
            new_heaps(len(rows), n, min_score),
        )
        weights, fixed = allowed.pair_weights(rows, found), mx.arrays(self.vectors)
        width = self.vectors.shape[1]
        in_blocks(
            lambda at: _rescore(fixed, width, rows[at], found[at], weights[at], heaps[at]),
            len(rows),
        )
        return from_heaps(heaps)


@kernel
def _mark_best_terms(
    vectors: Csr, items_of_term: np.ndarray, is_used: np.ndarray, first: int, end: int
) -> None:
    """Marks the terms of each item that give the most weight for PRODUCTS_PER_ITEM of work."""
    starts, terms, weights = vectors
    for item in range(first, end):
        start, stop, work = starts[item], starts[item + 1], 0
        costs = items_of_term[terms[start:stop]]
        for at in np.argsort(costs / weights[start:stop] ** 2, kind="mergesort"):
            is_used[start + at] = work < PRODUCTS_PER_ITEM
            work += min(costs[at], ITEMS_PER_TERM)


@kernel
def _rescore(
    vectors: Csr,
    width: int,
    rows: np.ndarray,
    found: np.ndarray,
    weights: np.ndarray,
    heaps: np.ndarray,
) -> None:
    """Pushes each of `found`, of shape (rows, k), with its exact score times its weight."""
    starts, terms, values = vectors
    own = np.zeros(width, np.float32)
    for place, row in enumerate(rows):
        for at in range(starts[row], starts[row + 1]):
            own[terms[at]] = values[at]
        for k, item in enumerate(found[place]):
            if item == EMPTY:
                break
            prefetch(starts, found[place, min(k + 12, found.shape[1] - 1)])
            soon = starts[found[place, min(k + 6, found.shape[1] - 1)]]
            for at in range(soon, soon + 48, 16):
                prefetch(terms, at), prefetch(values, at)
            total = np.float32(0)
            for at in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                total += own[np.uint32(terms[at])] * values[at]
            push(heaps, place, total * weights[place, k], item)
        for at in range(starts[row], starts[row + 1]):
            own[terms[at]] = 0
