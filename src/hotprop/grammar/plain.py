"""The plain part of the grammar: all that an exported graph can read. ONNX takes these same patterns."""

import re
from functools import cache

from hotprop.grammar.meaning import Meaning
from hotprop.grammar.words import MISSING_WORDS, PLACEHOLDERS, letter_cases, tidy

NUMBER = r"[-+]?([0-9]{1,99}([MARK][0-9]{0,99})?|[MARK][0-9]{1,99})([eE][-+]?[01]?[0-9]{1,2})?"
MISSING = MISSING_WORDS | PLACEHOLDERS
BOOLEANS = dict.fromkeys(letter_cases(["true"]), 1.0) | dict.fromkeys(letter_cases(["false"]), 0.0)
SPACES = " \u00a0\u202f"
MAX_GROUPS = 5  # of thousands
CURRENCY = "[A-Z]{0,2}[$¢£¥₠-₿]|USD|EUR|GBP|CHF|INR|JPY|CAD|AUD"

_MONTH_NAMES = ["january", "february", "march", "april", "may", "june", "july", "august", "september",
                "october", "november", "december"]  # fmt: skip
MONTHS = {
    spelling: float(number)
    for number, name in enumerate(_MONTH_NAMES, 1)
    for spelling in sorted(letter_cases([name[:3], name[:4], name]))
}
MONTH = f"({'|'.join(MONTHS)})"
WEEKDAY = "(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*,? "

_YEAR = "[1-9][0-9]{3}"
_ANY_YEAR = f"({_YEAR}|[0-9]{{2}})"
_FIELD = "[0-9]{1,2}"
_MARK = "[-/., ] ?"
YEAR_FIRST = f"{_YEAR}{_MARK}({_FIELD}|{MONTH}){_MARK}{_FIELD}"
_NAMED_MONTH_FIRST = f"{MONTH}{_MARK}{_FIELD}{_MARK}{_ANY_YEAR}"
NAMED_MONTH_SECOND = f"{_FIELD}{_MARK}{MONTH}{_MARK}{_ANY_YEAR}"
YEAR_LAST = f"{_FIELD}{_MARK}{_FIELD}{_MARK}{_ANY_YEAR}"
YEAR_AND_MONTH = f"{_YEAR}([-/][0-9]{{2}}|{_MARK}{MONTH})"
MONTH_AND_YEAR = f"({_FIELD}/|{MONTH}{_MARK}){_YEAR}"
QUARTER = f"{_YEAR}[- ]?Q[1-4]"
WEEK = "/".join([f"{_YEAR}-[0-9]{{2}}-[0-9]{{2}}"] * 2)  # its first and last days, as pandas writes it

_ZONE = "( ?(Z|UTC|GMT)?([-+][0-9]{2}(:?[0-9]{2}){0,2})?)"
_MINUTES = r":[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?"
_HALF = " ?[AaPp][Mm]"
_CLOCK = f"([0-9]{{1,3}}{_MINUTES}|(0?[0-9]|1[0-2]){_MINUTES}{_HALF}){_ZONE}"
TIME = f"{_CLOCK}|(0?[0-9]|1[0-2]){_HALF}"
_DAY = f"({WEEKDAY})?({YEAR_FIRST}|{_NAMED_MONTH_FIRST}|{NAMED_MONTH_SECOND}|{YEAR_LAST})"
_ISO = f"{_YEAR}[-/.]{_FIELD}[-/.]{_FIELD}T{_CLOCK}"
DATE = f"{_ISO}|{_DAY}(,? {_CLOCK})?|{YEAR_AND_MONTH}|{MONTH_AND_YEAR}|{QUARTER}|{WEEK}"
BARE_NUMBER = r"[0-9]{1,99}(\.[0-9]{0,99})?"


def number(marks: str, before: str = "", after: str = "") -> str:
    """Numbers with one of these decimal marks: bare, or with a unit that fits `before` or `after`."""
    digits = f"({'|'.join(map(_digits, marks))})"
    space = f"[{SPACES}]?"
    amount = f"{digits}{space}({after})" if after else f"{digits}({space}%)?"
    amount += f"|({before}){space}{digits}" if before else ""
    forms = [f"[-+−]?({amount})", rf"\(({amount})\)"]
    if before:
        forms.append(f"({before}){space}[-−]{digits}")
    if not after:
        forms.append(f"[-+]?{digits}[eE][-+]?[01]?[0-9]{{1,2}}")
    return f"{space}({'|'.join(forms)}){space}"


def _digits(mark: str) -> str:
    groups = [rf"[{SPACES}'’][0-9]{{3}}", r"\.[0-9]{3}" if mark == "," else ",[0-9]{3}"]
    whole = "|".join(f"({group}){{1,{MAX_GROUPS}}}" for group in groups)
    whole += "|(,[0-9]{2}){1,4},[0-9]{3}" * (mark == ".")  # as in India
    return f"([0-9]{{1,99}}|[1-9][0-9]{{0,2}}({whole}))([{mark}][0-9]{{0,99}})?|[{mark}][0-9]{{1,99}}"


_UNIT = "[A-Za-z]|[A-Za-z°µμ/]([A-Za-z°/·. ]{0,10}[A-Za-z°23²³])\\.?|°"
_WITH_UNIT = number(".,", CURRENCY, f"{CURRENCY}|{_UNIT}")
VALUE = f"{number('.,')}|{_WITH_UNIT}|{DATE}|{TIME}"
# Other text like this may be a value to the whole grammar, so a graph must not take it for a word.
MAYBE_VALUE = "[^a-zA-Z<>+]*[1-9]([^a-zA-Z<>+0-9]*[0-9]){4}[^a-zA-Z<>+]*"

_PATTERNS = {
    "number": number(".,"),
    "unit": _WITH_UNIT,
    "date": DATE,
    "time": TIME,
    "word": f"{VALUE}|{MAYBE_VALUE}",
}
_DIGIT = re.compile("[0-9]")
_SHORT_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")


def is_plain(cell: str, meaning: Meaning) -> bool:
    cell = cell.strip(" ")
    if meaning.kind == "number" and _SHORT_NUMBER.fullmatch(cell):
        return True
    if meaning.kind == "word":
        return cell == tidy(cell) and not (_DIGIT.search(cell) and _pattern("word").fullmatch(cell))
    if meaning.kind in _PATTERNS:
        return bool(_pattern("unit" if meaning.unit else meaning.kind).fullmatch(cell))
    return cell in MISSING or cell in BOOLEANS


@cache
def _pattern(kind: str) -> re.Pattern[str]:
    """Compiled when first needed, which takes longer than reading a small table."""
    return re.compile(_PATTERNS[kind])
