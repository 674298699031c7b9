"""Published values for MovieLens (ml-latest-small), through the command."""

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="module")
def served(module_recsys, public_data):
    settings = '[model.item_knn]\nsimilarity = "cosine"\nsignal = "rating"\nshrinkage = 0\n'
    module_recsys.write("recsys.toml", settings)
    source = public_data / "ml-latest-small"
    module_recsys("run", source, "--direct", "--models", "als,tfidf,item_knn,clusters")
    return module_recsys


def test_statistics(served):
    assert served.sql("select count(*), round(avg(ratings), 1) from users") == [(610, 165.3)]
    assert served.sql(
        """select count(*), count(mean_rating), sum(ratings),
        round(avg(ratings) filter (ratings > 0), 2), round(avg(mean_rating), 4) from items"""
    ) == [(9742, 9724, 100_836, 10.37, 3.2624)]
    extremes = "select mean_rating, ratings from items where item_id in (53, 3604) order by item_id"
    assert served.sql(extremes) == [(5.0, 2), (0.5, 1)]


def test_bayesian_top_three(served):
    expected = [(318, 4.392), (858, 4.236), (2959, 4.227)]
    assert expected == served.sql(
        "select item_id, round(bayesian_rating, 3) from items order by 2 desc limit 3"
    )
    assert expected == served.sql(
        """select item_id, round(score::double, 3) from popular_items
        where list = 'top_rated' and segment = 'all' and rank <= 3 order by rank"""
    )


def test_every_user_has_twenty_valid_rows_and_a_cluster(served):
    assert served.sql(
        """select count(distinct user_id), count(distinct (user_id, item_id)), max(rank),
            count(predicted_rating)
        from recommendations semi join items using (item_id)
        anti join user_items using (user_id, item_id)"""
    ) == [(610, 12_200, 20, 12_200)]
    assert served.sql("select count(cluster) > 600, count(distinct cluster) > 5 from users") == [
        (True, True)
    ]


def test_item_neighbours(served):
    ((items, scores),) = served.sql(
        """select list(similar_item_id order by rank), list(score order by rank) from similar_items
        where model = 'item_knn' and item_id = 3 and rank <= 10"""
    )
    assert items == [3450, 762, 788, 736, 5, 95, 65, 708, 7, 141]
    assert [scores[0], scores[-1]] == pytest.approx([0.448, 0.400], abs=5e-4)


def test_rating_error_with_every_fifth_row_held_out(recsys, public_data):
    rows = pl.read_csv(public_data / "ml-latest-small/ratings.csv")
    held = pl.Series(np.arange(rows.height) % 5 == 4)
    recsys.write("ratings.csv", rows.filter(~held).write_csv())
    recsys.write("pairs.csv", rows.filter(held).write_csv())
    predicted = pl.read_csv(recsys("predict", "pairs.csv", "--source", "ratings.csv").out.encode())
    assert (
        (predicted["predicted_rating"] - rows.filter(held)["rating"]) ** 2
    ).mean() ** 0.5 <= 0.842
