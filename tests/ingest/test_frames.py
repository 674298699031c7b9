"""Data frames are read as files are."""

from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import recsys_tasks
from recsys_tasks.errors import InputError

EVENTS = {
    "CustomerID": [17850.0, 17851.0, None, 17851.0],
    "sku": ["7", "7", "8", "8"],
    "event": ["purchase", "view", "view", "dislike"],
    "timestamp": [datetime(2024, 1, day) for day in (1, 2, 3, 4)],
}
ITEMS = {"sku": ["7", "8"], "name": ["Mug &amp; lid", "Jug"], "kinds": [["a", "b"], []]}
USERS = {"CustomerID": [17850, 17850, 17851], "city": ["Lyon", "Lyon", "Oslo"]}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_any_library_with_the_sources_own_names(frame):
    data = recsys_tasks.from_frames(frame(EVENTS), frame(ITEMS), frame(USERS))
    assert data.users.rows() == [(17850, "Lyon"), (17851, "Oslo")]
    assert data.items.rows() == [("7", "Mug & lid", "a|b"), ("8", "Jug", None)]
    assert (data.events.weight.tolist(), data.has_times) == ([5, 1, -2], True)


def test_a_pandas_index_and_mixed_objects():
    events = pd.DataFrame({"user": [1, "a"], "item": pd.Categorical([5, 6])})
    items = pd.DataFrame({"item": [5], "title": ["Mug"]}).set_index("item")
    data = recsys_tasks.from_frames(events, items)
    assert (data.user_ids.to_list(), data.items["title"].to_list()) == (["1", "a"], ["Mug", None])


def test_a_question_is_answered_by_a_dict():
    events = pd.DataFrame({"user": [1, 1], "item": [1, 2], "Urteil": [5, 1]})
    with pytest.raises(InputError, match="Urteil"):
        recsys_tasks.from_frames(events)
    config = {"input": {"interactions": {"rating": "Urteil"}}}
    assert recsys_tasks.from_frames(events, config=config).liked.nnz == 1


def test_pairs_to_predict_may_be_pandas_too():
    events = pd.DataFrame({"userId": [1, 1, 2], "movieId": [1, 2, 1], "rating": [5, 1, 4]})
    events["band"] = pd.cut(events["movieId"], 2)
    fitted = recsys_tasks.fit(recsys_tasks.from_frames(events), "rating_mf")
    first, second, _ = fitted.predict(events)["predicted_rating"]
    assert first > second
