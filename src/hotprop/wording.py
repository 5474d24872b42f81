"""Users' names and cells, as they stand in messages."""

import re
from collections.abc import Sequence

_MAX_LISTED = 12
# What a terminal would obey, and the marks that reorder the text around them.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def listed(values: Sequence[object]) -> str:
    more = len(values) - _MAX_LISTED
    return ", ".join(map(repr, values[:_MAX_LISTED])) + (f" and {more:,} more" if more > 0 else "")


def printable(text: str) -> str:
    """With control characters spelt out, so that a terminal shows them."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)
