"""Reads files as tables. Each file format has a reader that yields batches of numbered rows."""
