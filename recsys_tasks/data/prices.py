"""What each item costs: as users paid for it, or else as the catalogue lists it."""

import numpy as np

from recsys_tasks.data import matrices as mx
from recsys_tasks.data.dataset import Dataset


def item_prices(dataset: Dataset) -> np.ndarray | None:
    """Returns the (items,) price of one unit, 0 where it is unknown. None if no source has any."""
    numbers = dataset.item_attributes.numbers
    money, sold, _ = dataset.counts.sales
    names = [name for name in numbers.columns if "price" in name]
    if not (names or sold.any()):
        return None
    listed = numbers[min(names, key=len)].fill_null(0).to_numpy().clip(0) if names else 0
    return np.where(sold > 0, mx.safe_divide(money, sold), listed)
