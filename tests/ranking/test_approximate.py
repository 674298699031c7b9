"""The searches for similar items in a large catalogue, against the exact ones."""

import numpy as np
import pytest

from recsys_tasks.data import matrices as mx
from recsys_tasks.ranking import approximate
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.neighbours import similarity

ITEMS = 3000
RANDOM = np.random.default_rng(0)
TOPIC = RANDOM.integers(40, size=ITEMS)


def vector_search(monkeypatch):
    monkeypatch.setattr(approximate, "MAX_EXACT_VECTORS", 100)
    monkeypatch.setattr(approximate, "COMPARED_ITEMS", 600)
    monkeypatch.setattr(approximate, "ITEMS_PER_CLUSTER", 30)
    vectors = (RANDOM.normal(size=(40, 16))[TOPIC] + 0.6 * RANDOM.normal(size=(ITEMS, 16))).astype(
        "f"
    )
    vectors[:5] = 0
    return similarity(vectors), approximate.similar_vectors(vectors)


def text_search(monkeypatch):
    for name, value in (
        ("MAX_EXACT_PRODUCTS", 0),
        ("PRODUCTS_PER_ITEM", 600),
        ("ITEMS_PER_TERM", 150),
    ):
        monkeypatch.setattr(approximate, name, value)
    words = RANDOM.zipf(1.3, (ITEMS, 20)) % 500
    words[:, ::2] += 20 * TOPIC[:, None]
    counts = mx.from_entries(np.arange(words.size) // 20, words.ravel(), 1, (ITEMS, 1300))
    rarity = np.log(ITEMS / mx.column_counts(counts).clip(1))
    cosine = similarity(mx.scale_columns(mx.binary(counts), rarity))
    return cosine, approximate.similar_texts(cosine)


@pytest.mark.parametrize("search", [vector_search, text_search])
def test_it_finds_nearly_the_best_with_exact_scores_and_obeys_the_rules(search, monkeypatch):
    exact, quick = search(monkeypatch)
    rows, weights = np.arange(ITEMS), RANDOM.choice([0, 1, 1, 1, 1.1], ITEMS)
    allowed = Allowed(mx.identity(ITEMS), weights)
    best, found = exact.top(rows, 10, allowed), quick.top(rows, 10, allowed)
    assert type(quick) is not type(exact) and (found.filled == best.filled).all()
    assert found.scores.sum() > 0.97 * best.scores.sum()
    assert (found.items != rows[:, None]).all() and weights[found.items[found.filled]].all()
    expected = exact.scores(rows, found.items) * allowed.pair_weights(rows, found.items)
    assert found.scores == pytest.approx(expected, abs=1e-5)
