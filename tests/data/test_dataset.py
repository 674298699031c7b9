"""Ids, repeats, likes, selections and attribute types."""

import numpy as np
import polars as pl
import pytest
from builders import START, events, films, ratings

from recsys_tasks import from_frames
from recsys_tasks.common import serialization
from recsys_tasks.data import attributes
from recsys_tasks.data.dataset import micros
from recsys_tasks.data.events import DAY
from recsys_tasks.data.terms import tf_idf


@pytest.mark.parametrize(
    ("given", "likes"),
    [
        ([0.5, 3, 3.5, 5], [3.5, 5]),
        ([1, 2, 3, 4, 5], [4, 5]),
        ([0, 5, 6, 7, 10], [7, 10]),
        ([0, 1], [1]),
        ([-1, 1], [1]),
        ([-10, 0, 2, 9.5], [9.5]),
        ([20, 60, 80, 100], [80, 100]),
        ([4, 5], [4, 5]),
        ([1, 1], [1, 1]),
        ([0, 0], [0, 0]),
    ],
)
def test_a_low_rating_is_seen_but_never_a_like(given, likes):
    data = from_frames(events([(1, item, float(r)) for item, r in enumerate(given)], "rating"))
    assert [given[item] for item in data.liked.indices] == likes
    assert data.seen.nnz == data.ratings.nnz == len(given)


@pytest.mark.parametrize("seed", range(5))
def test_pairs_equal_a_naive_grouping_in_any_row_order(seed):
    random = np.random.default_rng(seed)
    rows = events(random.integers(0, 6, (200, 5)).tolist(), "rating", "weight", "at")
    expected = (
        rows.group_by("user_id", "item_id")
        .agg(pl.col("rating").sort_by("at", "rating").last(), pl.col("weight").sum(), pl.len())
        .sort("user_id", "item_id")
    )
    pairs = from_frames(rows.sample(fraction=1, shuffle=True, seed=seed)).pairs
    assert pairs.rating.tolist() == expected["rating"].to_list()
    assert pairs.weight.tolist() == expected["weight"].to_list()
    assert pairs.events.tolist() == expected["len"].to_list()


def test_amounts_of_any_size_give_sound_strengths_and_a_return_is_no_like():
    amounts = [(0, 0.01), (1, 0.5), (2, 350_000.0), (3, 0.0), (4, -2.0), (5, 3.0), (5, -3.0)]
    data = from_frames(events([(1, *each) for each in amounts], "weight"))
    assert data.liked.indices.tolist() == [0, 1, 2]
    low, middle, high = data.liked.data
    assert 0 < low < middle < high < 10


def test_a_selection_knows_nothing_of_later_events_tags_or_text():
    rows = events([(1, 1, 1), (1, 2, 5), (2, 3, 5)], "at")
    late = rows.filter(pl.col("item_id") == 2)
    text = pl.concat([rows[0], *[rows[0].with_columns(at=late["at"])] * 2])
    text = text.with_columns(item_title=pl.Series(["Old", "New", "New"]))
    whole = from_frames(
        pl.concat([text, rows[1:]], how="diagonal"), tags=late.with_columns(tag=pl.lit("late"))
    )
    early = whole.before(micros(START) + 2 * DAY)
    assert (whole.items["title"][0], whole.tags.height) == ("New", 1)
    assert (early.items["title"][0], early.tags.height) == ("Old", 0)
    assert early.known.tolist() == [True, False, False]


def test_a_saved_dataset_comes_back_whole(tmp_path):
    data = from_frames(ratings(), films())
    serialization.save(data, tmp_path / "data")
    again = serialization.load(tmp_path / "data")
    assert again.items.equals(data.items) and (again.liked != data.liked).nnz == 0


def test_attributes_are_typed_and_ids_and_urls_are_left_out():
    table = pl.DataFrame(
        {
            "item_id": range(4),
            "title": ["Heat (1995)", "Up (2009)", "It", "Big (1988)"],
            "genres": ["Crime|Drama", "Comedy", None, "(no genres listed)"],
            "director": ["A B", "A B", "C D", "E F"],
            "blurb": ["one two three four five six seven eight"] * 4,
            "price": [1.0, 2.0, None, 4.0],
            "imdb_id": ["01", "02", "03", "04"],
            "poster": ["https://example.org/a.jpg"] * 4,
        }
    )
    typed = attributes.type_attributes(table, {})
    assert typed.texts.columns == ["title", "blurb"]
    assert typed.numbers.to_dict(as_series=False) == {
        "price": [1, 2, None, 4],
        "year": [1995, 2009, None, 1988],
    }
    assert set(typed.labels["value"]) == {"Crime", "Drama", "Comedy", "A B", "C D", "E F"}


@pytest.mark.parametrize(
    ("stemming", "expected_words"),
    [
        ("german", {"the", "katze"}),
        ("english", {"die", "und", "war", "katze"}),
        ("basque", {"die", "und", "war", "katze", "the"}),
    ],
)
def test_stop_words_follow_the_stemming_language(stemming, expected_words):
    items = pl.DataFrame({"item_id": [0], "description": ["Die Katze und the war"]})
    terms = tf_idf(from_frames(events([(1, 0)]), items), stemming=stemming)
    assert set(terms.words) == expected_words


def test_tf_idf_follows_its_definition():
    texts = ["The cats and a cat, running", "cat dog", "dog", "bird"]
    data = from_frames(events([(1, 0)]), pl.DataFrame({"item_id": range(4), "description": texts}))

    def first_item(**options):
        terms = tf_idf(data, **options)
        return {
            terms.words[int(k)]: v
            for k, v in zip(terms.weights[[0]].indices, terms.weights[[0]].data, strict=True)
        }

    assert first_item() == pytest.approx({"cat": np.log(4 / 2), "running": 0.5 * np.log(4)})
    assert set(first_item(stemming=None, stop_words=False)) == {
        "the",
        "cats",
        "and",
        "cat",
        "running",
    }
    assert "cat running" in first_item(ngrams=2)
    assert first_item(field_weights={"description": 0}) == {}
