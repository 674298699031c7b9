"""The `[reasons]` section of the config: the text of every reason."""

import re

from pydantic import ValidationInfo, field_validator

from recsys_tasks.common.settings_base import Settings

PLACEHOLDER = re.compile(r"\{[^{}]*\}")


class Wording(Settings):
    """A text may hold the placeholder that its default holds, once."""

    bought: str = "Because you bought {title}"
    """A purchase of the user's added most to the score."""
    liked: str = "Because you liked {title}"
    """The same, for a high rating or a like."""
    carted: str = "Because you put {title} in your cart"
    """The same, for a cart or a checkout."""
    saved: str = "Because you saved {title}"
    """The same, for a bookmark, a wish list or a favourite."""
    watched: str = "Because you watched {title}"
    """The same, for an event such as `watch`."""
    played: str = "Because you played {title}"
    """The same, for an event such as `play` or `listen`."""
    read: str = "Because you read {title}"
    """The same, for an event such as `read`."""
    viewed: str = "Because you viewed {title}"
    """The same, for a view or a click."""
    interested: str = "Because you showed interest in {title}"
    """The same, where the source does not say what the user did."""
    attribute: str = "Matches your interest in {value}"
    """It shares a brand, a genre, an author or the like with an item of the user's."""
    bought_before: str = "You bought this before"
    """The user's own purchase."""
    carted_before: str = "You put this in your cart"
    """The user put it in a cart."""
    saved_before: str = "You saved this"
    """The user saved it."""
    viewed_before: str = "You viewed this"
    """The user viewed it."""
    interested_before: str = "You showed interest in this before"
    """Any other item of the user's own."""
    bought_together: str = "Bought together with {title}"
    """At least one order held both."""
    bought_with_similar: str = "Bought together with items like {title}"
    """In `bought_together`, for an item that no order has held with another."""
    related: str = "Of interest to people who looked at {title}"
    """At least one session held both."""
    similar: str = "Similar to {title}"
    """In `related`, by content or audience."""
    similar_taste: str = "Popular with people of similar taste"
    """From similar users."""
    segment: str = "Popular with people like you"
    """From users who share an attribute, which is never named."""
    predicted: str = "You are likely to rate it highly"
    """From `rating_mf`."""
    profile: str = "Suits your profile"
    """From `two_tower`."""
    popular: str = "Popular overall"
    """By the count of likes."""
    trending: str = "Trending lately"
    """Most of its score is from recent likes."""
    trending_week: str = "Trending this week"
    """Most of its score is from the last seven days."""
    top_rated: str = "Highly rated"
    """By the Bayesian average."""
    catalogue: str = "More from the catalogue"
    """Nobody likes it yet."""
    pinned: str = "Featured"
    """From `rules.pins`."""
    untitled: str = "a related item"
    """Stands for `{title}` if the item has neither a title nor a category."""

    @field_validator("*")
    @classmethod
    def _known_placeholder(cls, text: str, info: ValidationInfo) -> str:
        allowed = PLACEHOLDER.findall(cls.model_fields[str(info.field_name)].default)
        if not text.strip():
            raise ValueError("a reason cannot be empty")
        if PLACEHOLDER.findall(text) not in ([], allowed):
            raise ValueError(
                f"it may hold {allowed[0]} once, and no other placeholder"
                if allowed
                else "it may hold no placeholder"
            )
        return text
