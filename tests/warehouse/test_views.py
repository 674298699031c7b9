"""The views, the comments, and the two pages of the manual that describe them."""

import re
from pathlib import Path
from statistics import mean, pstdev

import duckdb
import pytest

from recsys_tasks import tables
from recsys_warehouse.comments import SOURCE_ATTRIBUTE_COMMENT

DOCS = Path(__file__).parents[2] / "docs"
RECIPES = {
    heading: query
    for heading, text in re.findall(
        r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (DOCS / "cookbook.md").read_text(encoding="utf-8")
    )
    for query in re.findall(r"(?s)```sql\n(.*?)```", text)
}
COMMENTS = """
    select table_name, t.comment, column_name, c.comment
    from duckdb_columns c join (
        select table_name, comment from duckdb_tables
        union select view_name, comment from duckdb_views
    ) t using (table_name)
    where c.schema_name like '{}'
    order by table_name, column_index"""


def list_of(recsys, user, day):
    query = f"from recommendation_history where user_id = {user} and as_of = '{day}'"
    return dict(recsys.sql(f"select item_id, rank from ({query})"))


@pytest.mark.parametrize("heading", RECIPES)
def test_every_recipe_gives_rows(bookshop, heading):
    recipe = RECIPES[heading].replace("category: Hiking", "genre: Mystery")
    assert len(bookshop("sql", recipe, "--format", "csv").out.splitlines()) > 1


def test_a_visitor_gets_their_own_list_or_the_popular_one(bookshop):
    recipe = RECIPES["A list for any visitor"]
    popular = "select rank, item_id from popular_items where list = 'popular' and segment = 'all'"
    assert bookshop.sql(recipe) == sorted(bookshop.sql(popular))
    own = {item: rank for rank, item in bookshop.sql(recipe.replace("999999", "1"))}
    assert own == list_of(bookshop, 1, "2026-06-30")


def test_a_list_as_of_a_date_is_the_one_before(bookshop):
    rows = bookshop.sql(RECIPES["A list as of a date"])
    assert {item: rank for _, rank, item in rows} == list_of(bookshop, 1, "2026-06-01")


def test_a_list_as_an_array_is_in_rank_order(bookshop):
    ranks = list_of(bookshop, 1, "2026-06-30")
    assert bookshop.sql(RECIPES["A list as an array"]) == [(1, sorted(ranks, key=ranks.get))]


def test_changes_turn_the_night_before_into_tonight(bookshop):
    lists = "select (user_id, item_id), rank from recommendation_history where as_of = '{}'"
    ranks = dict(bookshop.sql(lists.format("2026-06-01")))
    for user, item, change, rank, previous, _ in bookshop.sql("from recommendation_changes"):
        assert ranks.pop((user, item), None) == previous != rank
        assert change == ("moved" if rank and previous else "added" if rank else "dropped")
        ranks |= {(user, item): rank} if rank else {}
    assert ranks == dict(bookshop.sql(lists.format("2026-06-30")))


def test_a_first_night_has_no_changes(awkward):
    assert awkward.sql("from recommendation_changes") == []


def test_an_audience_is_ordered_by_standard_scores(bookshop):
    lists = bookshop.sql(
        """select user_id, map(list(item_id), list(score)) from recommendations
        where model = 'als' group by all"""
    )
    expected = {
        user: (scores[1] - mean(scores.values())) / (pstdev(scores.values()) or 1)
        for user, scores in lists
        if 1 in scores
    }
    found = dict(
        bookshop.sql("select user_id, affinity from audiences where item_id = 1 order by rank")
    )
    assert len(found) > 5 and found == pytest.approx(expected, abs=1e-5)
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_every_view_works_under_attach(bookshop):
    views = [name for (name,) in bookshop.sql("select view_name from duckdb_views")]
    expected = [bookshop.sql(f"from {view} order by all") for view in views]
    with duckdb.connect() as db:
        db.execute("create table items (other int); create table runs (other int)")
        db.execute(f"attach '{bookshop.workspace}/recsys.duckdb' as recs (read_only)")
        assert [db.sql(f"from recs.{view} order by all").fetchall() for view in views] == expected
    assert len(views) > 5 and all(expected)


def test_the_file_is_in_a_format_that_duckdb_1_4_reads(bookshop):
    ((tags,),) = bookshop.sql("select tags from duckdb_databases where path is not null")
    assert tags["storage_version"].startswith("v1.4")


def test_awkward_attributes_are_kept_and_commented_as_given(awkward):
    rows = awkward.sql(COMMENTS.format("%"))
    assert all(table_comment and comment for _, table_comment, _, comment in rows)
    given = [
        (table, column) for table, _, column, comment in rows if comment == SOURCE_ATTRIBUTE_COMMENT
    ]
    values = [
        awkward.sql(f"""select distinct "{column.replace('"', '""')}" from {table}""")
        for table, column in given
    ]
    assert values == [[("-2+3",)]] * 7 + [[("Dr",)], [("x",)], [(5,)]]
    assert awkward.sql("select distinct likes, events from items") == [(9, 9)]
    assert awkward.sql("select count(*), max(rank) from titled_recommendations") == [(120, 5)]


def reference(recsys):
    lines, last = [], None
    for table, table_comment, column, comment in recsys.sql(COMMENTS.format("main")):
        if table != last:
            lines += [
                f"\n### {table}\n\n{table_comment}\n",
                "| column | meaning |",
                "| --- | --- |",
            ]
        lines += [] if comment == SOURCE_ATTRIBUTE_COMMENT else [f"| `{column}` | {comment} |"]
        last = table
    return "\n".join(lines) + "\n"


def test_the_manual_gives_the_comments_of_a_release(bookshop, tmp_path):
    introduction, heading, found = (DOCS / "tables.md").read_text().partition("## Reference\n")
    (fresh := tmp_path / "tables.md").write_text(introduction + heading + reference(bookshop))
    assert found == reference(bookshop), f"Copy {fresh} to docs/"


def test_the_register_names_every_table_of_a_run_and_of_the_warehouse(bookshop):
    written = {path.name for path in bookshop.workspace.glob("runs/*/tables/*") if path.is_dir()}
    assert written == {table.name for table in tables.RUN_TABLES}
    shown = {name for (name,) in bookshop.sql("show tables")}
    assert shown == {table.name for table in tables.PUBLIC}
