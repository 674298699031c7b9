"""Column roles from headers, values and joins, and the questions where those leave them open."""

import tomllib
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.summary.config_template import render_config

ROWS = 400
N = np.arange(ROWS)
RANDOM = np.random.default_rng(0)
USER, ITEM = RANDOM.integers(1, 40, ROWS), RANDOM.integers(1, 60, ROWS)
MOMENTS = [datetime(2023, 1, 1) + timedelta(seconds=int(s)) for s in RANDOM.integers(0, 3e7, ROWS)]
# What a column of each sort holds.
VALUES = {
    "user": USER,
    "item": ITEM,
    "email": [f"c{user}@example.com" for user in USER],
    "code": [f"B{item:04}X" for item in ITEM],
    "name": [f"Thing {item}" for item in ITEM],
    "row": N + 1,
    "order": 5000 + N // 2,
    "stars": RANDOM.choice([1, 2, 3, 4, 5], ROWS, p=[0.1, 0.1, 0.2, 0.3, 0.3]),
    "count": RANDOM.geometric(0.5, ROWS),
    "money": RANDOM.uniform(1, 90, ROWS).round(2),
    "flag": RANDOM.integers(0, 2, ROWS),
    "truth": RANDOM.choice(["true", "false"], ROWS),
    "moment": [f"{each:%F %T}" for each in MOMENTS],
    "date": [f"{each:%F}" for each in MOMENTS],
    "clock": [f"{each:%T}" for each in MOMENTS],
    "epoch": [int(each.timestamp()) for each in MOMENTS],
    "tweeted": [f"{each:%a %b %d %T +0000 %Y}" for each in MOMENTS],
    "verb": RANDOM.choice(["view", "cart", "purchase"], ROWS),
    "word": RANDOM.choice(["amber", "slate", "moss"], ROWS),
    "prose": [f"It was as good as they said that it would be, {n}" for n in N],
    "pounds": [f"{120 + user}lbs" for user in USER],
    "ofitem": ITEM % 5 + 1,
    "ofuser": USER % 5 + 1,
    "birth": [f"19{50 + user}-03-04" for user in USER],
    "empty": [None] * ROWS,
}


def table(layout):
    """From columns written as `header=sort`."""
    columns = [column.split(">")[0].split("=") for column in layout.split(", ")]
    return pl.DataFrame({header: VALUES[sort] for header, sort in columns}).write_csv()


def expected(layout):
    """From those written as `header=sort>role`."""
    marked = [column for column in layout.split(", ") if ">" in column]
    return {column.split(">")[1]: column.split("=")[0] for column in marked}


