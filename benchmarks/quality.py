"""Accuracy where it could be lost.

python benchmarks/quality.py new-items SOURCE    a tenth of the items lose all their events
python benchmarks/quality.py warm SOURCE         30 warm nights of ALS against a cold fit
python benchmarks/quality.py als SOURCE          our schedule against implicit's 15 iterations
python benchmarks/quality.py ratings RATINGS.csv rating_mf against Surprise's SVD++
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import recsys_tasks
from recsys_tasks.common.parallel import one_blas_thread
from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.evaluation import metrics, splits
from recsys_tasks.models.als import Als
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.fit_store import FitStore
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.engine import Product


def ndcg(product, split):
    truth = split.truth(split.train.seen)
    users = np.flatnonzero(mx.row_counts(truth))
    lists = product.top(users, 10, Allowed(split.train.seen, split.train.known))
    return metrics.accuracy(lists, users, truth)["ndcg"].mean()


def new_items(source):
    whole = recsys_tasks.load(source)
    stripped = np.random.default_rng(0).random(whole.shape[1]) < 0.1
    train = whole.without(stripped[whole.pairs.item])
    truth = mx.keep(whole.liked, stripped[whole.liked.indices])
    for name in "hybrid", "als":
        served = recsys_tasks.fit(train, name).recommend()
        user = ids.positions(whole.user_ids, served["user_id"])
        item = ids.positions(whole.item_ids, served["item_id"])
        listed = mx.from_entries(user, item, 1, whole.shape)
        wanted = mx.row_counts(truth)
        recall = (
            mx.row_sums(mx.tidy(listed * mx.binary(truth)))[wanted > 0] / wanted[wanted > 0]
        ).mean()
        share = (mx.column_counts(listed)[stripped] > 0).mean()
        print(f"{name}: {share:.1%} of {stripped.sum()} are listed; recall@20 {recall:.4f}")


def warm(source):
    """Each night brings one more hundredth of the events, so drift forces no cold fit."""
    split = splits.at_random(recsys_tasks.load(source), 0.2)
    with tempfile.TemporaryDirectory() as scratch:
        previous, warm_nights = None, 0
        for night in range(31):
            data = split.train
            if night < 30:
                data = data.before(splits.holdout_start(data, (30 - night) / 100))
            store = FitStore(Path(scratch) / str(night), previous)
            scorer, previous = Context(data, store=store).fit(Als()), store.directory
            warm_nights = warm_nights + 1 if scorer.metrics["warm"] else 0
        found, cold = ndcg(scorer.users, split), ndcg(Context(split.train).fit(Als()).users, split)
    print(f"after {warm_nights} warm nights {found:.4f}, cold {cold:.4f}: {found / cold - 1:+.1%}")


def als(source):
    from implicit.cpu.als import AlternatingLeastSquares

    split = splits.at_random(recsys_tasks.load(source), 0.1)
    liked, ours = split.train.liked, ndcg(Context(split.train).fit(Als()).users, split)
    alpha, penalty = Als().alpha_and_regularization(liked)
    with one_blas_thread():
        model = AlternatingLeastSquares(64, penalty, random_state=0)
        model.fit(sparse.csr_matrix(mx.with_values(liked, 1 + alpha * liked.data)), False)
    full = ndcg(Product(model.user_factors, model.item_factors.T), split)
    print(f"{liked.nnz:,} likes: ours {ours:.4f}, 15 iterations {full:.4f}: {ours / full - 1:+.1%}")


def ratings(file):
    import surprise

    rows = pl.read_csv(file).select(user_id=pl.nth(0), item_id=pl.nth(1), rating=pl.nth(2))
    held = pl.Series(np.arange(rows.height) % 5 == 4)
    train, test = rows.filter(~held), rows.filter(held)
    recsys_tasks.fit(recsys_tasks.from_frames(train[:100]), "rating_mf")  # loads the kernels
    began = time.perf_counter()
    model = recsys_tasks.fit(recsys_tasks.from_frames(train), "rating_mf")
    report("rating_mf", time.perf_counter() - began, model.predict(test)["predicted_rating"], test)

    reader = surprise.Reader(rating_scale=(rows["rating"].min(), rows["rating"].max()))
    trainset = surprise.Dataset.load_from_df(train.to_pandas(), reader).build_full_trainset()
    began = time.perf_counter()
    peer = surprise.SVDpp(random_state=0).fit(trainset)
    report(
        "SVD++", time.perf_counter() - began, [each.est for each in peer.test(test.rows())], test
    )


def report(name, seconds, predicted, test):
    error = metrics.rating_errors(np.array(predicted), test["rating"].to_numpy())["rmse"]
    print(f"{name}: RMSE {error.value:.4f}, fitted in {seconds:.2f} s")


if __name__ == "__main__":
    {"new-items": new_items, "warm": warm, "als": als, "ratings": ratings}[sys.argv[1]](sys.argv[2])
