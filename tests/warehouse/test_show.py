import pytest


@pytest.mark.parametrize(
    ("text", "item"),
    [
        ("-8845298781299428018", "-8845298781299428018"),
        ("0114709", "0114709"),
        ("it's", "it's"),
        ("toy story 2", "0114709"),
        ("AMELIE", "a-1"),
        ("the matrix", "it's"),
        ("matirx", "it's"),
        ("mtrix", "it's"),
        ("matr", "it's"),
    ],
)
def test_an_item_is_found_by_id_or_loosely_by_title(awkward, text, item):
    assert f"(id {item}, 9 likes)" in awkward("show", "item", text).out


def test_several_matches_are_listed(awkward):
    out = awkward("show", "item", "toy story").out
    assert "2 items match" in out and "Toy Story (1995)" in out and "Toy Story 2 (1999)" in out
    assert "Matrix" not in out


@pytest.mark.parametrize("text", ["114709", "zebra", "%", "", "' or 1=1 --"])
def test_no_match(awkward, text):
    assert "No item" in awkward("show", "item", text, code=2).err


def test_an_item_shows_its_neighbours(bookshop):
    out = bookshop("show", "item", "last orbit").out
    nearest = "select similar_title from titled_similar_items where item_id = 1 and rank = 1"
    assert [title in out for (title,) in bookshop.sql(nearest)] == [True, True]


def test_a_user_with_a_negative_id_gets_their_list_in_order(awkward):
    lines = awkward("show", "user", "-3").out.splitlines()
    listed = awkward.sql("select rank::varchar, item_id from recommendations where user_id = -3")
    assert [tuple(line.split()[:2]) for line in lines[4:]] == sorted(listed) != []


@pytest.mark.parametrize("user", ["3", "nobody", "-3.5"])
def test_an_unknown_user(awkward, user):
    assert "no user" in awkward("show", "user", user, code=2).err


@pytest.mark.parametrize("which", [["item", "markup"], ["user", "-5"], ["user", "-2"]])
def test_titles_stay_text_on_one_line(awkward, which):
    out = awkward("show", *which).out
    assert r"[bold red]Loud[/] :smile: \x1b[2J\u202e second line" in out and "\x1b" not in out


def test_an_id_is_read_as_the_sources_are(awkward):
    assert awkward("show", "user", "-3.0").out == awkward("show", "user", "-3").out