LAYOUTS = [
    "userId=user>user, jokeId=item>item, rating_val=stars>rating",
    "user=user>user, ID=item>item, rating=stars>rating, comment=prose, name=name>title",
    "userID=user>user, placeID=item>item, rating=stars>rating, food_rating=stars",
    "id_user=user>user, id_product=item>item, my_score=stars>rating, my_status=count",
    "review_id=row>event_id, user_id=user>user, business_id=item>item, stars=stars>rating, "
    "useful=count, funny=count, cool=count, text=prose, date=moment>time",
    "Id=row>event_id, ProductId=code>item, UserId=user>user, ProfileName=email, "
    "HelpfulnessNumerator=count, Score=stars>rating, Time=epoch>time, Summary=prose",
    "app_id=item>item, helpful=count, funny=count, date=date>time, is_recommended=truth>rating, "
    "hours=money>weight, user_id=user>user, review_id=row>event_id",
    "brewery_id=ofitem, review_time=epoch>time, review_overall=stars>rating, review_aroma=stars, "
    "review_profilename=email>user, beer_name=name>title, beer_abv=ofitem, beer_beerid=item>item",
    "fit=word, user_id=user>user, item_id=item>item, weight=pounds, rating=stars>rating, "
    "review_date=date>time",
    "event_time=moment>time, event_type=verb>event, product_id=item>item, category_id=ofitem, "
    "price=money>price, user_id=user>user, user_session=order>session",
    "timestamp=epoch>time, visitorid=user>user, event=verb>event, itemid=item>item, "
    "transactionid=empty>order",
    "Member_number=user>user, Date=date>time, itemDescription=name>item",
    "TRANSACTION_DT=date>time, CUSTOMER_ID=user>user, PIN_CODE=ofuser, PRODUCT_ID=item>item, "
    "ASSET=money, SALES_PRICE=money>price, AMOUNT=count, AGE_GROUP=ofuser",
    "Row ID=row, Order ID=order>order, Order Date=date>time, Ship Date=date, Ship Mode=word, "
    "Customer ID=user>user, Customer Name=email, Product ID=code>item, Product Name=name>title, "
    "Sales=money>amount, Quantity=count>weight, Discount=flag",
    "user_id=user>user, video_id=item>item, play_duration=money>weight, video_duration=ofitem, "
    "time=moment, date=date, timestamp=epoch>time, watch_ratio=money>completion",
    "userId=user>user, venueId=code>item, venueCategoryId=ofitem, latitude=money, "
    "timezoneOffset=count, utcTimestamp=tweeted>time",
    "user_id=user>user, session_id=order>session, session_start=epoch, session_size=count, "
    "click_article_id=item>item, click_timestamp=epoch>time, click_os=stars",
    "User_ID=user>user, Product_ID=code>item, Gender=word, Occupation=ofuser, Marital_Status=flag, "
    "Product_Category_1=ofitem, Purchase=money, City_Category=word",
    "user_id=user>user, item_id=item>item, last_watch_dt=date>time, total_dur=money>weight, "
    "watched_pct=money>completion",
    "household_key=user>user, BASKET_ID=order>order, DAY=count, PRODUCT_ID=item>item, "
    "QUANTITY=count>weight, SALES_VALUE=money>amount, STORE_ID=count, TRANS_TIME=row",
    "Email=email>user, Paid at=moment, Accepts Marketing=truth, Created at=moment>time, "
    "Lineitem quantity=count>weight, Lineitem name=name>title, Lineitem sku=code>item, "
    "Lineitem taxable=truth, Cancelled at=empty",
    "Email=email>user, Lineitem name=name>item, Lineitem sku=empty",
    "user_id=empty, user_pseudo_id=user>user, items.item_id=item>item, event_name=verb>event, "
    "event_date=date, event_timestamp=epoch>time",
    "user_id=user>user, item_id=item>item, what=verb>event, Datum=date>time, birthday=birth",
    "user_id=user>user, item_id=item>item, clicked=flag>rating, signup=birth, position=stars",
    "user_id=user>user, item_id=item>item, order_date=date>time, order_time=clock>clock",
    "user_id=user>user, item_id=item>item, watch_time=moment>time, duration=ofitem",
    "user_id=user>user, item_id=item>item, product_rating=ofitem, avg_score=stars, tax_rate=stars",
    "user_id=user>user, product_id=item>item, author_id=ofitem, updated_at=moment>time",
    "user_id=user>user, item_id=item>item, rating=stars>rating, title=prose",
    "item_id=row, sku=code>item, Customer ID=user>user, Transaction ID=row, Order ID=order>order",
    "uid=row, profile=email>user, anime_uid=item>item, rental_date=date>time, return_date=date",
    "user_id=user>user, item_id=item>item, rating=stars>rating, title=name>title, text=prose",
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))
def test_exports_that_need_no_config(intake, layout):
    intake.write("export.csv", table(layout))
    summary = intake.run()
    assert (summary.roles, summary.events) == (expected(layout), ROWS)
    assert summary.has_times == ("time" in summary.roles)


@pytest.mark.parametrize(
    "layout",
    [
        "user_id=user>user, item_id=item>item, Urteil=stars>rating",
        "user_id=user>user, item_id=item>item, y2=flag>rating, date=date>time",
        "user_id=user>user, item_id=item>item, value=money>rating",
        "user_id=user>user, item_id=item>item, plays=count>weight, liked=truth>rating",
        "user_id=user>user, item_id=item>item, Wann=epoch>time, Note1=stars>rating",
        "user_id=user>user, item_id=item>item, Tat=word>event",
        "user_id=user>user, item_id=item>item, food_rating=stars>rating, service_rating=stars",
        "user_id=user>user, item_id=item>item, a=word, b=word, c=word, d=word, e=stars>rating",
        "Wer=user>user, Was=code>item, Urteil=stars>rating",
    ],
    ids=range(9),
)
def test_uncertain_roles_are_asked_about_and_never_printed_as_config(intake, layout):
    intake.write("export.csv", table(layout))
    message = intake.refusal()
    assert tomllib.loads(message[message.index("[input") :]) == {"input": {"interactions": {}}}
    answers = [name for name in expected(layout).values() if f"\n  {name} " in message]
    assert intake.run_with_answers(*answers).roles == expected(layout)


