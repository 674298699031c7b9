"""The DuckDB warehouse: its tables, audits and releases. It does not depend on any model."""
