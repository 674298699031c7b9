"""Files as people save them."""

from datetime import UTC, date, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers import text_file

CLEAN = "userId,movieId,rating\n1,10,4.5\n2,20,3\n2,10,1\n"
ROWS = [(1, 10, 4.5), (2, 10, 1.0), (2, 20, 3.0)]
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "no final newline": CLEAN.strip(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "spaces": CLEAN.replace(",", " "),
    "padding": CLEAN.replace(",", ", "),
    "header in words": CLEAN.replace("userId,movieId", " User ID , MOVIE_ID"),
    "units in the header": CLEAN.replace("rating", "Rating (1-5)"),
    "title rows": "Ratings by user\nDate,2024-01-05\n\n" + CLEAN,
    "blank rows": CLEAN.replace("4.5\n", "4.5\n\n,,\n  \n"),
    "total row": CLEAN + "Total,,8.5\n",
    "full total row": CLEAN + "Average,13.3,2.8\n",
    "repeated header": CLEAN.replace("4.5\n", "4.5\nuserId,movieId,rating\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spreadsheet ids": CLEAN.replace("2,", "2.0,"),
    "all quoted": "\n".join('"' + row.replace(",", '","') + '"' for row in CLEAN.split()),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_rows(intake, way):
    intake.write("ratings.csv", SAVED[way])
    assert intake.run().rejected_share == 0
    assert intake.events("user_id", "item_id", "rating") == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_accents_survive(intake, encoding):
    intake.write("movies.csv", "id,title\n1,Amélie\n2,Señor Müller\n".encode(encoding))
    intake.run()
    assert intake.lake.read_items()["title"].to_list() == ["Amélie", "Señor Müller"]


def test_a_late_accent_decides_the_encoding(intake):
    rows = "".join(f"{n},{'plain ' * 20}\n" for n in range(10_000))
    intake.write("movies.csv", f"id,title\n{rows}10000,Amélie\n".encode("cp1252"))
    intake.run()
    assert intake.lake.read_items()["title"][-1] == "Amélie"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Good, Bad, and Ugly", "Good, Bad, and Ugly"),
        ('"Weird Al" Live', '"Weird Al" Live'),
        ('12" Single', '12" Single'),
        ('"Two\nlines, ""quoted"""', 'Two\nlines, "quoted"'),
        ("Stray\rreturn", "Stray\rreturn"),
    ],
)
def test_awkward_titles(intake, written, read):
    intake.write("movies.csv", f"id,title\n1,First\n2,{written}\n3,Last\n")
    intake.run()
    assert intake.lake.read_items().rows() == [(1, "First"), (2, read), (3, "Last")]


def test_an_unquoted_comma_before_the_last_column_is_not_guessed_at(intake):
    intake.write("movies.csv", "id,title,genres\n1,Up,Family\n2,Birds, The,Horror\n3,Heat,Crime\n")
    intake.run()
    assert intake.rejected() == [(3, "too many fields")]


def test_two_stray_quotes_swallow_no_rows(intake):
    intake.write("events.csv", 'user,item,title\n1,1,"Big frame\n2,2,Mug\n3,3,Single 12"\n')
    assert intake.run().events == 3


WORDS = st.text("ab ,;|\t\n'\"", max_size=40)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(WORDS, min_size=1, max_size=4), st.permutations(["user", "body", "item"]))
def test_quoted_text_over_many_lines_is_one_field(new_intake, texts, order):
    intake = new_intake()
    rows = pl.DataFrame({"body": [f"As a user, I rate this item\n{text}\nso so" for text in texts]})
    intake.write("log.csv", rows.with_columns(user=1, item=2).select(order).write_csv())
    assert (intake.run().events, intake.rejected()) == (len(texts), [])


def test_lines_are_counted_across_blocks_and_quoted_line_ends(intake, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 64)
    rows = [f'{n},{n},3,"a\nb"\n' for n in range(20)]
    rows[15] = "15,15,five,c\n"
    intake.write("ratings.csv", "user,item,rating,comment\n" + "".join(rows))
    assert intake.run(max_rejected=0.1).events == 19
    assert intake.lake.read_rejected_rows().rows() == [
        ("ratings.csv", 32, "the rating is not a number", "15,15,five")
    ]


@pytest.mark.parametrize(
    "ids",
    [["007", "7"], ["+7", "7"], ["1", str(2**63)], ["1.5", "1.50"], ["Total", "Up"]],
)
def test_ids_that_are_not_plain_integers_stay_as_given(intake, ids):
    intake.write("events.csv", "user,item\n" + "".join(f"1,{item}\n" for item in ids))
    intake.run()
    assert intake.events() == [(1, item) for item in sorted(ids)]


def test_one_text_id_in_any_table_makes_all_text(intake):
    intake.write("events.csv", f"user,item\n{-(2**63)},7\n")
    intake.write("items.csv", "id,name\n7,Seven\n7b,Other\n")
    intake.run()
    assert intake.events() == [(-(2**63), "7")]
    assert intake.lake.read_items().rows() == [("7", "Seven"), ("7b", "Other")]


