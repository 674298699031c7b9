"""Which file is which table, what its columns mean, and which rows are rejected."""

import pytest

GOOD = "user,item,rating,timestamp\n" + "".join(
    f"{n},{n % 7},{n % 5 + 1},{1_700_000_000 + n}\n" for n in range(200)
)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,five,1700000000", "the rating is not a number"),
        ("1,2,45,1700000000", "the rating is far off the scale"),
        ("1,2,-99,1700000000", "the rating is far off the scale"),
        ("1,2,3,2999-01-01", "the time is in the future"),
        ("1,2,3,2024-02-30", "the time is not a date"),
        ("1,2,3,0001-01-01", "the time is not a date"),
        ("1,,3,1700000000", "no item id"),
        ("1,2", "too few fields"),
        ("1,2,3,5,1700000000", "too many fields"),
        ("1.23457E+18,2,3,1700000000", "a spreadsheet has rounded the user id"),
        (f"1,{'x' * 1001},3,1700000000", "the item id is longer than 1,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_stray_bad_row_is_rejected_and_changes_nothing_else(intake, row, cause):
    intake.write("ratings.csv", GOOD + row)
    summary = intake.run()
    assert intake.rejected() == [(202, cause)]
    assert (summary.events, summary.rejected_share) == (200, 1 / 201)
    assert intake.events() == [(n, n % 7) for n in range(200)]
    assert f"ratings.csv, line 202: {cause}" in intake.refusal(max_rejected=0)


def test_a_rare_dislike_is_on_the_scale_unless_the_config_says_otherwise(intake):
    intake.write("ratings.csv", "user,item,rating\n" + "1,1,1\n" * 200 + "1,2,-1\n")
    assert intake.run().rejected == 0
    assert intake.run(input={"rating_scale": [0, 1]}).rejected == 1


def test_a_mostly_bad_file_is_refused_however_small_its_share(intake):
    intake.write("ratings/1.csv", GOOD)
    intake.write("ratings/2.csv", "user,item,rating,timestamp\n1,1,x,1\n")
    assert "Most rows of ratings/2.csv are bad" in intake.refusal()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows in ratings.csv"),
        ("user,item\n", "no rows in ratings.csv"),
        ("user,item\n,1\n", "no rows with a user id"),
        ("item,rating\n1,2\n", "has no user column"),
        ("customer_id,person_id,item\n1,2,3\n", "Which column is the user"),
        ("user,item\n1," + "x" * 3_000_000, "a line of more than"),
    ],
    ids=range(6),
)
def test_unusable_interactions_are_refused_even_beside_a_catalogue(intake, content, message):
    intake.write("ratings.csv", content)
    intake.write("movies.csv", "id,title\n1,Up\n")
    assert message in intake.refusal()
    assert intake.lake.source is None


def test_answers_about_a_headerless_file_read_every_row(intake):
    intake.write("log.tsv", "1\t10\t5\n2\t20\t4\n")
    intake.run_with_answers("column_1", "column_2", "column_3")
    assert intake.events() == [(1, 10), (2, 20)]


@pytest.mark.parametrize("header", ["", "Kunde Artikel\n"])
def test_given_names_lose_no_row_and_make_none_of_a_header(intake, header):
    intake.write("log.txt", header + "1 10\n2 20\n")
    intake.run(input={"interactions": {"names": ["user", "item"]}})
    assert intake.events() == [(1, 10), (2, 20)]


def test_a_value_that_is_a_column_name_makes_no_header(intake):
    intake.write("movies.csv", "1,Movie,Drama\n2,Up,Family\n")
    assert "has no item column" in intake.refusal()


def test_columns_of_any_name_by_config(intake):
    intake.write("log.csv", "Auszug\nKunde;Artikel;Note;count\n1;10;5;9\n")
    roles = {"user": "kunde", "item": "Artikel", "rating": "Note", "weight": ""}
    intake.run(input={"interactions": roles})
    assert intake.lake.scan_events().collect().rows() == [(1, 10, 5.0)]


def test_two_possible_interaction_tables_need_a_choice(intake):
    intake.write("plays.csv", "user,item,count\n1,10,5\n")
    intake.write("reviews.csv", "user,item,stars\n1,20,4\n")
    assert "[input.interactions]\n# files =" in intake.refusal()
    intake.run(input={"interactions": {"files": ["plays.csv", "rev*"]}})
    assert intake.events("item_id", "weight", "rating") == [(10, 5, None), (20, 1, 4)]


