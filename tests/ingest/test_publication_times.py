"""The `published` role: an item is in no list before it is available."""

from datetime import UTC, datetime

import pytest

from recsys_tasks.data.load import DataSettings, from_lake
from recsys_tasks.data.variants import Variants
from recsys_tasks.ranking.rule_settings import RuleSettings
from recsys_tasks.ranking.rules import RuleResolver

CONFIG = {"input": {"items": {"published": "launch"}}, "timezone": "Europe/Berlin"}
CUTOFF_TIME = datetime(2024, 3, 5, tzinfo=UTC)


def load_catalogue(intake, times):
    rows = "".join(f"{item},Title {item},{time}\n" for item, time in enumerate(times, 1))
    intake.write("items.csv", "item_id,title,launch\n" + rows)
    intake.write("events.csv", "user_id,item_id,timestamp\n1,1,2024-03-01\n")
    assert intake.run(**CONFIG).items == len(times)


def list_eligible_items(intake, condition=None, **arguments):
    settings = DataSettings(**CONFIG)
    dataset = from_lake(intake.lake, settings, **arguments)
    resolver = RuleResolver(Variants(dataset), CUTOFF_TIME, settings)
    rules = resolver.resolve(RuleSettings(eligible=condition))
    return dataset.item_ids.filter(rules.weights > 0).to_list()


@pytest.mark.parametrize(
    "times",
    [
        ["2099-01-01", "2024-03-04", "2024-03-20", "2099-01-01", ""],
        ["2099-01-01T00:00Z", "2024-03-05 00:30:00", "2024-03-05 01:30:00", "2099", "soon"],
        ["4070908800", "1709510400", "1710892800000", "4070908800", "0"],
        ["01.01.2099", "04.03.2024", "20.03.2024", "01.01.2099", "TBA"],
    ],
)
def test_item_without_events_is_eligible_from_its_publication_time(intake, times):
    load_catalogue(intake, times)
    assert list_eligible_items(intake) == [1, 2, 3, 5]
    assert list_eligible_items(intake, before=CUTOFF_TIME) == [1, 2, 5]
    # Before the first snapshot, only an event or a publication time shows that an item existed.
    assert list_eligible_items(intake, before=CUTOFF_TIME, attributes_before=CUTOFF_TIME) == [1, 2]


def test_rules_read_publication_time_and_original_column(intake):
    load_catalogue(intake, ["1609459200", "1709510400", "1609459200"])
    assert list_eligible_items(intake, "published >= as_of - interval 2 day") == [2]
    assert list_eligible_items(intake, "launch = 1609459200") == [1, 3]


def test_date_of_ambiguous_order_is_null(intake):
    load_catalogue(intake, ["01/02/2024", "03/03/2024"])
    assert list_eligible_items(intake, "published is null") == [1]
