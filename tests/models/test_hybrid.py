"""The hybrid's honesty: no look at the future, true reasons, and a ranker that earns its place."""

from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl
import pytest
from builders import cinema, events, films, fitted, ratings

from recsys_tasks import from_frames
from recsys_tasks.config.loading import load_config
from recsys_tasks.data import matrices as mx
from recsys_tasks.errors import InputError
from recsys_tasks.evaluation import splits
from recsys_tasks.lists.for_you import model_lists
from recsys_tasks.models import size_budget
from recsys_tasks.models.ease import Ease
from recsys_tasks.models.fit_context import Context
from recsys_tasks.models.hybrid import examples
from recsys_tasks.models.hybrid.candidates import fit_candidates
from recsys_tasks.models.hybrid.members import fit_members
from recsys_tasks.models.hybrid.plan import Plan
from recsys_tasks.models.ranker import reranker, training
from recsys_tasks.models.ranker.candidates import NO_MEMBER
from recsys_tasks.models.ranker.forest import Forest
from recsys_tasks.ranking.allowed import Allowed
from recsys_tasks.ranking.top_n import EMPTY


def fashions():
    """Each user wants what is new and of their own genre. No member knows both."""
    random, rows = np.random.default_rng(0), []
    for day in range(60):
        for user in random.choice(300, 100, replace=False):
            item = 3 * max(day - int(random.geometric(0.3)) + 3, 0) + user % 3
            rows.append((int(user), int(item), day + random.random()))
    return events(rows, "at")


def held_out(model):
    scorer = model.recommender.context.fit(model.model)
    scores = {name: each.ndcg for name, each in scorer.validation.scores.items()}
    return scores | {"hybrid": scores.get(scorer.validation.chosen)}, scorer.notes


def test_the_forest_scores_as_lightgbm_does_and_credits_the_feature_that_matters():
    random = np.random.default_rng(0)
    table = random.normal(size=(3000, 4)).astype(np.float32).round(1)
    labels = table[:, 2] + 0.3 * table[:, 0] * table[:, 1] > 0.5
    booster = lightgbm.train(
        training.SETTINGS | {"objective": "binary"}, lightgbm.Dataset(table, labels), 30
    )
    forest = Forest.of(booster, np.array([0, 0, 1, NO_MEMBER]))
    assert forest.raw(table.T) == pytest.approx(booster.predict(table, raw_score=True), abs=1e-5)
    assert (forest.credit(table.T)[table[:, 2] > 1.5].argmax(axis=1) == 1).all()


def test_no_future_event_or_tag_changes_a_feature():
    rows = ratings(users=200)
    cut = rows["at"].sort()[-300]
    late = pl.col("at") >= cut
    # The same users like something later, so they are the examples in both futures.
    other = rows.filter(late).with_columns(item_id=35 - pl.col("item_id"), rating=pl.lit(9.0))

    def features(future):
        tags = future.select(
            "user_id", "item_id", "at", tag=pl.format("tag{}", pl.col("user_id") % 5)
        )
        data = from_frames(pl.concat([rows.filter(~late), future]), films(), tags=tags)
        context, plan = Context(data), Plan.of(data)
        fit_members(plan, context)  # tonight's fits must not reach the past either
        split = splits.at_time(data, int(cut.timestamp() * 1e6))
        found = examples.Fold(split, plan, context).held_out(split, 1000)
        ends = (found.items != EMPTY).sum(axis=1).cumsum()[:-1]
        return dict(zip(found.users, np.split(found.table, ends, axis=1), strict=True))

    one, two = features(rows.filter(late)), features(other)
    assert len(both := one.keys() & two.keys()) > 30
    assert all(np.array_equal(one[user], two[user]) for user in both)


def test_without_its_because_item_a_row_scores_lower_in_the_member_that_gave_the_reason():
    rows, catalogue = fashions(), films(200)
    catalogue = catalogue.join(rows, on="item_id", how="semi")
    model = fitted(from_frames(rows, catalogue), "hybrid", 10)
    members = model.recommender.context.fit(model.model).users.candidates.members
    origins = model_lists(model.recommender, model.model, np.arange(300)).origins.ravel()
    served = model.recommend().with_columns(origin=origins).drop_nulls("because_item_id")
    checked = served.group_by("origin", maintain_order=True).head(2)
    assert checked["origin"].n_unique() >= 3
    for row in checked.iter_rows(named=True):
        gone = (pl.col("user_id") == row["user_id"]) & (pl.col("item_id") == row["because_item_id"])
        # An item like no other takes its place, or the user's other likes would count as later.
        data = from_frames(
            rows.with_columns(item_id=pl.when(gone).then(999).otherwise("item_id")), catalogue
        )
        without = fit_members(Plan.of(data), Context(data))[row["origin"]]
        item = model.recommender.context.dataset.item_ids.index_of(row["item_id"])
        pair = np.array([row["user_id"]]), np.array([[item]])
        assert without.product.scores(*pair) < members[row["origin"]].product.scores(*pair)


