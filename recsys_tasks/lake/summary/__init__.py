"""Tells the user what an extract read: after a run, in `recsys check` and `recsys init`."""
