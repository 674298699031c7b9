"""The levels of the scale on which a column is scored for a role."""

CERTAIN = 60  # The header alone decides the role.
LIKELY = 40  # The column gets the role, unless its values contradict that.
POSSIBLE = 20  # The user is asked, unless the values decide.