def test_the_ranker_is_served_where_it_beats_every_member():
    model = fitted(from_frames(fashions(), films(200)), "hybrid")
    scores, notes = held_out(model)
    assert not notes
    assert scores["hybrid"] == scores["ranker"] == max(scores.values()) > 2 * scores["popular"]


def test_a_simpler_choice_is_served_when_the_ranker_is_worse(monkeypatch):
    monkeypatch.setattr(training.Ranker, "scores", lambda _, table: np.ones(table.shape[1]))
    model = fitted(cinema(users=300), "hybrid", 3)
    scores, notes = held_out(model)
    assert scores["ranker"] < scores["hybrid"] == max(scores.values())
    assert "did worse" in notes[0]
    served = model.recommend()
    assert (served["user_id"] % 3 == served["item_id"] % 3).mean() > 0.8


def test_ten_users_are_served_by_the_blend():
    model = fitted(cinema(users=10), "hybrid", 2)
    assert "too few users" in held_out(model)[1][0]
    served = model.recommend()
    assert (served["user_id"] % 3 == served["item_id"] % 3).all()


def test_members_can_be_added_by_config(as_if_large):
    as_if_large()  # for one fit of these slow members, not one for each fold
    settings = {"hybrid": {"members": ["semantic", "two_tower"]}, "tfidf": {"exact": True}}
    model = fitted(cinema(), "hybrid", model=settings)
    scores, _ = held_out(model)
    assert min(scores["semantic"], scores["two_tower"]) > scores["popular"]


def test_any_registered_model_can_be_a_member_and_no_other_name(tmp_path):
    model = fitted(cinema(), "hybrid", model={"hybrid": {"members": ["rating_mf"]}})
    assert "rating_mf" in held_out(model)[0]
    for name in "hybrid", "ealsy":
        (tmp_path / "recsys.toml").write_text(f'[model.hybrid]\nmembers = ["{name}"]')
        with pytest.raises(InputError, match=f"hybrid cannot use '{name}'. Choose from: als"):
            load_config(tmp_path / "recsys.toml")


@pytest.mark.parametrize("own", [{"regularization": 5}, {"damping": 0.2}, {"max_items": 20_000}])
def test_an_ease_setting_is_used_and_the_cost_caps_stay(monkeypatch, own):
    small = replace(size_budget.SMALL, ease_items=10, neighbours=4)
    monkeypatch.setattr(size_budget, "BUDGETS", [(np.inf, small)])
    data = cinema()
    members = fit_members(Plan.of(data), Context(data, {"ease": Ease(**own)}))
    (weights,) = (member.product.right for member in members if member.name == "ease")
    expected = Context(data).fit(Ease(**own | {"max_items": 10, "weights_per_item": 6}))
    assert np.count_nonzero(mx.row_counts(weights)) == 10
    assert np.array_equal(weights.toarray(), expected.users.right.toarray())


def test_the_fit_is_the_same_whichever_items_the_rules_allow_or_repeat():
    def scorer(**rules):
        model = fitted(cinema(), "hybrid", rules=rules)
        return model.recommender.context.fit(model.model), model.recommend()

    everything, _ = scorer(repeats=True)
    some, served = scorer(repeats="genre = 'horror'", eligible="stock > 0")
    assert some.validation == everything.validation
    again = served.join(ratings(), on=["user_id", "item_id"])
    assert set(again["item_id"] % 3) == {1} and 0 not in set(served["item_id"] % 4)


@pytest.fixture(scope="module")
def ranker_and_hidden():
    """Its users have different numbers of candidates, and every third one has no history."""
    rows = fashions().with_columns(pl.col("user_id") * 3 // 2)
    everyone = pl.DataFrame({"user_id": range(450), "plan": "basic"})
    data = from_frames(rows, users=everyone)
    context, plan = Context(data), Plan.of(data, candidates=40)
    candidates = fit_candidates(plan, context)
    ranker = training.train(examples.replay(plan, context).earlier, [], candidates, 20)
    return reranker.Reranker(candidates, ranker, mx.row_counts(data.seen) > 0), data.seen


@pytest.mark.parametrize(("drawn", "scored"), [(64, 16), (50, 7), (7, 50), (300, 299), (1, 1)])
def test_lists_do_not_depend_on_where_the_chunks_end(ranker_and_hidden, monkeypatch, drawn, scored):
    source, hidden = ranker_and_hidden
    assert not source.has_history.all()
    users = np.random.default_rng(0).permutation(hidden.shape[0])[: 40 if drawn == 1 else None]
    weights = np.linspace(0, 2, hidden.shape[1], dtype=np.float32)
    whole = source.top(users, 10, Allowed(hidden, weights))
    assert np.array_equal(whole.filled[:, 0], source.has_history[users])
    monkeypatch.setattr(reranker, "USERS_PER_DRAW", drawn)
    monkeypatch.setattr(reranker, "CANDIDATES_PER_BATCH", 30 * scored)
    chunked = source.top(users, 10, Allowed(hidden, weights))
    assert np.array_equal(chunked.items, whole.items)
    assert np.array_equal(chunked.scores, whole.scores)
    assert np.array_equal(chunked.origins, whole.origins)
