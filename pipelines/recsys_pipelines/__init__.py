"""The Prefect flows and the `recsys` command. This package holds no numerical code."""
