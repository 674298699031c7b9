"""Finds the lines of orders that are no goods, such as postage."""

import numpy as np
import polars as pl

from recsys_tasks.data.dataset import Dataset

SERVICE = r"(?:postage|shipping|delivery|carriage|freight|handling|versand|porto)"
CHARGE = r"(?:fees?|charges?|surcharges?|commission)"
PAYMENT = r"(?:bank|card|payment|service|transaction|customs|fuel)"
# A whole title must match, so that a "postage stamp album" or an "owner's manual" is listed.
FEE = (
    rf"(?i)^(?:(?:\w+ ){{0,2}}{SERVICE} (?:{CHARGE}|costs?|protection|insurance)"
    rf"|(?:(?:standard|express|free|next.day) )?{SERVICE}(?: ?(?:and|&) ?(?:handling|packing))?"
    rf"|\w+ (?:fees?|surcharges?)|{PAYMENT} {CHARGE}|versandkosten|frais de port"
    r"|discount|rounding|tax|vat|gratuity|(?:manual )?adjustment)$"
)
# Products have such titles too, as "Depth Charges" or "Vintage postage".
POSSIBLE_FEE = r"(?i)^(?:manual|(?:\w+ ){1,2}postage|\w+ (?:charges|commission))$"


def is_fee(dataset: Dataset) -> np.ndarray:
    """Returns an (items,) mask. Only a source of orders has fees.

    An item that users view or rate is a product, whatever its title. So is one with an ambiguous
    title, unless the amounts show that it has no price of its own.
    """
    if dataset.events.order is None or "title" not in dataset.items.columns:
        return np.zeros(dataset.shape[1], bool)
    titles = dataset.items["title"].cast(pl.String).str.strip_chars().fill_null("")
    has_fee_title = titles.str.contains(FEE).to_numpy()
    is_ambiguous = titles.str.contains(POSSIBLE_FEE).to_numpy()
    if not (has_fee_title | is_ambiguous).any():
        return has_fee_title
    counts = dataset.counts
    money, units, squared_prices = counts.sales
    # The standard deviation of the unit price exceeds half of its mean.
    has_arbitrary_price = squared_prices * units > 1.25 * money**2
    is_never_sold = (units == 0) & (counts.events > 0) & units.any()
    is_browsed = counts.views + counts.ratings > 0
    return (has_fee_title | (is_ambiguous & (has_arbitrary_price | is_never_sold))) & ~is_browsed
