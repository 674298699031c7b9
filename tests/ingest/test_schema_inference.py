"""Whole readings: references between tables, the checks of a reading, and other languages."""

import sqlite3
import tomllib
from contextlib import closing
from dataclasses import FrozenInstanceError

import numpy as np
import polars as pl
import pytest

from recsys_tasks.ingest.schema_inference.mapping import FileMapping, TableMapping
from recsys_tasks.ingest.settings import SourceSettings
from recsys_tasks.lake.summary.config_template import render_config

ROW_COUNT = 120
RANDOM = np.random.default_rng(1)
ROWS = np.arange(1, ROW_COUNT + 1)
USERS = RANDOM.integers(1, 16, ROW_COUNT)
ITEMS = RANDOM.integers(1, 21, ROW_COUNT)
QUANTITIES = RANDOM.integers(1, 5, ROW_COUNT)
DATES = [f"2024-03-{row % 28 + 1:02}" for row in ROWS]


def write_table(intake, name, /, **columns):
    intake.write(name, pl.DataFrame(columns).write_csv())


def write_library(intake, copy_count=40):
    """Loans reference cards and copies. Two cards belong to a member, and two copies to a book."""
    write_table(intake, "loans.csv", loan_id=ROWS, card_id=USERS, copy_id=ITEMS * 2, date=DATES)
    cards = np.arange(1, 16)
    write_table(intake, "cards.csv", card_id=cards, member_id=100 + cards // 2)
    copies = np.arange(1, copy_count + 1)
    write_table(intake, "copies.csv", copy_id=copies, book_id=500 + copies // 4)
    write_table(intake, "books.csv", id=range(500, 511), title=[f"Book {n}" for n in range(11)])


LIBRARY_EVENTS = sorted(zip(100 + USERS // 2, 500 + ITEMS // 2, strict=True))


def test_user_and_item_are_joined_through_other_tables(intake):
    write_library(intake)
    summary = intake.run()
    assert (intake.events(), summary.items) == (LIBRARY_EVENTS, 11)


def test_rendered_config_reads_joined_columns_again(intake):
    write_library(intake)
    config = tomllib.loads(render_config(str(intake.directory), SourceSettings(), intake.run()))
    assert config["input"]["interactions"]["item"] == "book_id (of copies)"
    intake.run(new_source=True, **config)
    assert intake.events() == LIBRARY_EVENTS


def test_rows_are_read_again_when_their_referenced_rows_arrive(intake):
    write_library(intake, copy_count=39)
    intake.run(max_rejected=0.2)
    assert {cause for _, cause in intake.rejected()} == {
        "the joined table has no row with this key"
    }
    write_library(intake)
    intake.run(max_rejected=0.2)
    assert (intake.events(), intake.rejected()) == (LIBRARY_EVENTS, [])


def test_user_is_joined_through_three_tables(intake):
    write_table(intake, "lines.csv", order_id=ROWS // 2, product_id=ITEMS)
    orders = np.arange(61)
    write_table(intake, "orders.csv", order_id=orders, cart_id=orders + 900)
    write_table(intake, "carts.csv", cart_id=orders + 900, wallet_id=orders % 9)
    write_table(intake, "wallets.csv", wallet_id=range(9), customer_id=[n // 2 for n in range(9)])
    intake.run()
    assert intake.events() == sorted(zip(ROWS // 2 % 9 // 2, ITEMS, strict=True))


def test_declared_foreign_keys_give_roles_to_columns_of_any_name(intake):
    with closing(sqlite3.connect(source := intake.directory / "shop.db")) as database:
        database.executescript("""
            create table customers (k integer primary key, city text);
            create table products (k integer primary key, title text);
            create table t (a references products (k), b references customers (k));
            create view broken as select * from absent;
            insert into customers values (1, 'Lyon'), (2, 'Graz');
            insert into products values (1, 'Mug'), (2, 'Jug'), (3, 'Cap');
            insert into t values (3, 1), (2, 1), (3, 2);""")
    summary = intake.run(source)
    assert (intake.events(), summary.items) == ([(1, 2), (1, 3), (2, 3)], 3)


def test_shared_names_of_persons_are_no_reference(intake):
    write_table(intake, "views.csv", customer_id=USERS, film_id=ITEMS)
    write_table(intake, "casting.csv", film_id=ITEMS, last_name=[f"Name{n}" for n in ROWS % 40])
    write_table(intake, "customers.csv", customer_id=[1, 2], last_name=["Name1", "Name2"])
    assert intake.run().events == ROW_COUNT


def test_far_larger_unused_table_is_asked_about(intake):
    write_table(intake, "feedback.csv", user_id=[1, 1, 2], item_id=[1, 2, 2])
    write_table(intake, "kayit.csv", kim=USERS, ne=ITEMS)
    assert "the far larger kayit.csv would not be used" in intake.refusal()
    assert intake.run_with_answers("kayit.csv", "kim", "ne").events == ROW_COUNT


def test_new_larger_table_does_not_stop_later_runs(intake):
    write_table(intake, "feedback.csv", user_id=[1, 1, 2], item_id=[1, 2, 2])
    intake.run()
    write_table(intake, "kayit.csv", kim=USERS, ne=ITEMS)
    assert intake.run().events == 3


def test_user_without_second_order_is_asked_about(intake):
    write_table(intake, "sales.csv", order_id=ROWS, customer_id=ROWS, firm=USERS * 99, sku=ITEMS)
    assert "None of 120 values of customer_id has a second order" in intake.refusal()
    intake.run_with_answers("firm")
    assert intake.events() == sorted(zip(USERS * 99, ITEMS, strict=True))


def test_unused_dates_are_asked_about_if_there_are_no_times(intake):
    write_table(intake, "log.csv", user_id=USERS, item_id=ITEMS, registered=DATES)
    assert "Which column is the time?" in intake.refusal()
    assert intake.run_with_answers("registered").has_times


@pytest.mark.parametrize(
    "columns",
    [
        {"order_id": ROWS // 2, "phase": np.where(ROWS % 9, "wrapped", "cancelled")},
        {"status": np.where(ROWS % 3, "booked", "cancelled")},
    ],
    ids=["unknown header", "no sale"],
)
def test_label_that_may_be_void_is_asked_about(intake, columns):
    write_table(intake, "log.csv", user_id=USERS, item_id=ITEMS, **columns)
    assert "A column may say that some orders are void." in intake.refusal()


def test_return_date_of_loans_is_no_status(intake):
    write_table(intake, "log.csv", user_id=USERS, book_id=ITEMS, date=DATES, return_date=DATES)
    assert "status" not in intake.run().roles


def test_one_cancelled_order_among_many_gives_the_status(intake):
    statuses = np.where(ROWS == 7, "Cancelled", "Approved")
    write_table(intake, "log.csv", order_id=ROWS, user_id=USERS, sku=ITEMS, state=statuses)
    assert intake.run().roles["status"] == "state"


@pytest.mark.parametrize("seed", range(4))
def test_equation_gives_quantity_price_and_amount_in_any_column_order(intake, seed):
    prices = ITEMS * 1.25 + 4
    columns = {
        "user_id": USERS,
        "sku": ITEMS,
        "p": prices,
        "q": QUANTITIES,
        "r": prices * QUANTITIES,
    }
    names = np.random.default_rng(seed).permutation(list(columns))
    write_table(intake, "log.csv", **{name: columns[name] for name in names})
    roles = intake.run().roles
    assert (roles["weight"], roles["price"], roles["amount"]) == ("q", "p", "r")


def test_distinct_short_texts_are_the_title(intake):
    write_table(intake, "ratings.csv", user_id=USERS, item_id=ITEMS)
    titles = [f"The tale {n}" for n in range(20)]
    write_table(intake, "items.csv", item_id=range(1, 21), a=["red", "blue"] * 10, b=titles)
    intake.run()
    assert intake.lake.read_items()["title"].to_list() == titles


def test_orders_with_an_unknown_id_are_not_read_as_anonymous(intake):
    write_table(intake, "log.csv", order_id=ROWS // 2, sku=ITEMS, kaarte=ROWS // 2 % 17 + 300)
    assert "\n  kaarte " in intake.refusal()


def test_log_with_unknown_user_is_not_read_as_catalog(intake):
    write_table(intake, "log.csv", sku=ITEMS, kaarte=USERS, title=ITEMS.astype(str), date=DATES)
    assert "log.csv has no user column" in intake.refusal()


def test_events_in_file_named_like_catalog_are_read(intake):
    write_table(intake, "songs.csv", user_id=USERS, song_id=ITEMS, plays=QUANTITIES)
    assert intake.run().events == ROW_COUNT


def test_cells_with_several_names_are_asked_about(intake):
    cells = ["rye bread, jam", "jam", "tea, jam, rye bread", "tea"]
    write_table(intake, "log.csv", user_id=[1, 2, 3, 4], item=cells)
    assert intake.run_with_answers('","').events == 7


def test_titles_with_commas_are_not_lists(intake):
    titles = [f"{word}, The" for word in ("Moth", "Fern", "Salt", "Tide")] + ["Up"]
    write_table(intake, "log.csv", user_id=[1, 1, 2, 2, 2], movie=titles)
    assert intake.run().events == 5


def test_id_that_never_repeats_outranks_the_name_of_the_same_entity(intake):
    names = [f"Name{user}" for user in USERS]
    write_table(intake, "log.csv", reviewer_id=ROWS, reviewer_name=names, listing_id=ITEMS)
    assert intake.run().roles["user"] == "reviewer_id"


def test_receipt_number_that_users_share_is_no_order(intake):
    write_table(intake, "log.csv", customer_id=USERS, sku=ITEMS, receipt_no=ROWS % 7)
    assert "order" not in intake.run().roles


def test_order_id_references_the_table_with_its_name(intake):
    write_table(intake, "lines.csv", order_id=ROWS // 2, sku=ITEMS)
    for name, offset in ("orders", 0), ("purchase_orders", 50):
        write_table(intake, f"{name}.csv", id=range(61), customer_id=np.arange(61) % 9 + offset)
    intake.run()
    assert intake.events() == sorted(zip(ROWS // 2 % 9, ITEMS, strict=True))


def test_mean_rating_of_the_item_is_no_rating(intake):
    write_table(intake, "log.csv", user_id=USERS, item_id=ITEMS, rating=3 + ITEMS / 10)
    assert "rating" not in intake.run().roles


def test_titles_of_parts_are_not_titles_of_items(intake):
    write_table(intake, "ratings.csv", user_id=USERS, course_id=ITEMS)
    write_table(intake, "courses.csv", course_id=range(1, 21), title=["Course"] * 20)
    lessons = [f"Lesson {row}" for row in ROWS]
    write_table(intake, "lessons.csv", course_id=ITEMS, title=lessons, a=ROWS, b=ROWS)
    assert "Not used: lessons.csv." in intake.run().format_lines()


def test_order_date_is_the_time_even_if_nearly_every_user_has_one_order(intake):
    orders = ROWS // 4
    dates = [DATES[order] for order in orders]
    write_table(intake, "log.csv", order_id=orders, user_id=orders % 30, sku=ITEMS, Wann=dates)
    assert intake.run().roles["time"] == "Wann"


def test_purchases_without_times_are_not_read_as_catalog(intake):
    write_table(intake, "log.csv", kto=USERS, item_id=ITEMS, item_name=[f"N {n}" for n in ITEMS])
    assert "log.csv has no user column" in intake.refusal()


def test_rating_that_is_not_given_leaves_the_event_unrated(intake):
    intake.write("ratings.csv", "user,item,rating\n1,1,5\n1,2,Not given\n")
    assert intake.run().rejected == 0
    assert intake.events("item_id", "rating") == [(1, 5), (2, None)]


@pytest.mark.parametrize(("order_offset", "is_asked"), [(0, False), (1000, True)])
def test_order_lines_are_chosen_only_over_tables_about_the_same_orders(
    intake, order_offset, is_asked
):
    columns = {"user_id": ROWS // 2 % 9, "sku": ITEMS}
    write_table(intake, "lines.csv", order_id=ROWS // 2, **columns, quantity=QUANTITIES)
    reviews = pl.DataFrame({"order_id": ROWS // 2 + order_offset, **columns, "stars": QUANTITIES})
    intake.write("reviews.csv", reviews.head(50).write_csv())
    if is_asked:
        assert "Which should be read?" in intake.refusal()
    else:
        assert "Not used: reviews.csv." in intake.run().format_lines()


def write_orders(intake, suffix="", user_offset=0, **columns):
    orders = np.arange(61)
    users = orders % 9 + user_offset
    write_table(intake, f"orders{suffix}.csv", order_id=orders, customer_id=users, **columns)


def test_lines_of_shipments_are_not_added_to_order_lines(intake):
    write_orders(intake)
    write_table(intake, "order_items.csv", order_id=ROWS // 2, sku=ITEMS)
    write_table(intake, "shipments.csv", id=np.arange(61) + 700, order_id=range(61))
    write_table(intake, "shipment_items.csv", shipment_id=ROWS // 2 + 700, sku=ITEMS)
    assert [file.name for file in intake.run().files if file.kind] == ["order_items.csv"]


def test_lines_of_two_kinds_of_order_are_asked_about(intake):
    write_orders(intake)
    write_table(intake, "order_items.csv", order_id=ROWS // 2, sku=ITEMS)
    write_table(intake, "purchase_orders.csv", id=np.arange(61) + 700, buyer_id=np.arange(61) % 3)
    write_table(intake, "purchase_order_items.csv", purchase_order_id=ROWS // 2 + 700, sku=ITEMS)
    assert "Which should be read?" in intake.refusal()


def test_stores_with_the_same_order_ids_are_not_joined(intake):
    for suffix, user_offset in ("_uk", 0), ("_de", 100):
        write_orders(intake, suffix, user_offset)
        write_table(intake, f"lines{suffix}.csv", order_id=ROWS // 2, sku=ITEMS + user_offset)
    assert "have the same values of order_id for different rows" in intake.refusal()


@pytest.mark.parametrize("first_status", ["paid", "fresh"])
def test_later_file_of_orders_cancels_earlier_lines(intake, first_status):
    write_orders(intake, "_1", status=[first_status] * 61)
    write_table(intake, "lines_1.csv", order_id=ROWS // 2, sku=ITEMS)
    intake.run()
    write_table(intake, "orders_2.csv", order_id=[3], customer_id=[3], status=["cancelled"])
    summary = intake.run()
    assert (summary.events, summary.void_counts) == (ROW_COUNT, {"cancelled": 2})


def test_each_column_that_marks_void_orders_counts(intake):
    statuses = np.where(ROWS == 1, "refunded", "paid")
    times = ["2024-04-01" if row == 2 else None for row in ROWS]
    columns = {"order_id": ROWS, "user_id": USERS, "sku": ITEMS}
    write_table(intake, "log.csv", **columns, financial_status=statuses, cancelled_at=times)
    assert intake.run().void_counts == {"refunded": 1, "cancelled_at": 1}


def test_returned_loans_are_not_void(intake):
    statuses = np.where(ROWS % 3, "borrowed", "returned")
    dates = [None if row % 3 else DATES[row - 1] for row in ROWS]
    columns = {"transaction_id": ROWS, "member_id": USERS, "book_id": ITEMS, "date": DATES}
    write_table(intake, "log.csv", **columns, status=statuses, return_date=dates)
    assert "status" not in intake.run().roles


def test_order_status_with_unknown_values_is_asked_about(intake):
    write_table(intake, "log.csv", user_id=USERS, sku=ITEMS, order_status=np.where(ROWS % 4, 1, 7))
    assert intake.run_with_answers("order_status", "7").void_counts == {"7": 30}


def test_equation_does_not_swap_named_quantity_and_price(intake):
    quantities = QUANTITIES + 0.5
    columns = {"quantity": quantities, "unit_price": ITEMS + 1, "total": quantities * (ITEMS + 1)}
    write_table(intake, "log.csv", user_id=USERS, sku=ITEMS, **columns)
    assert intake.run().roles["weight"] == "quantity"


def test_earliest_of_equally_named_dates_is_the_time(intake):
    later_dates = [date.replace("-03-", "-04-") for date in DATES]
    write_table(intake, "log.csv", user_id=USERS, sku=ITEMS, zb_date=later_dates, za_date=DATES)
    assert intake.run().roles["time"] == "za_date"


def test_printed_query_stacks_numbered_item_columns(intake):
    intake.write("log.csv", "customer_id,product_1,product_2\n1,tea,jam\n2,jam,\n")
    intake.run_as_told()
    assert intake.events() == [(1, "jam"), (1, "tea"), (2, "jam")]


def test_events_with_titles_are_the_catalog(intake):
    write_table(intake, "rsvps.csv", member_id=USERS, event_id=ITEMS)
    write_table(intake, "events.csv", id=range(1, 21), name=[f"Talk {n}" for n in range(20)])
    summary = intake.run()
    assert (summary.roles["item"], summary.events, summary.items) == ("event_id", ROW_COUNT, 20)


def test_ordered_quantity_outranks_other_quantities(intake):
    write_table(intake, "log.csv", user_id=USERS, sku=ITEMS, delivery_qty=ROWS, order_qty=ROWS + 1)
    assert intake.run().roles["weight"] == "order_qty"


def test_flag_with_a_time_word_is_not_the_time(intake):
    columns = {"On Time": ROWS % 2, "order_placement_date": DATES}
    write_table(intake, "log.csv", user_id=USERS, sku=ITEMS, **columns)
    assert intake.run().roles["time"] == "order_placement_date"


def test_numbered_rows_of_an_unknown_user_are_not_read_as_catalog(intake):
    names = [f"Name{user}" for user in USERS]
    write_table(intake, "log.csv", id=ROWS, name=names, item=ITEMS, date=DATES)
    assert "log.csv has no user column" in intake.refusal()


def test_dates_in_an_unknown_format_are_asked_about(intake):
    write_table(intake, "log.csv", user_id=USERS, sku=ITEMS, Wann=[f"{d} früh" for d in DATES])
    assert "Which column is the time?" in intake.refusal()


def test_day_of_the_week_after_a_chinese_date_is_skipped(intake):
    intake.write("log.csv", "用户,商品,购买时间\n1,1,2024-03-15 星期五\n")
    intake.run(input={"encoding": "utf-8"})
    assert f"{intake.events('at')[0][0]:%F}" == "2024-03-15"


def test_order_is_asked_for_once_there_is_no_user(intake):
    write_table(intake, "log.csv", korb=ROWS // 3, sku=ITEMS)
    assert intake.run_with_answers('""', "korb").anonymous == ROW_COUNT


HEADERS = {
    "german": "Kundennummer,Artikel-Nr,Bestelldatum,Menge",
    "french": "N° client,Référence produit,Date de commande,Quantité",
    "spanish": "cod_cliente,Nombre del producto,Fecha,Cantidad",
    "portuguese": "id_usuario,id_produto,data_venda,qtde",
    "italian": "Codice cliente,Prodotto,Data ordine,Quantità",
    "dutch": "klantnummer,artikelcode,besteldatum,aantal",
    "polish": "ID klienta,Kod towaru,Data zakupu,Ilość",
    "turkish": "Müşteri No,ÜRÜN KODU,İşlem Tarihi,Adet",
    "indonesian": "id_pelanggan,kode_barang,tanggal,jumlah",
    "russian": "Код клиента,Артикул,Дата заказа,Кол-во",
    "chinese": "用户ID,商品编号,下单时间,购买数量",
    "japanese": "顧客ID,商品コード,注文日,数量",
    "korean": "고객번호,상품명,주문일자,수량",
}


@pytest.mark.parametrize("language", HEADERS)
def test_headers_in_other_languages_give_roles(intake, language):
    names = HEADERS[language].split(",")
    write_table(
        intake, "log.csv", **dict(zip(names, [USERS, ITEMS, DATES, QUANTITIES], strict=True))
    )
    assert intake.run().roles == dict(zip(["user", "item", "time", "weight"], names, strict=True))


def test_mapping_is_immutable():
    mapping = TableMapping({"log.csv": FileMapping("interactions", {"user": "a"})})
    with pytest.raises(TypeError):
        mapping.files["log.csv"].roles["user"] = "b"
    with pytest.raises(FrozenInstanceError):
        mapping.files = {}
