"""The plain part of the grammar: all that an exported graph can read. ONNX takes these same patterns."""

import re

from hotprop.grammar.meaning import Meaning
from hotprop.grammar.words import MISSING_WORDS, PLACEHOLDERS, letter_cases, tidy

NUMBER = r"[-+]?([0-9]{1,99}([MARK][0-9]{0,99})?|[MARK][0-9]{1,99})([eE][-+]?[01]?[0-9]{1,2})?"
YEAR_FIRST = "[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
YEAR_LAST = "[0-9]{1,2}[-/.][0-9]{1,2}[-/.]([0-9]{2}){1,2}"
COMPACT_DATE = r"[0-9]{8}(\.0)?"
TIME = r"([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?"
CLOCK = f"([T ]{TIME}(Z|[-+][0-9]{{2}}:[0-9]{{2}})?)?"
# Text like this may be a value to the whole grammar, so a graph must not take it for a word.
NO_WORD = "[^a-zA-Z<>+]*[0-9][^a-zA-Z<>+]*"
MISSING = MISSING_WORDS | PLACEHOLDERS
BOOLEANS = dict.fromkeys(letter_cases(["true"]), 1.0) | dict.fromkeys(letter_cases(["false"]), 0.0)

_PATTERNS = {
    "number": re.compile(NUMBER.replace("MARK", ".,")),
    "date": re.compile(f"({YEAR_FIRST}|{YEAR_LAST}){CLOCK}"),
    "time": re.compile(TIME),
    "word": re.compile(f"(?!{NO_WORD}$).*", re.DOTALL),
}


def is_plain(cell: str, meaning: Meaning) -> bool:
    cell = cell.strip(" ")
    if meaning.kind in _PATTERNS:
        return bool(_PATTERNS[meaning.kind].fullmatch(cell)) and cell == tidy(cell)
    return cell in MISSING or cell in BOOLEANS
