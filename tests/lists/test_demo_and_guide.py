"""The default model on the demo's shop, as a newcomer meets it."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

import recsys_tasks
from recsys_pipelines.cli.commands.run import DEMO_SHOP

GUIDE = (Path(__file__).parents[2] / "docs/guide.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", GUIDE)


def test_the_demo_shows_several_lists_in_each_customers_size(recsys):
    out = recsys("demo", "--direct").out
    for name in "home", "still_interested", "bought_together", "related":
        assert f"\nlists.{name}\n" in out
    assert recsys.sql("select count(*), count(reason) from recommendations") == [(2400, 2400)]
    assert recsys.sql(
        """with sizes as (select distinct user_id, size from user_items join items using (item_id))
        select avg(((user_id, size) in (from sizes select (user_id, size)))::int) > 0.85
        from recommendations join items using (item_id)
        where size in ('S', 'M', 'L', 'XL')
            and user_id in (select user_id from sizes where size > 'A')"""
    ) == [(True,)]
    bikes = "select related_item_id from lists.bought_together where item_id = 1 order by rank"
    assert set(recsys.sql(bikes)[:2]) == {(3,), (4,)} and (2,) not in recsys.sql(bikes)
    nearest = "select similar_title from titled_similar_items where model = 'hybrid' and rank = 1"
    assert recsys.sql(f"{nearest} and item_id = 1") == [("Gravel bike",)]


@pytest.fixture(scope="module")
def guided(module_recsys):
    events = pl.read_csv(DEMO_SHOP / "events.csv").filter(event="purchase")
    orders = events.select(
        "order_id", customer_id="user_id", sku="item_id", quantity=1, ordered_at="timestamp"
    )
    products = (
        pl.read_csv(DEMO_SHOP / "products.csv").rename({"item_id": "sku"}).drop("is_consumable")
    )
    for (name, rows), shown in zip(
        {"orders": orders, "products": products}.items(), blocks("text"), strict=True
    ):
        assert ",".join(rows.columns) == shown.splitlines()[0]
        module_recsys.write(f"shop/{name}.csv", rows.write_csv())
    module_recsys.write("recsys.toml", *blocks("toml"))
    for command in "".join(blocks("sh")).splitlines():
        module_recsys(*shlex.split(command)[1:])
    return module_recsys


def test_the_guide_leads_to_an_email_a_product_page_and_a_home_page(guided):
    email, product_page, home_page = map(guided.sql, blocks("sql"))
    assert len(email) > 150 and all(len(titles) == 6 for _, titles, _ in email)
    assert any(reason.startswith("Goes with your ") for *_, reasons in email for reason in reasons)
    assert {title for _, title, *_ in product_page[:2]} == {"Bike helmet", "Bike lock"}
    assert len(home_page) == 4 and home_page[0][0] == "Buy again"


def test_sharing_scores_leaves_the_default_list_as_it_is_and_another_nearly_so(guided):
    config = guided.directory / "recsys.toml"
    alone = recsys_tasks.fit(recsys_tasks.load(guided.directory / "shop"), config=config)
    shared = guided.sql("select user_id, rank, item_id from recommendations order by all")
    assert shared == alone.recommend()["user_id", "rank", "item_id"].rows()
    # The ranker compares a user's candidates with each other, so other candidates move it a little.
    email = alone.list("email")["user_id", "item_id"].rows()
    assert len(
        set(email) & set(guided.sql("select user_id, item_id from lists.email"))
    ) > 0.9 * len(email)
