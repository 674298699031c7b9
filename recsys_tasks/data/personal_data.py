"""Selects the user attributes that models may use: known harmless ones, and configured ones."""

import polars as pl

from recsys_tasks.data import attributes
from recsys_tasks.ingest.vocabulary.harmless_attributes import is_harmless_user_attribute

EMAIL_OR_PHONE = r"^[^@\s]+@[^@\s]+\.\w+$|^\+\d[\d ()./-]{7,}$"


def non_private_attributes(
    users: pl.DataFrame, types: dict[str, str], allowed: tuple[str, ...]
) -> attributes.Attributes:
    """Returns the users' typed attributes, without the private columns that are not `allowed`."""
    usable = users.drop(list_private_columns(users, allowed))
    return attributes.type_attributes(usable, types, allowed=allowed)


def list_private_columns(users: pl.DataFrame, allowed: tuple[str, ...]) -> list[str]:
    """Returns the columns after the id that are neither `allowed` nor known to be harmless."""
    columns = users.get_columns()[1:]
    return [column.name for column in columns if column.name not in allowed and _is_private(column)]


def _is_private(column: pl.Series) -> bool:
    if not is_harmless_user_attribute(column.name):
        return True
    if column.dtype != pl.String:
        return False
    sample = column.drop_nulls().head(1000)
    return sample.str.contains(EMAIL_OR_PHONE).sum() > len(sample) / 4
