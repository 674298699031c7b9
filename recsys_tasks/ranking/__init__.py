"""From scores to ranked lists: the top-N engine, business rules and reasons."""
