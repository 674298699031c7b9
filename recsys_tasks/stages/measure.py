"""The stage that measures a run's lists, and how well the previous date's lists did."""

from dataclasses import replace

import numpy as np
import polars as pl

from recsys_tasks import tables
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import micros
from recsys_tasks.data.visits import later_visits
from recsys_tasks.evaluation import metrics
from recsys_tasks.lists.recommender import Recommender
from recsys_tasks.lists.rows import as_lists
from recsys_tasks.ranking.engine import Product
from recsys_tasks.ranking.top_n import Lists
from recsys_tasks.stages.loaded_run import LoadedRun
from recsys_tasks.workspace.lifecycle import record_stage
from recsys_tasks.workspace.run import Run
from recsys_tasks.workspace.stage_log import REALISED_BY_POPULAR, SERVED, Metric

K = 10  # turnover and realised accuracy look at this many items of each list
MAX_USERS = 10_000  # with more users than this, they are measured on a sample


def measure(loaded: LoadedRun, before: Run | None) -> None:
    """Records the metrics of the run's lists.

    `before` is the run of the previous date, whose lists are scored against the newer events.
    """
    run = loaded.run
    with record_stage(run, "measure") as entry:
        served, (first, *others) = run.scan(tables.RECOMMENDATIONS), loaded.config.models
        lists = {SERVED: served, first: served.filter(is_fallback=False)}
        lists |= {name: run.scan(tables.OTHER_MODELS).filter(model=name) for name in others}
        recommender, named = loaded.for_items()
        for name, rows in lists.items():
            entry.metrics += _list_statistics(name, rows, recommender)
        for each in named:
            rows = run.scan(each.table).select(
                item_id=each.table.item, rank=pl.max_horizontal("rank", "^row_rank$")
            )
            entry.metrics += _list_statistics(
                f"{tables.NAMED}.{each.name}", rows, each.under_rules(recommender)
            )
        if before and before.list_parts(tables.RECOMMENDATIONS):
            entry.metrics += _turnover(loaded, before)
            entry.metrics += _realised_accuracy(loaded, before) if loaded.dataset.has_times else []


def _list_statistics(model: str, rows: pl.LazyFrame, recommender: Recommender) -> list[Metric]:
    """Returns the row count, coverage and personalisation of one model's lists."""
    by_item = rows.group_by("item_id").agg(pl.len(), first=(pl.col("rank") == 1).sum())
    counts = by_item.collect(engine="streaming")
    products = recommender.variants.positions(counts["item_id"])
    # An unknown item is for the audits to refuse, so it is counted here like any other.
    times_listed, users = np.bincount(products + 1, counts["len"]), int(counts["first"].sum())
    values = {
        "rows": times_listed.sum(),
        "coverage": metrics.coverage(times_listed, recommender.is_listable.sum()),
        "personalisation": metrics.personalisation(times_listed, users),
    }
    return [Metric(model=model, metric=k, value=v, users=users) for k, v in values.items()]


def _top_k_lists(recommender: Recommender, published: Run, users: np.ndarray) -> Lists:
    """Returns the top K of a run's recommendations for `users`, as positions of products."""
    wanted = recommender.dataset.user_ids.gather(users)
    rows = published.scan(tables.RECOMMENDATIONS).select("user_id", "rank", "item_id")
    top = rows.filter(
        pl.col("rank") <= K, pl.col("user_id").cast(wanted.dtype).is_in(wanted.implode())
    ).collect(engine="streaming")
    return as_lists(recommender, top, tables.RECOMMENDATIONS, users, K)


def _turnover(loaded: LoadedRun, before: Run) -> list[Metric]:
    """Returns the mean share of a list's top K that is new since the previous date."""
    count = loaded.dataset.shape[0]
    users = np.arange(0, count, 1 + count // MAX_USERS)
    recommender, rows = loaded.for_users(users)[0], np.arange(len(users))
    new, old = (_top_k_lists(recommender, run, rows) for run in (loaded.run, before))
    has_both_lists = new.filled[:, 0] & old.filled[:, 0]
    is_new = (new.items[:, :, None] != old.items[:, None]).all(axis=2) & new.filled
    shares = is_new.sum(axis=1)[has_both_lists] / new.filled.sum(axis=1)[has_both_lists]
    return [_mean_metric("turnover", shares)] if has_both_lists.any() else []


def _realised_accuracy(loaded: LoadedRun, before: Run) -> list[Metric]:
    """Scores the earlier run's lists and best sellers on the visits after its newest event."""
    if not (newest := before.manifest.newest_event):
        return []
    active = loaded.population.users_with_events_after(moment := micros(newest))
    step = 1 + len(active) // (2 * MAX_USERS)  # not all of them have a later visit with a like
    recommender = loaded.for_users(active[::step])[0]
    dataset, pairs = recommender.context.dataset, recommender.context.dataset.pairs
    repeatable = recommender.variants.any_variant(recommender.rules.repeatable)
    assert pairs.first_at is not None
    could_be_listed = (pairs.first_at > moment) | repeatable[pairs.item]
    later = later_visits(dataset.events, dataset.shape[0], moment + 1)
    visited = mx.from_entries(later.user, later.item, 1, dataset.shape)
    truth = mx.tidy(visited * mx.binary(mx.keep(dataset.seen, could_be_listed & dataset.is_like)))
    users = np.flatnonzero(mx.row_counts(truth))
    lists = _top_k_lists(recommender, before, users)
    had_list = lists.filled[:, 0]
    if not had_list.any():
        return []
    users, by_user = users[had_list], metrics.accuracy(lists[had_list], users[had_list], truth)
    new_likes = mx.column_counts(mx.keep(dataset.seen, dataset.is_like & (pairs.first_at > moment)))
    likes = (dataset.counts.likes - step * new_likes).clip(0)
    best_sellers = Product.same_for_all(dataset.shape[0], likes)
    builder = replace(recommender, n=K).builder(mx.keep(dataset.seen, ~could_be_listed))
    baseline = builder.within(True, recommender.rules.conditions).top(best_sellers, users)
    return [
        *(
            _mean_metric(f"realised_{name}", by_user[name])
            for name in ("ndcg", "recall", "hit_rate")
        ),
        _mean_metric(REALISED_BY_POPULAR, metrics.accuracy(baseline, users, truth)["ndcg"]),
    ]


def _mean_metric(name: str, values: np.ndarray) -> Metric:
    """Returns the mean of per-user values, with its margin, as a metric of the served lists."""
    mean = metrics.mean(values)
    return Metric(model=SERVED, metric=name, value=mean.value, margin=mean.margin, users=mean.count)