def test_a_column_that_is_asked_about_can_be_declined(intake):
    intake.write("export.csv", table("user_id=user, item_id=item, shelf=stars"))
    assert "Which column is the rating?" in intake.refusal()
    for answer in {"rating": ""}, {"ignore": "shelf"}:
        lines = intake.run(input={"interactions": answer}).format_lines()
        assert "Columns not used: shelf." in lines
        assert any("have no times" in line for line in lines)


def test_ids_of_any_name_are_found_by_the_files_that_they_join(intake):
    intake.write("log.csv", table("msno=email, ref=code, other=order, target=flag"))
    intake.write("members.csv", "msno,city\nc1@example.com,Lyon\n")
    intake.write("products.csv", "id,name\n" + "".join(f"B{n:04}X,Thing {n}\n" for n in range(60)))
    assert intake.run().roles == {"user": "msno", "item": "ref", "rating": "target"}
    assert intake.lake.read_users().rows() == [("c1@example.com", "Lyon")]


def test_the_catalogue_is_keyed_by_the_column_that_holds_the_events_ids(intake):
    intake.write("ratings.csv", table("user_id=user, book_id=item"))
    rows = "".join(f"{n},{n * 977},Book {n}\n" for n in range(1, 60))
    intake.write("books.csv", "id,book_id,title\n" + rows)
    intake.run()
    assert intake.lake.read_items()["item_id", "title"].row(1) == (2, "Book 2")


def test_a_table_of_other_things_is_not_taken_for_the_catalogue(intake):
    intake.write("plays.csv", "user_id,track_id\n1,1\n")
    intake.write("tracks.csv", "id,name,artist_id\n1,Salt,2\n")
    intake.write("artists.csv", "id,name\n1,Moth\n2,Fern\n")
    assert "Not used: artists.csv." in intake.run().format_lines()
    assert intake.lake.read_items().rows() == [(1, "Salt", 2)]


def test_a_catalogue_with_another_systems_ids_gives_no_titles(intake):
    intake.write("ratings.csv", "userId,movieId\n1,1\n1,2\n1,3\n")
    intake.write("links.csv", "movieId,tmdbId\n1,3\n2,7\n3,8\n")
    intake.write("metadata.csv", "id,title\n3,First\n7,Second\n8,Third\n")
    assert "Not used: metadata.csv." in intake.run().format_lines()


def test_a_whole_export_beside_its_parts_is_not_counted_twice(intake):
    intake.write("raw.csv", table("user_id=user, item_id=item, rating=stars, review=prose"))
    intake.write("train.csv", table("user_id=user, item_id=item, rating=stars, index=row"))
    assert intake.run_with_answers("raw.csv").events == ROWS


def test_events_that_only_sometimes_have_an_item_are_offered_a_query(intake):
    intake.write("log.csv", "user,item,event\n1,1,page_view\n1,,page_view\n2,,page_view\n")
    query = 'select * from "log.csv" where "item" is not null'
    assert intake.run_with_answers(query).events == 1


def test_file_names_give_event_types_only_where_they_differ(intake):
    intake.write("shop_purchases.csv", "user,item\n1,1\n")
    assert intake.run().event_weights == {}
    intake.write("shop_returns.csv", "user,item\n1,2\n")
    intake.write("shop_item_views.csv", "user,item\n1,2\n")
    intake.run()
    assert intake.events("item_id", "weight") == [(1, 5), (2, -5), (2, 1)]


def test_a_general_value_is_a_rating_only_in_events_that_rate(intake):
    intake.write("log.csv", "user,item,event_type,event_value\n1,1,rate,4\n1,2,watch,0.9\n")
    summary = intake.run()
    config = tomllib.loads(render_config(str(intake.directory), SourceSettings(), summary))
    intake.run(new_source=True, **config)
    assert intake.events("item_id", "rating") == [(1, 4), (2, None)]


@pytest.mark.parametrize("cells", [["4 stars", "1 star"], ["4.0 out of 5 stars", "1/5"]])
def test_ratings_with_words(intake, cells):
    intake.write("ratings.csv", "user,item,rating\n" + "".join(f"1,1,{cell}\n" for cell in cells))
    intake.run()
    assert intake.events("rating") == [(1,), (4,)]


