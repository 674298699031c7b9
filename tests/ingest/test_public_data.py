"""Public data sets, read as they are published."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
EPINIONS = {"interactions": {"files": "train.tsv.gz", "names": ["user_id", "item_id", "a", "b"]}}
# Events, anonymous events, items, users with attributes, tags, rejected rows.
COUNTS = {
    "ml-latest-small": (100_836, 0, 9_742, 0, 3_683, 0),
    "movietweetings": (100_000, 0, 10_506, 0, 0, 0),
    "online-retail": (406_829, 135_080, 0, 0, 0, 0),
    "deskdrop": (72_312, 0, 0, 0, 0, 0),
    "lastfm": (92_834, 0, 17_632, 0, 186_479, 0),
    "book-crossing": (62_656, 0, 17_357, 2_946, 0, 27),
    "groceries": (1_469_307, 0, 92_331, 801, 0, 0),
    "epinions": (237_022, 0, 0, 0, 0, 0),
}
TITLES = {
    "ml-latest-small": (4973, "Amelie (Fabuleux destin d'Amélie Poulain, Le) (2001)"),
    "movietweetings": ("0002844", "Fantômas - À l'ombre de la guillotine (1913)"),
    "lastfm": (1686, '"Weird Al" Yankovic'),
    "book-crossing": (2, "The Mummies of Urumchi"),
}


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not beside the checkout")
@pytest.mark.parametrize("name", COUNTS)
def test_counts_and_titles(intake, name):
    read = intake.run(DATA / name, input=EPINIONS if name == "epinions" else {})
    counts = read.events, read.anonymous, read.items, read.users, read.tags, read.rejected
    assert counts == COUNTS[name]
    assert intake.lake.scan_events().collect().height == read.events
    if name in TITLES:
        assert TITLES[name] in intake.lake.read_items()["item_id", "title"].rows()
    if name == "lastfm":
        assert intake.lake.read_tags().filter(user_id=2, item_id=52)["tag"][0] == "chillout"
