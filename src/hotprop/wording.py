"""Users' names and cells, as they stand in messages."""

import inspect
import re
import warnings
from collections.abc import Sequence

from hotprop.errors import HotpropWarning

_MAX_LISTED = 12
# What a terminal would obey, and the marks that reorder the text around them.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Summary(str):
    """Text that a notebook or a prompt shows as its lines, with no quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def listed(values: Sequence[object]) -> str:
    more = len(values) - _MAX_LISTED
    return ", ".join(map(repr, values[:_MAX_LISTED])) + (f" and {more:,} more" if more > 0 else "")


def printable(text: str) -> str:
    """With control characters spelt out, so that a terminal shows them."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def warn(message: str) -> None:
    """Warn at the caller's own line. Python shows a warning only once for each line that it names."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("hotprop."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, HotpropWarning, stacklevel=level)
