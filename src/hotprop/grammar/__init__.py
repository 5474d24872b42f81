"""What the text of one cell means: one grammar for numbers, and one for dates and times.

It knows nothing of columns. Where a cell can be read in two ways, as 1,234 and 01/02/2024 can, it gives both.
"""

import re

from hotprop.grammar.dates import WORDED_START, parse_date_or_time
from hotprop.grammar.meaning import MISSING, WORD, Locale, Meaning
from hotprop.grammar.numbers import CURRENCY, parse_number
from hotprop.grammar.plain import is_plain
from hotprop.grammar.words import MISSING_WORDS, PLACEHOLDERS, tidy

__all__ = ["MISSING_WORDS", "PLACEHOLDERS", "Locale", "Meaning", "is_plain", "parse", "tidy"]

_MAX_VALUE_LENGTH = 400  # the largest float, written out
_MISSING = MISSING_WORDS | PLACEHOLDERS
# Most words show in their first letters that they are nothing else.
_VALUE_START = re.compile(f"[^A-Za-z]|{CURRENCY}|(?i:inf|true|false|{WORDED_START})")
_BOOLEANS = {"true": Meaning("boolean", 1.0, 1.0), "false": Meaning("boolean", 0.0, 0.0)}


def parse(cell: str) -> Meaning:
    """What a cell is, if it stands among numbers, dates or times."""
    cell = tidy(cell)
    if cell in _MISSING:
        return MISSING
    if not _VALUE_START.match(cell) or len(cell) > _MAX_VALUE_LENGTH:
        return WORD
    return (
        parse_number(cell, with_unit=False)
        or _BOOLEANS.get(cell.lower())
        or parse_date_or_time(cell)
        or parse_number(cell)
        or WORD
    )
