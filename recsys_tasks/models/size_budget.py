"""How much work each model may do, by the size of the data."""

from dataclasses import dataclass, replace
from math import inf


@dataclass(frozen=True)
class Budget:
    """The effort for one size of data. The defaults are those of the smallest."""

    als_iterations: int | None = 12
    """For a fit from scratch. With None, it follows the length of the users' histories."""
    als_solver_steps: int = 3
    """Conjugate gradient steps for each user or item in each iteration."""
    samples_ratings: bool = False
    """Whether `rating_mf` trains its items on a sample, and reuses them on later nights."""
    costly_members: bool = True
    """Whether the hybrid uses the members whose cost grows faster than the data."""
    neighbours: int = 200
    """The most neighbours of an item that a member of the hybrid keeps."""
    walk_users: int | None = None
    """RP3beta walks from an item through a random sample of about so many of its users."""
    ease_items: int = 7000
    """The most items in the hybrid's EASE, whose cost grows with their cube."""
    training_lists: int = 16_000
    """How many users' candidate lists the ranker is trained on."""
    single_fold: bool = False
    """Whether they all come from one past period, since each needs a fit of every member."""
    reuse_nights: int = 1
    """For how many nights a ranker, item models and idle users' candidates may be used."""
    credit_trees: int | None = None
    """How many of the ranker's trees decide which member gives a row its reason. None is all."""
    list_windows: int = 6
    """From how many past periods a list such as `buy_again` learns."""
    list_examples: int = 10_000
    """How many candidate lists it is trained on."""


SMALL = Budget()
MEDIUM = replace(SMALL, als_iterations=8, als_solver_steps=2, training_lists=8000)
LARGE = replace(MEDIUM, samples_ratings=True)
HUGE = replace(
    LARGE,
    als_iterations=None,
    costly_members=False,
    neighbours=60,
    training_lists=12_000,
    single_fold=True,
    reuse_nights=7,
    credit_trees=40,
    list_windows=2,
)
VAST = replace(HUGE, list_windows=1, walk_users=1000)
# Each budget, with the most likes or ratings that it is used for.
BUDGETS = [(250_000, SMALL), (500_000, MEDIUM), (1_000_000, LARGE), (4_000_000, HUGE), (inf, VAST)]
TOTAL_CANDIDATES, TOTAL_ITEM_CANDIDATES = 30_000_000, 6_000_000
MAX_COMPARED_IDS = 30_000  # comparing dense vectors costs the square of their number


def budget_for(entries: int) -> Budget:
    """Returns the budget for a model that is trained on this many likes or ratings."""
    return next(budget for max_entries, budget in BUDGETS if entries <= max_entries)


def candidates_for(users: int) -> int:
    """Returns how many candidates the hybrid draws for each user, given the number of users."""
    return min(max(TOTAL_CANDIDATES // max(users, 1), 90), 330)


def item_candidates(items: int, most: int) -> int:
    """Returns how many candidates a list draws for each item, given the number of items."""
    return min(max(TOTAL_ITEM_CANDIDATES // max(items, 1), 60), most)