def test_a_daily_file_with_a_wrong_header_is_not_passed_over(intake):
    intake.write("2024-01-01.csv", "user,item\n1,1\n")
    intake.write("2024-01-02.csv", "Internal Server Error\n")
    assert "2024-01-02.csv has no user column" in intake.refusal()


def test_event_types_weigh_quantities(intake):
    rows = "1,1,View,1\n1,2,PURCHASE,2\n1,3,return,-1\n1,4,return,1\n1,5,poke,3\n"
    intake.write("events.csv", "user,item,event_type,quantity\n" + rows)
    first = intake.run()
    assert [w for _, w in intake.events("item_id", "weight")] == [1, 10, -5, -5, 3]
    assert "poke" in first.format_lines()[-1]
    second = intake.run(event_weights={"poke": 0.5, "view": 0})
    assert [w for _, w in intake.events("item_id", "weight")] == [0, 10, -5, -5, 1.5]
    assert second.fingerprint != first.fingerprint


def test_durations(intake):
    intake.write("events.csv", "user,item,watch_time\n1,1,1:02:03\n1,2,0.5\n")
    intake.run()
    assert intake.events("weight") == [(0.5,), (3723,)]


def test_anonymous_events_are_counted_and_describe_items(intake):
    rows = "1.0,A,Mug\n,A,Mug \nNULL,B,Jug\n"
    intake.write("sales.csv", "CustomerID,StockCode,Description\n" + rows)
    summary = intake.run()
    assert (summary.events, summary.anonymous, summary.rejected) == (1, 2, 0)
    assert sorted(intake.lake.read_descriptions().rows()) == [
        ("A", None, "title", "Mug", 2),
        ("B", None, "title", "Jug", 1),
    ]


def test_other_files_add_to_the_catalogue(intake):
    intake.write("movies.csv", "movieId,title\n1,Up\n2,Heat\n")
    intake.write("overviews.csv", "movieId,overview\n2,A heist\n3,No title\n")
    intake.write("cast.csv", "movieId,actor\n2,Pacino\n2,De Niro\n")
    intake.write("scores.csv", "movieId,tagId,relevance\n1,1,0.5\n1,2,0.1\n")
    intake.write("ratings.csv", "userId,movieId\n1,1\n")
    assert "Not used: scores.csv." in intake.run().format_lines()
    assert intake.lake.read_items().rows() == [
        (1, "Up", None, None),
        (2, "Heat", "De Niro|Pacino", "A heist"),
        (3, None, None, "No title"),
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_the_last_changed_of_two_rows_for_an_item_counts(intake, step):
    rows = ["1,Old,2024-01-01\n", "1,New,2024-02-01\n"][::step]
    intake.write("items.csv", "id,title,updated_at\n" + "".join(rows))
    assert intake.run().rejected == 1
    assert intake.lake.read_items()["title"].to_list() == ["New"]


def test_a_catalogue_alone(intake):
    intake.write("movies.csv", "movieId,title\n1,Up\n")
    assert intake.run().items == 1
    assert (
        intake.events() == intake.lake.read_tags().rows() == intake.lake.read_users().rows() == []
    )


def test_a_list_of_tag_names_leaves_written_tags_alone(intake):
    intake.write("ratings.csv", "userId,movieId\n1,1\n")
    intake.write("tags.csv", "userId,movieId,tag\n1,1,300\n")
    intake.write("genome-tags.csv", "tagId,tag\n300,dance\n")
    intake.run()
    assert intake.lake.read_tags().rows() == [(1, "300", 1, None)]


MOVIELENS = {
    "100K": {
        "u.data": "1\t7\t3\t881250949\n",
        "u.item": "7|Misérables (1995)|01-Jan-1995||http://x.invalid/?a|0|1|1" + "|0" * 16 + "\n",
        "u.user": "1|24|M|technician|05201\n",
        "u1.base": "1\t7\t3\t881250949\n",
    },
    "1M": {
        "ratings.dat": "1::7::3::881250949\n",
        "movies.dat": "7::Misérables (1995)::Action|Adventure\n",
        "users.dat": "1::M::24::10::05201\n",
    },
}


@pytest.mark.parametrize("edition", MOVIELENS)
def test_movielens_layouts(intake, edition):
    for name, content in MOVIELENS[edition].items():
        intake.write(name, content.encode("latin-1"))
    intake.run()
    assert intake.events("user_id", "item_id", "rating") == [(1, 7, 3)]
    assert intake.lake.read_items()["title", "genres"].row(0) == (
        "Misérables (1995)",
        "Action|Adventure",
    )
    assert intake.lake.read_users()["age", "gender", "zip_code"].row(0) == (24, "M", "05201")
