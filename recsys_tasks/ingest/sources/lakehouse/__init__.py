"""Reads the current snapshot of Delta and Iceberg tables, in any source of files."""