def test_an_unreadable_value_is_shown_with_a_way_to_read_it(intake):
    intake.write("ratings.csv", "user,item,rating\n1,1,superb\n1,2,dire\n")
    assert "line 2: the rating is not a number: superb" in intake.refusal()
    assert set(intake.run_with_answers("rating, as `event`").event_weights) == {"superb", "dire"}


def test_offered_weights_keep_a_dislike_a_dislike(intake):
    intake.write("log.csv", "user,item,what\n1,1,poke\n1,2,poke\n1,3,dislike\n")
    assert intake.run_with_answers("what").event_weights == {"dislike": -2, "poke": None}


def test_the_likeliest_file_is_named(intake):
    intake.write("aisles.csv", "nr,label\n1,tea\n2,jam\n")
    intake.write("verdicts.csv", table("who=email, what=code, Note=stars"))
    assert intake.refusal().startswith("verdicts.csv has no user column")


def test_shards_without_a_header(intake):
    rows = table("a=user, b=item, c=stars, d=epoch").splitlines()[1:]
    intake.write("part_0.txt", "\n".join(rows[:100]))
    intake.write("part_1.txt", "\n".join(rows[100:]))
    summary = intake.run_with_answers("column_1", "column_2", "column_4", "column_3")
    assert (summary.events, set(summary.roles)) == (ROWS, {"user", "item", "rating", "time"})


@pytest.mark.parametrize("cells", [["N1 N2 N3", "N2"], ['"[""N1"", ""N2"", ""N3""]"', "['N2']"]])
def test_several_items_in_a_cell_are_not_one_id(intake, cells):
    intake.write("baskets.csv", f"user_id,item_ids\n1,{cells[0]}\n2,{cells[1]}\n")
    intake.run_with_answers(*([] if "[" in cells[0] else ['" "']))
    assert intake.events() == [(1, "N1"), (1, "N2"), (1, "N3"), (2, "N2")]


def test_a_type_is_itemless_only_if_it_has_never_had_an_item(intake):
    intake.write("1.csv", "user,item,event\n1,,login\n1,1,view\n")
    assert intake.run().itemless == {"login": 1}
    intake.write("2.csv", "user,item,event\n1,,login\n1,,view\n1,2,cart\n")
    assert "2.csv, line 3: no item id" in intake.refusal()


def test_a_quiet_day_is_read_as_the_others_were(intake):
    intake.write("1.csv", table("user_id=user, item_id=item, Feedback=stars, shelf=ofitem"))
    intake.run()
    (intake.directory / "1.csv").unlink()
    intake.write("2.csv", "user_id,item_id,Feedback,shelf\n99,1,1,4\n99,2,1,5\n")
    intake.run()
    assert intake.events("user_id", "rating")[-2:] == [(99, 1), (99, 1)]


def test_a_new_role_is_taken_up_and_files_that_are_gone_stay_as_read(recsys):
    def day(number, values):
        rows = "".join(f"{number}{n},{n % 3},{value}\n" for n, value in enumerate(values))
        return recsys.write(f"data/{number}.csv", "user_id,item_id,Feedback\n" + rows)

    def run():
        return recsys("run", "data", "--direct", "--models", "popular").out

    gone = day(1, [1] * 6)
    day(2, [1] * 60)
    assert "Columns not used: Feedback." in run()
    gone.unlink()
    day(3, [5, 1, 4, 5, 2, 5])
    assert "Newly found in this workspace: rating = Feedback." in run()
    liked = "select left(user_id::text, 1)::int, count(*) filter (liked) from user_items"
    assert recsys.sql(liked + " group by 1 order by 1") == [(1, 6), (2, 0), (3, 4)]
    assert "Newly found" not in run()


@pytest.mark.parametrize("role", ["rating", "time"])
def test_an_export_that_is_gone_is_not_counted_again_for_a_new_role(intake, role):
    content = table("user_id=user, item_id=item, rating=stars, timestamp=epoch")
    first = intake.write("export-2024-01-01.csv", content)
    intake.run(input={"interactions": {role: ""}})
    first.unlink()
    intake.write("export-2024-01-02.csv", content + "1,1,5,1704100000\n")
    summary = intake.run()
    assert (summary.events, list(summary.new_roles)) == (ROWS + 1, [role])
