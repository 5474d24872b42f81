"""Which of two labels says yes."""

import re
from typing import Any

_YES = {"1", "+1", "1.0", "true", "t", "yes", "y", "positive", "pos", "+", "present", "ja", "oui", "sí", "si"}
_NO = {"0", "-1", "0.0", "-1.0", "false", "f", "no", "n", "negative", "neg", "-", "absent", "nein", "non"}
_NEGATION = re.compile(r"(?:not?|non)[\s_-]*")


def plainly_positive(labels: list[Any]) -> int | None:
    """Its index, for pairs such as 0 and 1, no and yes, or "not spam" and "spam"."""
    words = [str(label).strip().casefold() for label in labels]
    for index, (word, other) in enumerate([words, words[::-1]]):
        if (word in _YES and other in _NO) or (
            other.endswith(word) and _NEGATION.fullmatch(other.removesuffix(word))
        ):
            return index
    return None
