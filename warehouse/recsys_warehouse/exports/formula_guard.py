"""Keeps a spreadsheet from running CSV cells as formulas, by putting `'` before such text."""

import re

from recsys_tasks.common.sql import literal

# Python and DuckDB read this pattern alike. A minus with only digits after it is a number or id.
FORMULA = r"(?s)^([\t\r]|[ \t\r\n]*(?:[=+@]|-.*[^0-9.]))"
_formula = re.compile(FORMULA)


def escape_formula(text: str) -> str:
    return _formula.sub(r"'\1", text)


def escape_formula_sql(text: str) -> str:
    """Returns SQL that does what `escape_formula` does, to the SQL expression `text`."""
    return rf"regexp_replace({text}, {literal(FORMULA)}, '''\1')"
