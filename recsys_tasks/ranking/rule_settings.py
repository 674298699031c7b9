"""The settings of the business rules: `[rules]`, and the `rules` of one list."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from recsys_tasks.common.settings_base import Settings

Ids = tuple[int | str, ...] | Path


class Boost(Settings):
    where: str
    """An SQL condition on item columns and `user.NAME`."""
    factor: float = Field(gt=0, le=1000)
    """Multiplies the score of the items that meet it."""


class CategoryCap(Settings):
    column: str
    """An item column. An item with several values (`a|b`) counts towards each."""
    limit: int = Field(ge=1)
    """The most items of one category in a list."""


class Pin(Settings):
    rank: int = Field(ge=1)
    item: int | str | None = None
    where: str | None = None
    """An SQL condition. The best item that meets it takes the rank."""

    @model_validator(mode="after")
    def _item_or_condition(self) -> Self:
        if (self.item is None) == (self.where is None):
            raise ValueError("give a pin either an `item` or a `where`")
        return self


def _as_list(caps: object) -> object:
    return [] if caps is None else [caps] if isinstance(caps, dict | CategoryCap) else caps


class ListRules(Settings):
    """The rules that one list can add."""

    eligible: str | None = None
    """An SQL condition on item columns, `as_of` and `user.NAME`. Only what meets it is listed."""
    allow: Ids | None = None
    """Only these items are listed: ids, or a file of them."""
    block: Ids = ()
    """These items are never listed: ids, or a file of them."""
    suppress_users: Ids = ()
    """These users get no list: ids, or a file of them."""
    exclusions: Path | None = None
    """A file of user and item pairs not to list, such as items already sent; may have times."""
    cooldown_days: float | None = Field(default=None, gt=0)
    """An exclusion lapses this many days after its time."""
    repeats: bool | str | None = None
    """Whether items that a user liked may be listed again; or an SQL condition for which may."""
    not_bought_days: float | None = Field(default=None, gt=0, le=36500)
    """No repeat is listed that the user bought within this many days."""
    boosts: tuple[Boost, ...] = ()
    """Tables of `where`, an SQL condition, and `factor`, which multiplies those items' scores."""
    category_cap: Annotated[tuple[CategoryCap, ...], BeforeValidator(_as_list)] = ()
    """A table of `column` and `limit`, or several: the most items of one category in a list."""
    pins: tuple[Pin, ...] = Field(default=(), max_length=20)
    """Tables of a `rank`, and the `item` to put there or a condition `where` for the best one."""
    diversity: float | None = Field(default=None, ge=0, le=1)
    """How far an item's score falls for resembling one above it in the list."""

    @property
    def files(self) -> list[Path]:
        """The files that the rules name."""
        return [path for _, path in self if isinstance(path, Path) and path.is_file()]


class RuleSettings(ListRules):
    """The rules of all lists."""

    list_fees: bool = False
    """Whether order lines with a title such as Postage or Bank charges may be listed."""
    holdout_share: float = Field(default=0, ge=0, lt=1)
    """The share of users marked `holdout` in `users`, by a stable hash of their id."""
    holdout_salt: str = ""
    """Change it to draw another hold-out group."""
