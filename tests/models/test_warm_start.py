"""Where a fit starts: from the night before, or from the data's broad shape."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from builders import cinema, films, ratings

from recsys_tasks.common import serialization
from recsys_tasks.models import als
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.subspace_iteration import leading_singular_vectors

pytestmark = pytest.mark.usefixtures("without_reports_or_comments")

ROWS = ratings(users=300).rename({"at": "timestamp"}).sort("timestamp")


def night(recsys, rows, config=""):
    recsys.write("data/ratings.csv", rows.write_csv())
    recsys.write("data/items.csv", films().write_csv())
    recsys.write("recsys.toml", config)
    recsys("run", "data", "--direct", "--models", "als")
    facts = recsys.sql(
        "select metric, value from metrics join runs using (run_id) where served and model = 'als'"
    )
    return dict(facts), set(
        recsys.sql("select user_id, item_id from recommendations where rank <= 3")
    )


def test_factors_follow_their_ids_when_positions_move(recsys):
    first, before = night(recsys, ROWS)
    newcomers = ROWS[-5:].with_columns(user_id=pl.lit(-1, pl.Int64), item_id=-pl.col("item_id") - 1)
    second, after = night(recsys, pl.concat([ROWS, newcomers]))
    assert (first["warm"], second["warm"], second["iterations"]) == (0, 1, 1)
    assert len(before & after) > 0.9 * len(before)


def test_unchanged_input_gives_unchanged_lists(recsys):
    _, before = night(recsys, ROWS)
    facts, after = night(recsys, ROWS)
    assert facts["iterations"] == 0 and after == before


def test_cuda_without_a_gpu_is_a_clear_error_and_the_lists_stay(recsys, monkeypatch):
    def get_device_count():
        raise RuntimeError(f"no driver behind {', '.join(loaded)}")

    loaded = []
    finder = SimpleNamespace(load_nvidia_dynamic_lib=loaded.append)
    extension = SimpleNamespace(get_device_count=get_device_count)
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", finder)
    monkeypatch.setitem(sys.modules, "implicit.gpu._cuda", extension)
    _, before = night(recsys, ROWS)
    recsys.write("recsys.toml", '[model.als]\ndevice = "cuda"')
    refusal = recsys("run", "data", "--direct", "--models", "als", code=2)
    assert "the `gpu` extra: no driver behind cudart, cublas, curand" in refusal.err
    assert before == set(recsys.sql("select user_id, item_id from recommendations where rank <= 3"))


def test_more_factors_than_a_gpu_takes_are_refused_with_the_config(recsys):
    recsys.write("recsys.toml", '[model.als]\ndevice = "cuda"\nfactors = 1025')
    assert "at most 1,024 factors" in recsys("run", "data", "--direct", code=2).err
    assert not recsys.workspace.exists()


def test_other_settings_or_drift_bring_a_fit_from_scratch(recsys):
    night(recsys, ROWS[:1000])
    assert night(recsys, ROWS)[0]["warm"] == 0
    assert night(recsys, ROWS, "[model.als]\nfactors = 8")[0]["warm"] == 0


def test_on_large_data_the_ranker_is_learned_weekly_and_ratings_start_warm(recsys, as_if_large):
    as_if_large()
    found = []
    for count in 2600, 2700, 1500:
        recsys.write("ratings.csv", ROWS[:count].write_csv())
        recsys("run", "ratings.csv", "--direct", "--models", "hybrid", "--full-refresh", "--force")
        facts = dict(
            recsys.sql("select metric, value from metrics join runs using (run_id) where served")
        )
        found.append((facts["ranker_nights"], facts["ratings_when_cold"]))
        assert recsys.sql(
            "select avg((user_id % 3 = item_id % 3)::int) > 0.9 from recommendations where rank = 1"
        ) == [(True,)]
    assert found == [(0, 2600), (1, 2600), (0, 1500)]


def test_the_cold_start_spans_the_leading_singular_vectors():
    liked = cinema(users=600).liked
    noise = np.random.default_rng(0).standard_normal((liked.shape[1], 3), np.float32)
    found, exact = leading_singular_vectors(liked, noise, 20), np.linalg.svd(liked.toarray())[2][:3]
    assert found @ found.T == pytest.approx(exact.T @ exact, abs=1e-4)


def test_the_few_iterations_of_large_data_end_close_to_a_long_fit(as_if_large):
    def fit(**settings):
        scorer = Context(cinema(users=600)).fit(als.Als(factors=3, **settings))
        return scorer.metrics["iterations"], scorer.users.left @ scorer.users.right

    _, full = fit(iterations=100)
    as_if_large(als_iterations=None)
    iterations, quick = fit()
    assert iterations == 5
    assert abs(quick - full).mean() < 0.05 * abs(full).mean()


@pytest.mark.parametrize("change", ["another version", "a renamed class", "a damaged array"])
def test_saved_fits_that_do_not_match_are_fitted_again(recsys, change):
    _, before = night(recsys, ROWS)
    (models,) = recsys.workspace.glob("runs/*/models")
    if change == "a damaged array":
        for path in models.glob("*/*.npy"):
            path.write_bytes(path.read_bytes()[:130])
    else:
        old = serialization.code_version() if change == "another version" else '"ItemFactors"'
        for path in models.glob("*/index.json"):
            path.write_text(path.read_text().replace(old, old.swapcase()))
    facts, after = night(recsys, ROWS)
    assert facts["warm"] == 0 and after == before


def test_a_change_to_a_model_is_another_version(monkeypatch):
    read, before = Path.read_bytes, serialization.code_version()
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + b"#" * (p.name == "als.py"))
    assert serialization.code_version.__wrapped__() != before


def test_a_folded_in_user_has_the_vector_that_solves_their_least_squares():
    data = cinema(users=200)
    model = als.Als(factors=8, alpha=5, regularization=3)
    scores = Context(data).fit(model).users
    items = scores.right.T.astype(float)
    for likes, found in zip(data.liked.toarray(), scores.left, strict=True):
        weighted = items.T * (1 + 5 * likes)
        exact = np.linalg.solve(weighted @ items + 3 * np.eye(8), weighted @ (likes > 0))
        assert found == pytest.approx(exact, abs=0.01 * abs(exact).max() + 1e-6)
