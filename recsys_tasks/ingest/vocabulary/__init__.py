"""The usual names of files, columns and event types, and what they mean."""
