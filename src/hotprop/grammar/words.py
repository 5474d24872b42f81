"""Padding, and the words that stand for a missing cell."""

import re
import unicodedata
from collections.abc import Iterable

_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
_PADDING = " \t\r\n\0\u00a0\u202f\u200b\ufeff\u3000"
_COUNTRY_CODE = re.compile("[A-Z]{2}")


def letter_cases(words: Iterable[str]) -> frozenset[str]:
    """The words, and the letter cases that people usually type them in."""
    return frozenset(case for w in words for case in (w, w.lower(), w.upper(), w.title(), w.capitalize()))


MISSING_WORDS = letter_cases(
    ["", "?", "NA", "N/A", "N.A.", "NaN", "NaT", "<NA>", "Null", "\\N", *_SPREADSHEET_ERRORS]
)
# Missing among numbers, booleans and dates, but real levels of a category.
PLACEHOLDERS = letter_cases(["None", "missing", "-", "--", "–", "—", "."])


def tidy(cell: str) -> str:
    """Without padding, and with one form of each accent and space."""
    cell = cell.strip(_PADDING)
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ").replace("\u202f", " ")


def missing_words_among(words: Iterable[str]) -> frozenset[str]:
    """The words that mean missing in a column of these tidy words. Beside EU and AS, NA is a code too."""
    others = [word for word in words if word not in MISSING_WORDS]
    are_codes = len(others) > 0 and all(map(_COUNTRY_CODE.fullmatch, others))
    return MISSING_WORDS - {"NA"} if are_codes else MISSING_WORDS
