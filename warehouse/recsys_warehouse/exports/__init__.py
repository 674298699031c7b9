"""Copies served tables to other places. Each kind of target has its own file."""
