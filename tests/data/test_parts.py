"""What is counted or learned from groups of users equals what the whole gives."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from math import inf

import numpy as np
import polars as pl
import pytest
from builders import START, cinema, events

from recsys_pipelines.cli.commands.run import DEMO_SHOP
from recsys_tasks import fit, from_frames, load
from recsys_tasks.data import ids, partitions, user_groups
from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import micros
from recsys_tasks.data.item_counts import ItemCounts
from recsys_tasks.models import size_budget
from recsys_tasks.models.cooccurrence import Cooccurrence
from recsys_tasks.models.drift import LastNight, LikesThen
from recsys_tasks.models.ease import Ease
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid.members import fit_members
from recsys_tasks.models.hybrid.plan import Plan
from recsys_tasks.models.rp3beta import Rp3beta
from recsys_tasks.models.size_budget import HUGE

DATA = cinema(users=120)


def sampled(whole):
    """A third of the users, who can reach the others in two groups."""
    first, *others = (np.arange(k, whole.shape[0], 3) for k in range(3))
    return whole.of_users(first).measured_like(
        whole, tuple(partial(whole.of_users, k) for k in others)
    )


def test_any_number_of_partitions_gives_the_same_events(monkeypatch, tmp_path):
    rows = pl.read_csv(next(DEMO_SHOP.glob("events*")), infer_schema=False).sort("timestamp")
    for number, part in enumerate(rows.iter_slices(1500)):
        part.write_csv(tmp_path / f"events-{number}.csv")
    one = load(tmp_path)
    monkeypatch.setattr(partitions, "PARTITION_EVENTS", 1000)
    many = load(tmp_path)
    assert many.event_table().sort(pl.all()).equals(one.event_table().sort(pl.all()))
    assert one.event_table().height == rows["user_id"].count()
    assert (
        many.anonymous.user.max() + 1
        == rows.filter(pl.col("user_id").is_null())["session_id"].n_unique()
    )
    assert (many.counts.everyones_likes == one.counts.everyones_likes).all()


def test_the_counts_of_groups_add_up_to_those_of_all():
    whole = load(DEMO_SHOP).with_events(load(DEMO_SHOP).events)
    whole = whole.part(np.arange(whole.shape[0]), whole.events)
    total = sampled(whole).summed(ItemCounts.of)
    for name, values in vars(whole.counts).items():
        assert getattr(total, name) == pytest.approx(values, rel=1e-5, abs=1e-6), name
    likes = whole.event_table().group_by("item_id").len().sort("item_id")
    assert total.events[total.events > 0].tolist() == likes["len"].to_list()


def test_a_selection_of_a_sample_hides_the_future_of_the_other_groups_too():
    moment = micros(START + timedelta(days=50))
    earlier = sampled(DATA).before(moment)
    assert (earlier.counts.likes == DATA.before(moment).counts.likes).all()


@pytest.mark.parametrize("model", [Ease(regularization=20), Rp3beta(), Cooccurrence()])
def test_weights_between_items_add_up_over_the_groups(model):
    whole, summed = (Context(data).fit(model).reason.links for data in (DATA, sampled(DATA)))
    assert whole.nnz and summed.toarray() == pytest.approx(whole.toarray(), rel=1e-3, abs=1e-5)


def test_the_steps_between_items_add_up_too():
    def steps(data):
        members = fit_members(Plan.of(data), Context(data))
        return next(each.product.right for each in members if each.name == "follows").toarray()

    assert steps(sampled(DATA)) == pytest.approx(steps(DATA), rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_every_user_is_in_one_group_and_one_shard_and_each_fits(seed, monkeypatch):
    random = np.random.default_rng(seed)
    counts, memory = random.integers(0, 200, 5000), random.uniform(2e7, 2e8)
    groups = user_groups.training_groups(
        counts, partial(random.permutation, 5000), 1000, 10, memory
    )
    assert sorted(np.concatenate([each.users for each in groups])) == list(range(5000))
    bounds = [share for each in groups for share in each.visits]
    assert (bounds[0], bounds[-1], bounds[1:-1:2]) == (0, 1, bounds[2::2])
    assert all(counts[each.users].sum() * user_groups.EVENT_BYTES < memory / 4 for each in groups)
    monkeypatch.setattr(user_groups, "EVENTS_PER_SHARD", 30_000)
    starts = user_groups.shard_starts(counts, 20)
    assert (starts[0], starts[-1]) == (0, 5000)
    assert np.add.reduceat(counts, starts[:-1]).max() < 30_200


def test_a_bot_gets_a_list_and_changes_nobody_elses():
    people = DATA.event_table().select("user_id", "item_id", "at")
    clicks = events([(999, k % 30, 50 + k / 1e6) for k in range(12_000)], "at")
    with_bot, without = (
        fit(from_frames(rows), "ease").recommend() for rows in (pl.concat([people, clicks]), people)
    )
    assert with_bot.filter(pl.col("user_id") != 999).equals(without)
    assert with_bot.filter(user_id=999).height == 6


@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_drift_finds_likes_that_replace_others(share):
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        {"user_id": np.arange(20_000) // 4, "item_id": random.permutation(20_000) % 997}
    )
    swapped = rows["user_id"].to_numpy(writable=True)
    random.shuffle(swapped[: int(share * len(swapped))])  # each item keeps its number of likes
    then, now = from_frames(rows), from_frames(rows.with_columns(user_id=swapped))
    change = LastNight.of(None, LikesThen.of(then), now, 1).drift.change
    assert change == pytest.approx(2 * share, rel=0.2)  # one like goes, and one comes


@pytest.mark.parametrize(("new_items", "is_kept"), [(0, True), (50, False)])
def test_item_models_are_kept_while_tastes_stay_and_not_once_new_items_sell(new_items, is_kept):
    random = np.random.default_rng(0)
    items = (500 * random.random(102_000) ** 3).astype(int)
    items[len(items) - new_items :] = 500 + np.arange(new_items) % 5
    rows = pl.DataFrame({"user_id": np.arange(len(items)) // 2, "item_id": items})
    drift = LastNight.of(
        None, LikesThen.of(from_frames(rows[:100_000])), from_frames(rows), 1
    ).drift
    assert drift.change == pytest.approx(0.02, rel=0.3) and drift.keeps_items(HUGE) == is_kept


def test_a_walk_through_a_sample_of_each_items_users_is_close_to_the_whole(monkeypatch):
    data = cinema(users=1500)
    whole = Context(data).fit(Rp3beta()).reason.links.toarray()
    monkeypatch.setattr(size_budget, "BUDGETS", [(inf, replace(HUGE, walk_users=200))])
    thinned = Context(data).fit(Rp3beta()).reason.links.toarray()
    assert 0 < abs(thinned - whole).sum() < 0.1 * whole.sum()


@pytest.mark.parametrize("count", [1, 593, 900, 5000])
def test_the_positions_of_text_ids_can_index_a_matrix(count):
    names = pl.Series([f"id-{number:04}" for number in range(1240)])
    found = ids.positions(names, names.gather(np.arange(count) % 1240))
    assert mx.identity(1240)[found, found].sum() == count
