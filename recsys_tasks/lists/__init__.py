"""The kinds of list that a run publishes, one in each file."""
