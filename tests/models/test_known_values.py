"""Values worked out by hand, by a naive reference, or published."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from builders import cinema, events, fitted, lists

import recsys_tasks
from recsys_tasks import from_frames
from recsys_tasks.data import matrices as mx
from recsys_tasks.models.text import sentences
from recsys_tasks.ranking.neighbours import similarity

WORDNET = Path("/usr/share/wordnet")
RATED = {
    "A": {1: 4, 4: 5, 5: 1},
    "B": {1: 5, 2: 5, 3: 4},
    "C": {4: 2, 5: 4, 6: 5},
    "D": {2: 3, 7: 3},
}
FOUR = from_frames(
    events([(u, i, r) for u, row in RATED.items() for i, r in row.items()], "rating")
)


def catalogue(texts, **more):
    items = pl.DataFrame({"item_id": list(texts), "description": list(texts.values()), **more})
    return from_frames(events([("someone", next(iter(texts)))]), items)


def alike(data, name, **settings):
    rows = fitted(data, name, model={name: settings}).similar_items()
    return {(a, b): score for _, a, _, b, score in rows.iter_rows()}


def test_centred_cosine():
    found = similarity(FOUR.ratings, "pearson").scores(np.arange(4), np.tile(np.arange(4), (4, 1)))
    assert found[0, 1:3] == pytest.approx([0.092, -0.559], abs=1e-3)
    assert found[3].tolist() == found[:, 3].tolist() == [0, 0, 0, 0]


def test_neighbours_predict_the_weighted_mean():
    def predicted(name, user, item, **settings):
        settings |= {"signal": "rating", "shrinkage": 0}
        pair = pl.DataFrame({"user_id": [user], "item_id": [item]})
        return fitted(FOUR, name, model={name: settings}).predict(pair)["predicted_rating"][0]

    # Of those who rated item 2, only B shares an item with A.
    assert predicted("user_knn", "A", 2, centred=False) == 5
    assert predicted("user_knn", "A", 2) == pytest.approx(10 / 3 + 5 - 14 / 3)
    with_4, with_5 = 10 / (5 * 29**0.5), 20 / (5 * 17**0.5)
    assert predicted("item_knn", "A", 6) == pytest.approx((5 * with_4 + with_5) / (with_4 + with_5))
    assert predicted("item_knn", "A", 6, neighbours=1) == 1


def test_cooccurrence_counts_and_breaks_ties_by_rating():
    rows = [(1, "a", 5), (1, "b", 4), (1, "c", 5), (1, "d", 4), (2, "a", 5), (2, "d", 4)]
    data = from_frames(events(rows, "rating"))
    found = {b: score for (a, b), score in alike(data, "cooccurrence").items() if a == "a"}
    assert list(found) == ["d", "c", "b"]
    assert list(found.values()) == pytest.approx([2, 1, 1], abs=1e-3)
    assert alike(data, "cooccurrence", weight="rating")["a", "d"] == 8


@pytest.mark.parametrize("users", [20, 90])  # fewer users than items takes the other formula
def test_ease_equals_its_closed_form(users):
    data = cinema(users=users)
    likes = mx.binary(data.liked).toarray().astype(float)
    inverse = np.linalg.inv(likes.T @ likes + 7 * np.eye(36))
    expected = np.eye(36) - inverse / inverse.diagonal()
    model = fitted(data, "ease", model={"ease": {"regularization": 7}})
    assert model.recommender.context.fit(model.model).users.right.toarray() == pytest.approx(
        expected, abs=1e-5
    )


def test_rp3beta_equals_the_walk():
    likes = mx.binary(cinema().liked).toarray()
    steps = [
        mx.safe_divide(side, side.sum(axis=1, keepdims=True)) ** 0.5 for side in (likes.T, likes)
    ]
    expected = mx.safe_divide(steps[0] @ steps[1], likes.sum(axis=0) ** 0.25)
    found = alike(cinema(), "rp3beta", alpha=0.5, beta=0.25)
    assert found and found == pytest.approx({pair: expected[pair] for pair in found}, rel=1e-4)


def test_exact_tfidf_is_the_cosine_with_the_users_profile():
    model = fitted(cinema(), "tfidf", model={"tfidf": {"exact": True}})
    context = model.recommender.context
    items = mx.unit_rows(model.model.terms(context.dataset, context).weights.toarray())
    expected = mx.unit_rows(context.dataset.liked @ items) @ items.T
    own = model.recommend().filter(model="tfidf")
    assert own["score"].to_numpy() == pytest.approx(
        expected[own["user_id"], own["item_id"]], abs=1e-5
    )


def test_keywords_match_by_jaccard():
    texts = {
        "a": "nvidia graphics laptop card dell core i5 8gen 8gb ram",
        "b": "mac 8gen i5 core 8gb ram",
        "c": "oneplus 8gb ram",
    }
    found = alike(catalogue(texts), "keywords")
    assert [found["a", "b"], found["a", "c"]] == pytest.approx([5 / 11, 2 / 11])


@pytest.mark.skipif(not WORDNET.is_dir(), reason="needs Debian's wordnet-base")
def test_wordnet_joins_synonyms():
    data = catalogue({"a": "car", "b": "automobile", "c": "banana"})
    assert alike(data, "keywords") == {}
    assert set(alike(data, "keywords", wordnet=WORDNET)) == {("a", "b"), ("b", "a")}


def test_a_sentence_model_knows_what_tfidf_cannot():
    data = catalogue({word: word for word in ["car", "Toyota", "cat", "kitten", "dog", "puppy"]})
    pairs = [("car", "Toyota"), ("car", "cat"), ("cat", "kitten"), ("dog", "puppy")]
    found = alike(data, "semantic")
    assert [found[pair] for pair in pairs] == pytest.approx([0.62, 0.46, 0.79, 0.80], abs=0.006)
    assert alike(data, "tfidf") == {}


def test_only_new_texts_are_embedded_and_a_folder_serves_as_a_model(tmp_path):
    name = recsys_tasks.models.semantic.Semantic().sentence_model
    first, count = sentences.embed(pl.Series(["cat", "dog", "cat"]), name, tmp_path)
    second, more = sentences.embed(pl.Series(["a horse", "dog"]), name, tmp_path)
    assert (count, more) == (2, 1) and (second[1] == first[1]).all()
    directory = sentences._fetch(name, "tokenizer.json").parent
    assert sentences.embed(pl.Series(["dog"]), str(directory), None)[0][0] == pytest.approx(
        first[1], abs=1e-5
    )


@pytest.mark.parametrize("header", ["", "3 2\n"])
def test_word_vectors_are_averaged(tmp_path, header):
    (path := tmp_path / "vectors.txt").write_text(f'{header}cat 1 0\n" 5 5\ndog 0 1\n')
    data = catalogue({"a": "Cat", "b": "cat dog", "c": "unknown"})
    assert alike(data, "semantic", word_vectors=path) == pytest.approx(
        {("a", "b"): 0.5**0.5, ("b", "a"): 0.5**0.5}
    )


def test_a_vector_column_by_cosine_and_by_distance():
    data = catalogue(dict.fromkeys("abc", ""), vector=["1|0", "[10, 0]", "1 1"])
    for distance, nearest in ("cosine", "b"), ("euclidean", "c"):
        model = fitted(
            data, "semantic", model={"semantic": {"vector_column": "vector", "distance": distance}}
        )
        assert lists(model.similar_items(), "item_id", "similar_item_id")["a"][0] == nearest
