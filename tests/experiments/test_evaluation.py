"""Metrics against an independent library, honest splits, and the commands built on them."""

import json
import tomllib

import numpy as np
import polars as pl
import pytest
from builders import cinema, films, ratings

from recsys_tasks.config.schema import Config
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.visits import VISIT_GAP
from recsys_tasks.evaluation import metrics
from recsys_tasks.experiments import holdout, tuning
from recsys_tasks.ranking.top_n import top_columns


@pytest.fixture
def shop(recsys):
    recsys.write("data/ratings.csv", ratings().rename({"at": "timestamp"}).write_csv())
    recsys.write("data/items.csv", films().write_csv())
    return recsys


RANX = """
import json, sys
from ranx import Qrels, Run, evaluate
truth, run, names = json.load(sys.stdin)
print(json.dumps(evaluate(Qrels(truth), Run(run), names)))
"""


def test_metrics_agree_with_ranx(tmp_path):
    import os
    import subprocess
    import sys

    random = np.random.default_rng(0)
    truth = random.random((60, 40)) < random.uniform(0.02, 0.5, (60, 1))
    truth[:, 0] |= ~truth.any(axis=1)
    scores = (random.random((60, 40)) * (random.random((60, 40)) < 0.3)).astype(np.float32)
    found = top_columns(scores, 10)
    ours = metrics.accuracy(found, np.arange(60), mx.tidy(truth))

    def named(rows):
        return {
            f"u{u}": {f"i{i}": row[i].item() for i in np.flatnonzero(row)}
            for u, row in enumerate(rows)
        }

    given = json.dumps([named(truth.astype(int)), named(scores), [f"{name}@10" for name in ours]])
    # Uncompiled: compiling ranx takes a minute, and this is little data.
    env = os.environ | {"NUMBA_DISABLE_JIT": "1", "IR_DATASETS_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", RANX],
        input=given,
        env=env,
        text=True,
        capture_output=True,
        check=True,
    )
    assert {f"{k}@10": v.mean() for k, v in ours.items()} == pytest.approx(json.loads(done.stdout))


def test_coverage_novelty_diversity_and_errors_on_known_values():
    found = top_columns(np.array([[2, 1, 0, 0], [2, 0, 1, 0]], np.float32), 2)
    seen = mx.tidy(np.array([[1, 1, 0, 0], [1, 0, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0]]))
    vectors = mx.tidy(np.array([[1, 0], [1, 1], [0, 3], [1, 0]]))
    assert metrics.coverage(np.array([2, 1, 1, 0]), 4) == 0.75
    assert metrics.personalisation(np.array([2, 1, 1, 0]), 2) == 0.5
    assert metrics.novelty(found, seen) == pytest.approx([0.5, 1])
    assert metrics.diversity(found, vectors) == pytest.approx([1 - 0.5**0.5, 1], abs=1e-6)
    errors = metrics.rating_errors(np.array([1, 5]), np.array([4, 1]))
    assert (errors["rmse"].value, errors["mae"].value) == (pytest.approx(12.5**0.5), 3.5)


def test_splits_part_the_events_as_they_say():
    data = cinema()
    by_time = holdout.split(data)
    assert by_time.train.events.at.max() < by_time.test.events.at.min()
    assert len(by_time.test.events) == pytest.approx(81, abs=1)
    latest = holdout.split(data, "latest", 0.3)
    assert len(latest.train.events) + len(latest.test.events) == len(data.events)
    for user in range(90):
        train, test = (part.events.at[part.events.user == user] for part in vars(latest).values())
        assert len(test) in (2, 3, 4) and train.max() + VISIT_GAP < test.min()


def test_tuning_never_sees_the_test_of_evaluate():
    data = cinema()
    trial = tuning.validation_evaluator(data, Config(), None, None)
    assert trial.split.test.events.at.max() < holdout.split(data).test.events.at.min()


def test_evaluate_compares_models_and_shows_what_diversity_costs(shop):
    shop.write("recsys.toml", "[rules]\ndiversity = 1\n")
    out = shop(
        "evaluate",
        "data",
        "--models",
        "item_knn,popular",
        "--share",
        "0.3",
        "-k",
        "3",
        "--format",
        "json",
    ).out
    rows = {row["model"]: row for row in json.loads(out)}
    knn, popular = rows["item_knn without diversity"], rows["popular without diversity"]
    assert knn["ndcg"] - knn["ndcg_margin"] > popular["ndcg"] + popular["ndcg_margin"]
    assert rows["item_knn"]["diversity"] > knn["diversity"]
    assert knn["rmse"] < 1.5 and popular["rmse"] is None
    assert "fit_seconds" in shop("evaluate", "data", "--models", "popular").out
    assert not shop.workspace.exists()


def test_a_given_test_file_counts_unknown_items_as_misses_and_repeats_when_allowed(recsys):
    recsys.write("train.csv", "user_id,item_id\n1,10\n2,10\n2,20\n")
    recsys.write("test.csv", "user_id,item_id\n1,20\n1,new\n1,10\nstranger,10\n")

    def recall():
        out = recsys(
            "evaluate", "train.csv", "--test", "test.csv", "--models", "popular", "--format", "json"
        ).out
        return json.loads(out)[0]["recall"]

    assert recall() == 1 / 2
    recsys.write("recsys.toml", "[rules]\nrepeats = true\n")
    assert recall() == pytest.approx(2 / 3)


def test_tune_mends_bad_settings_and_keeps_the_rest_of_the_config(shop):
    shop.write(
        "data/ratings.csv", ratings(users=200, each=14).rename({"at": "timestamp"}).write_csv()
    )
    config = shop.write(
        "recsys.toml", "# ours\ntop_n = 5\n[model.rating_mf]\nregularization = 9000\n"
    )
    before = config.read_text()
    shop("tune", "data", "--models", "rating_mf", "--trials", "4", "--output", "tuned.toml")
    assert config.read_text() == before
    shop("tune", "data", "--models", "rating_mf", "--trials", "4")
    assert config.read_text() == (shop.directory / "tuned.toml").read_text()
    assert config.read_text().startswith("# ours\ntop_n = 5\n")
    assert tomllib.loads(config.read_text())["model"]["rating_mf"]["regularization"] <= 100
    shop("run", "data", "--direct", "--models", "rating_mf")


@pytest.mark.parametrize("model", ["rating_mf", "item_knn", "user_knn", "tfidf"])
def test_predict_answers_every_pair_in_order_on_the_users_scale(shop, model):
    shop.write("pairs.csv", "user_id,item_id\n0,33\n0,34\nnobody,3\n0,9999\n0,33\n")
    out = shop("predict", "pairs.csv", "--source", "data", "--model", model).out
    table = pl.read_csv(out.encode(), schema_overrides={"user_id": pl.String})
    assert table["user_id"].to_list() == ["0", "0", "nobody", "0", "0"]
    liked, disliked, *_, again = table["predicted_rating"]
    assert liked > disliked and liked == again
    assert table["predicted_rating"].is_between(1, 5).all()
