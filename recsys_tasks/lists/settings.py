"""A `[lists.NAME]` section of the config."""

from typing import Literal

from pydantic import Field

from recsys_tasks.common.settings_base import Settings
from recsys_tasks.ranking.rule_settings import ListRules

Kind = Literal[
    "for_you", "buy_again", "still_interested", "by_category", "bought_together", "related"
]
DEFAULT_ROWS = 5


class ListSettings(Settings):
    """A list is a kind, a length and rules."""

    kind: Kind | None = None
    """What the list answers. A list that is named after a kind needs none."""
    enabled: bool = True
    """`false` turns off a list that would appear by itself."""
    top_n: int | None = Field(default=None, ge=1, le=1000)
    """The length of the list, or of each of its rows. By default, the top-level one."""
    column: str | None = None
    """For `by_category`: the item column whose values are the rows."""
    rows: int | None = Field(default=None, ge=1, le=50)
    """For `by_category`: how many rows a user gets; 5 by default."""
    rules: ListRules = ListRules()
    """Rules that add to the top-level ones."""
