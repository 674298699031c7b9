"""Finds the quantity, price and amount of order lines from the equation that relates them."""

from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys_tasks.ingest.parsing.event_details import parse_amounts
from recsys_tasks.ingest.schema_inference.column_profile import NEARLY_ALL, SUBSAMPLE_SIZE
from recsys_tasks.ingest.schema_inference.reading import FIXED_SCORE, ColumnPath, Reading
from recsys_tasks.ingest.settings import InputSettings
from recsys_tasks.ingest.vocabulary.header_scores import is_self_explanatory, score_header
from recsys_tasks.ingest.vocabulary.header_splitting import split_header
from recsys_tasks.ingest.vocabulary.id_headers import ENTITY_NAME
from recsys_tasks.ingest.vocabulary.score_levels import CERTAIN

MAX_COLUMN_COUNT = 16
# For each factor and the product, the words that a self-explanatory header must have.
ROLE_WORDS = (
    {"quantity", "qty", "count", "counts", "units", "num", "number", "amount", "n", "no", "cnt"},
    {"price", "rate", "amount", "each", "fee"},
    {"amount", "total", "subtotal", "revenue", "sales", "price", "value", "payment"},
)


class LineTotal(NamedTuple):
    """Three columns for which `quantity * price == amount`."""

    quantity: ColumnPath
    price: ColumnPath
    amount: ColumnPath


def apply_line_total(reading: Reading, open_roles: list[str]) -> None:
    """Assign the open roles among weight, price and amount, if three columns multiply."""
    roles = ["weight", "price", "amount"]
    own_paths = [path for path in reading.list_free_paths() if not path.references]
    assigned_paths = [reading.roles[role] for role in roles if role in reading.roles]
    if reading.missing_roles or ("rating" in reading.roles and not assigned_paths):
        return
    paths = [path for path in assigned_paths if not path.references] + own_paths
    if (
        line_total := _find_line_total(paths, partial(_is_plausible_total, reading, open_roles))
    ) is None:
        return
    # A header may show a better amount, such as the one after discounts.
    if reading.roles.get("amount") not in (None, *line_total):
        roles = roles[:2]
    for role, path in zip(roles, line_total, strict=False):
        reading.assign(role, path, max(reading.scores.get(role, 0), CERTAIN))
    reading.questions = [item for item in reading.questions if item.key != "weight"]
    reading.has_quantities = True


def _is_plausible_total(reading: Reading, open_roles: list[str], line_total: LineTotal) -> bool:
    """Return whether `line_total` is about money, and agrees with the other roles."""
    for role, path in zip(("weight", "price", "amount"), line_total, strict=True):
        score = reading.scores.get(role, 0)
        is_decided = score == FIXED_SCORE or (role != "amount" and score > ENTITY_NAME)
        if (is_decided or role not in open_roles) and reading.roles.get(role) != path:
            return False
    if reading.is_attribute(line_total.quantity):
        return False
    is_sale = not reading.roles.keys().isdisjoint({"order", "price", "amount"})
    return is_sale or reading.is_attribute(line_total.price)


def _find_line_total(
    paths: list[ColumnPath], is_plausible: Callable[[LineTotal], bool]
) -> LineTotal | None:
    """Return three of `paths`, which are of one table, that are plausible and fit the equation.

    The quantity is the factor whose values are whole numbers, and are the smaller ones.
    """
    paths = [path for path in paths if path.profile.is_money and not path.profile.is_time]
    if len(paths) < 3:
        return None
    rows = paths[0].table.rows
    rows = rows.gather_every(rows.height // SUBSAMPLE_SIZE + 1)
    numbers = {
        path: parse_amounts(rows[path.column].cast(pl.String), InputSettings(), ",").to_numpy()
        for path in paths[:MAX_COLUMN_COUNT]
    }
    matches = [
        LineTotal(*triple)
        for triple in permutations(numbers, 3)
        if _is_product(*(numbers[path] for path in triple))
        if all(map(_fits_header, ROLE_WORDS, triple, strict=True))
        and is_plausible(LineTotal(*triple))
    ]
    return max(
        matches,
        key=lambda match: (
            score_header("weight", match.quantity.column),
            score_header("price", match.price.column),
            score_header("amount", match.amount.column),
            np.nanmean(numbers[match.price]),
        ),
        default=None,
    )


def _fits_header(words: set[str], path: ColumnPath) -> bool:
    return not is_self_explanatory(path.column) or not words.isdisjoint(split_header(path.column))


def _is_product(quantities: np.ndarray, prices: np.ndarray, amounts: np.ndarray) -> bool:
    # A factor of 0 or 1 fits the equation by chance, as a flag times any column does.
    is_informative = (np.abs(quantities) > 1) & (np.abs(prices) > 1) & np.isfinite(amounts)
    if is_informative.sum() < 2 or (quantities[is_informative] % 1).any():
        return False
    is_equal = np.isclose(quantities * prices, amounts, rtol=1e-3, atol=0.011)
    is_varied = len(np.unique(quantities[np.isfinite(quantities)])) > 1
    return bool(is_varied and is_equal[is_informative].mean() >= NEARLY_ALL)
