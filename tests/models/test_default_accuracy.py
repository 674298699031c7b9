"""The default model on real data, against the simpler models that a user could choose instead."""

import polars as pl

import recsys_tasks


def gains(source):
    """The hybrid's held-out nDCG, as a ratio to each simple model's."""
    models = ["hybrid", "als", "ease", "rp3beta", "popular"]
    table = recsys_tasks.evaluate(recsys_tasks.load(source), models)
    ndcg = dict(table.select("model", "ndcg").rows())
    return {name: ndcg["hybrid"] / ndcg[name] for name in models[1:]}


def test_the_hybrid_beats_each_simple_model_on_typed_events_with_times(public_data):
    over = gains(public_data / "deskdrop")
    assert min(over.values()) > 1.05 and over["popular"] > 1.5


def test_the_hybrid_beats_each_simple_model_on_play_counts_without_times(public_data, tmp_path):
    plays = pl.read_csv(public_data / "lastfm/user_artists.dat", separator="\t")
    plays.filter(pl.col("userID") % 4 == 0).write_csv(tmp_path / "plays.csv")  # all take a minute
    over = gains(tmp_path / "plays.csv")
    assert min(over.values()) > 1.05 and over["popular"] > 2.5
