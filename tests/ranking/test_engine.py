"""The top-N engine against a naive sort of the whole product."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_tasks.data import matrices as mx
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.neighbours import nearest, similarity
from recsys_tasks.ranking.reasons import top_contributors
from recsys_tasks.ranking.top_n import EMPTY, Lists, top_columns


def naive(scores, n, min_score=0):
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    return [
        [i for i in row if s[i] > 0 and s[i] >= min_score]
        for row, s in zip(order, scores, strict=True)
    ]


def listed(lists):
    return [row[row >= 0].tolist() for row in lists.items]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    users=st.sampled_from([1, 7, 300]),
    items=st.sampled_from([1, 5, 33, 600, 1300]),
    width=st.integers(1, 9),
    n=st.sampled_from([1, 3, 20, 700]),
    density=st.sampled_from([0.01, 0.1, 1.0]),
    is_dense=st.booleans(),
    min_score=st.sampled_from([0, 4]),
)
def test_top_n_equals_a_naive_sort(seed, users, items, width, n, density, is_dense, min_score):
    random = np.random.default_rng(seed)

    def small_integers(*shape):  # exact in float32, and full of ties
        return (random.integers(-2, 5, shape) * (random.random(shape) < density)).astype(np.float32)

    left, right = small_integers(users, width), small_integers(width, items)
    right *= random.choice([1, 1, 1, 8], items)  # long and short vectors, so that pruning acts
    hidden, weights = random.random((users, items)) < 0.2, random.choice([0, 0.5, 1, 1, 2], items)
    rows = random.permutation(users)[: max(users - 2, 1)]
    product = Product(left, right) if is_dense else Product(mx.tidy(left), mx.tidy(right))

    found = product.top(rows, n, Allowed(mx.tidy(hidden), weights), min_score)

    expected = (left @ right * weights * ~hidden)[rows]
    assert listed(found) == naive(expected, n, min_score)
    assert (found.scores == np.take_along_axis(expected, found.items, 1))[found.filled].all()
    assert listed(top_columns(expected.astype(np.float32), n, min_score)) == listed(found)
    plain = np.take_along_axis((left @ right)[rows], found.items, 1) * found.filled
    assert (product.scores(rows, found.items) == plain).all()


@pytest.mark.parametrize("n", [1, 4, 7, 22])
@pytest.mark.parametrize("is_dense", [True, False])
def test_the_credited_item_is_the_one_that_adds_most(n, is_dense):
    random = np.random.default_rng(n)
    history = random.integers(1, 4, (50, 30)) * (random.random((50, 30)) < 0.1)
    sources, targets = random.integers(-2, 5, (2, 30, 19)).astype(np.float32)
    links = sources @ targets.T * (1 - np.eye(30))
    lists = Lists.empty(50, n)
    drawn = np.argsort(random.random((50, 30)))[:, :n]
    lists.items[:] = np.where(random.random((50, n)) < 0.7, drawn, EMPTY)

    given = Product(sources, targets.T) if is_dense else mx.tidy(links)
    found = top_contributors(mx.tidy(history), given, np.arange(50), lists)

    parts = history[np.nonzero(lists.filled)[0]] * links.T[lists.items[lists.filled]]
    assert (found == np.where(parts.max(axis=1) > 0, parts.argmax(axis=1), EMPTY)).all()


def test_rounding_neither_splits_equal_items_nor_changes_the_start_of_a_list():
    random = np.random.default_rng(1)
    items = np.tile(random.normal(size=(7, 64)), (300, 1)).astype(np.float32)
    product = Product(random.normal(size=(301, 64)).astype(np.float32), items.T)
    arguments = mx.from_entries([], [], 1, (301, 2100)), np.ones(2100)
    short, long = (product.top(np.arange(301), n, Allowed(*arguments)) for n in (5, 100))
    assert (np.diff(long.items[long.filled[:, -1]]) == 7).all()
    assert (short.items == long.items[:, :5]).all() and (short.scores == long.scores[:, :5]).all()


@pytest.mark.parametrize("shrinkage", [0, 2])
@pytest.mark.parametrize("measure", ["cosine", "pearson", "jaccard", "euclidean"])
@pytest.mark.parametrize("density", [0.01, 0.4])
def test_neighbours_follow_each_measure(measure, shrinkage, density):
    random = np.random.default_rng(2)
    rows = random.uniform(1, 5, (200, 90)) * (random.random((200, 90)) < density)
    has = (rows > 0).astype(float)
    if measure == "pearson":
        rows = (rows - rows.sum(1, keepdims=True) / has.sum(1, keepdims=True).clip(1)) * has
    lengths, shared = np.linalg.norm(rows, axis=1), has @ has.T
    expected = {
        "jaccard": mx.safe_divide(shared, has.sum(1)[:, None] + has.sum(1) - shared + shrinkage),
        "euclidean": (shared > 0) / (1 + np.linalg.norm(rows[:, None] - rows, axis=2) + shrinkage),
    }.get(measure, mx.safe_divide(rows @ rows.T, np.outer(lengths, lengths) + shrinkage))
    np.fill_diagonal(expected, 0)
    given_rows = np.where(has, rows + 3 * (measure == "pearson"), 0)

    kept = nearest(similarity(mx.tidy(given_rows), measure, shrinkage), 5).toarray()

    best = np.sort(expected.clip(0), axis=1)[:, -5:]
    assert np.sort(kept, axis=1)[:, -5:] == pytest.approx(best, abs=1e-3)
    assert kept[kept > 0] == pytest.approx(expected[kept > 0], abs=1e-3)
