"""The `completion` role: an abandoned play is no like."""

import pytest

from recsys_tasks.data.load import DataSettings, from_lake

CONFIG = {"interactions": {"completion": "progress"}}
HEADER = "user_id,item_id,progress\n"


def list_liked_items(intake):
    dataset = from_lake(intake.lake, DataSettings())
    return dataset.item_ids.gather(dataset.liked.indices).to_list()


@pytest.mark.parametrize(
    "completions",
    [
        ["0.01", "0.35", "0.9", "1.2", "", "-1"],
        ["1", "35", "90", "120", "n/a", "unknown"],
        ["1%", "35 %", "90%", "1.2", "", ""],
    ],
)
def test_fractions_and_percentages_give_the_same_likes(intake, completions):
    rows = "".join(f"1,{item},{value}\n" for item, value in enumerate(completions, 1))
    intake.write("events.csv", HEADER + rows)
    assert intake.run(input=CONFIG).rejected == 0
    assert list_liked_items(intake) == [3, 4, 5, 6]
    table = from_lake(intake.lake, DataSettings()).event_table()
    assert table["completion"].to_list() == pytest.approx([0.01, 0.35, 0.9, 1.2, None, None])


def test_scale_is_inferred_from_all_files(intake):
    intake.write("events_1.csv", HEADER + "1,1,80\n1,2,100\n1,3,20\n")
    intake.run(input=CONFIG)
    intake.write("events_2.csv", HEADER + "2,4,1\n")
    assert intake.run(input=CONFIG).completion_scale == 100
    assert list_liked_items(intake) == [1, 2]


def test_partial_plays_add_up_but_skips_do_not(intake):
    resumed_rows = "1,1,0.35\n1,1,0.15\n"
    skipped_rows = 12 * "1,2,0.1\n"
    intake.write("events.csv", HEADER + resumed_rows + skipped_rows + "1,3,0.2\n1,3,\n")
    intake.run(input=CONFIG)
    assert list_liked_items(intake) == [1]


def test_ratings_and_approvals_decide_over_completion(intake):
    intake.write(
        "events.csv",
        "user_id,item_id,event_type,rating,progress\n1,1,play,5,0.05\n1,2,play,1,1\n"
        "1,3,play,,0.05\n1,3,like,,0.05\n1,4,click,,\n1,4,play,,0.05\n1,5,play,,0.8\n",
    )
    intake.run(input=CONFIG)
    assert list_liked_items(intake) == [1, 3, 5]


def test_later_delivery_updates_completion_of_the_same_play(intake):
    for name, completion in ("events_1.csv", 0.2), ("events_2.csv", 0.95):
        intake.write(name, f"user_id,item_id,timestamp,progress\n1,1,2024-03-01,{completion}\n")
        intake.run(input=CONFIG)
    assert intake.events("item_id", "completion") == [(1, pytest.approx(0.95))]


def test_durations_are_refused(intake):
    intake.write("events.csv", HEADER + "1,1,215000\n1,2,3000\n")
    assert "progress is no fraction or percentage" in intake.refusal(input=CONFIG)