@pytest.mark.parametrize(
    ("written", "utc"),
    [
        ("1710505800", "12:30"),
        ("1710505800000", "12:30"),
        ("1710505800.0", "12:30"),
        ("2024-03-15T12:30:00Z", "12:30"),
        ("2024-03-15 07:00:00-05:30", "12:30"),
        ("2024-03-15 13:30:00", "12:30"),
        ("2024/03/15 13:30", "12:30"),
        ("15.03.2024 13:30", "12:30"),
        ("3/15/24 1:30 PM", "12:30"),
        ('"March 15th, 2024 12:30 pm"', "11:30"),
        ('"Fri, 15 Mar 2024 12:30:00 GMT"', "12:30"),
        ("20240315133000", "12:30"),
        ("2024-03-15 13", "12:00"),
        ("Fri Mar 15 05:30:00 -0700 2024", "12:30"),
    ],
)
def test_times_without_a_zone_are_local(intake, written, utc):
    intake.write("events.csv", f"user,item,time\n1,1,{written}\n")
    intake.run(timezone="Europe/Paris")
    assert intake.events("at") == [(datetime.fromisoformat(f"2024-03-15 {utc}Z"),)]


def test_the_hours_that_clocks_skip_and_repeat_lose_no_row(intake):
    intake.write("events.csv", "user,item,time\n1,1,2024-03-31 02:30\n1,2,2024-10-27 02:30\n")
    intake.run(timezone="Europe/Paris")
    assert [at.hour for (at,) in intake.events("at")] == [1, 0]


def test_day_and_month_are_settled_by_the_config_or_another_file(intake):
    intake.write("events/1.csv", "user,item,date\n1,1,01/02/2024\n")
    assert "# day_first =" in intake.refusal()
    intake.run(input={"day_first": False})
    assert intake.events("at") == [(datetime(2024, 1, 2, tzinfo=UTC),)]
    intake.write("events/2.csv", "user,item,date\n1,1,13/02/2024\n")
    intake.run()
    assert intake.events("at")[0] == (datetime(2024, 2, 1, tzinfo=UTC),)


@pytest.mark.parametrize(
    ("column", "cells", "asked", "answer", "read"),
    [
        ("plays", ['"1,234"', "7"], "decimal", ".", 1234),
        ("plays", ['"1,250"', "1"], "decimal", ",", 1.25),
        ("date", ["45366"], "time_format", "excel", datetime(2024, 3, 15, tzinfo=UTC)),
        (
            "date",
            ["24-03-14", "24-03-15"],
            "time_format",
            "%y-%m-%d",
            datetime(2024, 3, 15, tzinfo=UTC),
        ),
    ],
)
def test_what_is_ambiguous_stops_with_the_setting(intake, column, cells, asked, answer, read):
    intake.write("events.csv", f"user,item,{column}\n" + "".join(f"1,1,{c}\n" for c in cells))
    assert f"[input]\n# {asked} =" in intake.refusal()
    intake.run(input={asked: answer})
    assert intake.events("at" if column == "date" else "weight")[-1] == (read,)


def test_ratings_show_the_decimal_mark_of_quantities(intake):
    intake.write("events.tsv", "user\titem\trating\tplays\n1\t1\t4,5\t1.234\n")
    intake.run()
    assert intake.events("rating", "weight") == [(4.5, 1234)]


def test_attributes_are_typed_only_where_nothing_is_lost(intake):
    intake.write(
        "products.csv",
        "SKU;Product Name;imdbId;Price;Stock;New;Released\n"
        "a;1984;0114709;1.234,5;3;true;15.03.2024\nb;2012;1;0,5;n/a;FALSE;01.02.2024\n",
    )
    intake.run()
    assert intake.lake.read_items().to_dict(as_series=False) == {
        "item_id": ["a", "b"],
        "title": ["1984", "2012"],
        "imdb_id": ["0114709", "1"],
        "price": [1234.5, 0.5],
        "stock": [3, None],
        "new": [True, False],
        "released": [date(2024, 3, 15), date(2024, 2, 1)],
    }


CELLS = ["1", "2", "3.5", "007", "", " ", "x", '"', '"a,b"', "é", "1e999", "2024-01-05", "\0", "-"]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=5), max_size=4))
def test_any_rows_are_accounted_for_or_refused_plainly(new_intake, rows):
    intake, lines = new_intake(), [",".join(row) for row in rows]
    good = "1,1,3,1700000000\n" * 5
    intake.write("ratings.csv", "user,item,rating,time\n" + good + "\n".join(lines))
    try:
        summary = intake.run(max_rejected=1)
    except InputError as error:
        assert "[input]" in str(error)
        return
    assert len(intake.events()) == summary.events
    if not any('"' in row for row in rows):
        filled = sum(bool(line.strip(", ")) for line in lines)
        assert summary.events + summary.anonymous + summary.rejected == 5 + filled


def test_utf_8_that_windows_1252_could_also_read(intake):
    rows = "".join(f"{n};Thé vert;40,99 €\n" for n in range(60))
    intake.write("products.csv", "id;name;catégorie\n" + rows)
    intake.run()
    assert intake.lake.read_items().columns == ["item_id", "title", "catégorie"]


def test_a_line_of_prose_with_as_many_commas_as_a_row(intake):
    intake.write("items.csv", 'id,title,note\n1,Shirt,"Soft.\nRed, green, or blue."\n2,Cap,ok\n')
    intake.run()
    assert intake.lake.read_items()["item_id"].to_list() == [1, 2]


def test_decimal_commas_do_not_split_a_file_with_an_unknown_header(intake):
    intake.write("log.csv", "Wer;Was;Preis\n" + "1;2;3,5\n" * 9)
    assert "Wer, Was, Preis" in intake.refusal()
