"""Small sources in the layouts of public exports, each with its right result."""

from pathlib import Path

import pytest

from recsys_tasks.data.load import DataSettings, from_lake
from recsys_tasks.data.terms import tf_idf
from recsys_tasks.errors import InputError

INPUTS = Path(__file__).resolve().parents[3] / "shared" / "inputs"
pytestmark = pytest.mark.skipif(not INPUTS.is_dir(), reason="they are not beside the checkout")


def likes(data):
    users, items = data.liked.nonzero()
    return sorted(zip(data.user_ids[users], data.item_ids[items], strict=True))


def labels(data):
    return sorted(set(data.item_attributes.labels["value"]))


def titles(data):
    return data.items["title"].to_list() if "title" in data.items else None


def weights(data):
    return data.pairs.weight.tolist()


def ratings(data):
    return data.ratings.data.tolist()


def hours(data):
    return (data.events.at // 3_600_000_000 % 24).tolist()


def count_ids(data):
    return (
        data.liked.nnz if data.events.at is None else len(data.events.at),
        len(data.user_ids),
        len(data.item_ids),
    )


def terms(data):
    return tf_idf(data).words.to_list()


RIGHT = {
    "rating_named_feedback": (likes, [(1, 10), (2, 30)]),
    "rating_named_place_ratings": (likes, [(1, 10), (2, 30)]),
    "label_zero": (likes, [(1, 10), (2, 30)]),
    "event_value": (likes, [(1, 10), (2, 30), (3, 10)]),
    "feedback_type": (likes, [("a", "x"), ("b", "y"), ("c", "x")]),
    "hm_time_and_title": (titles, ["Moss vest", "Dune sock", "Reed cap"]),
    "hours_not_weight": (weights, pytest.approx([250, 0.1, 0.2, 80])),
    "shopify_orders": (lambda data: data.events.quantity.tolist(), [1, 3, 1]),
    "recbole_headers": (likes, [(1, 10), (2, 30)]),
    "event_type_in_file_name": (weights, [6, 1, 1]),
    "history_merged_with_ratings": (ratings, [9, 2, 1, 8]),
    "amazon2023_reviews_only": (titles, None),
    "amazon2023_with_meta": (titles, ["Tin Top", "Wood Train"]),
    "zero_means_unrated": (ratings, [9, 7, 8, 5]),
    "minus_one_means_unrated": (ratings, [6, 9, 7, 10, 1, 8]),
    "orders_and_lines": (likes, [(1, 10), (1, 20), (2, 20)]),
    "itemless_event_types": (weights, [1, 1, 5]),
    "hour_only_time": (hours, [2, 20, 11]),
    "multiline_quoted_known_header": (ratings, [5, 2]),
    "json_in_cell": (labels, ["Comedy", "Drama"]),
    "comma_list_authors": (labels, ["Ann Vale", "Bo Reed", "Cy Marsh", "Di Holt", "Ed Lake"]),
    "html_entities": (
        terms,
        ["end", "fox", "lantern", "moth", "plain", "road", "salt", "stone", "tide"],
    ),
    "wrong_file_blamed": (likes, [(1, 10), (2, 20)]),
    "concatenated_json": (ratings, [5, 5]),
    "rating_with_words": (ratings, [5, 1, 4]),
    "staff_table_as_events": (count_ids, (24, 8, 3)),
    "views_repeat_order_lines/shop.db": (count_ids, (3, 2, 2)),
    "sqlite_legacy_text/shop.db": (count_ids, (3, 2, 2)),
    "guess_swaps_user_item": (count_ids, (36, 16, 12)),
    "list_cell_with_spaces": (count_ids, (7, 3, 4)),
    "cp1251_refused": (count_ids, (4, 2, 4)),
    "javascript_date": (lambda data: sorted(hours(data)), [17, 18, 19, 20, 21]),
}
ROLES = {
    "per_order_customer_id": {"user": "customer_unique_id (of customers)"},
    "cancelled_orders": {"status": "order_status"},
    "quantity_named_num": {"weight": "num", "amount": "orderAmount", "status": "chargeback"},
    "date_preferred_to_timestamp": {"time": "event_timestamp_micros"},
    "date_key": {"time": "OrderDateKey"},
    "baskets_without_user": {"item": "dishes_id", "order": "order_id", "user": None},
}
ANSWERS = {
    "headerless_shards": ["column_1", "column_2", "column_3"],
    "multiline_quoted_unknown_header": ["reviewer_no", "venue"],
    "list_in_item_cell": ["column_2", "column_4", '" "', '""'],
}
RIGHT |= {
    "headerless_shards": (ratings, [4, 0.5, 1, 3.5]),
    "multiline_quoted_unknown_header": (likes, [(1, "a"), (2, "b"), (3, "a")]),
    "list_in_item_cell": (
        likes,
        [("U1", "N1"), ("U1", "N2"), ("U1", "N3"), ("U2", "N2"), ("U2", "N3")],
    ),
}
QUESTIONS = {
    "guess_number_as_user": "No column identifies a user",
    "guess_locality_as_item": "There is no item id",
    "item_in_first_line": "It has no header",
    "history_and_impressions": "It has no header",
}


@pytest.mark.parametrize("name", RIGHT)
def test_source_gives_expected_result(intake, name):
    summary = intake.run_with_answers(*ANSWERS.get(name, []), source=INPUTS / name)
    measure, expected = RIGHT[name]
    assert (measure(from_lake(intake.lake, DataSettings())), summary.rejected) == (expected, 0)


@pytest.mark.parametrize("name", ROLES)
def test_source_gives_expected_roles(intake, name):
    roles = intake.run(INPUTS / name).roles
    assert {role: roles.get(role) for role in ROLES[name]} == ROLES[name]


@pytest.mark.parametrize("name", QUESTIONS)
def test_printed_config_of_unclear_source_reads_nothing(intake, name):
    assert QUESTIONS[name] in intake.refusal(INPUTS / name)
    with pytest.raises(InputError):
        intake.run_as_told(INPUTS / name)


def test_printed_query_unpivots_matrix(intake):
    assert intake.run_as_told(INPUTS / "wide_matrix").users == 0
    assert count_ids(from_lake(intake.lake, DataSettings())) == (6, 3, 4)


def test_product_export_is_keyed_by_handle(intake):
    assert intake.run(INPUTS / "shopify_products").items == 3
