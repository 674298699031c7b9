"""The kinds of action that a user can take on an item.

Of two actions at the same time, the one with the higher value is ordered last.
"""

IMPRESSION = -1  # the item was displayed, with no interaction
PASSIVE = 0  # a view, a click, a comment: interest, but no opinion
UNTYPED = 1  # an event with no type, such as a count or a duration; also a void event
APPROVAL = 2  # a like, a bookmark or an add-to-cart
PURCHASE = 3
RATING = 4  # never stored: the sort rank of an event that has a rating
REMOVAL = 5  # from the cart or a list; this does not cancel a purchase
RETURN = 6
DISLIKE = 7  # also the removal of a like
