"""Utilities that every package uses: safe file writes, threads, serialization, SQL quoting."""
