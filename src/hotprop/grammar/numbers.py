"""The grammar of numbers: signs, either decimal mark, thousands, exponents, currencies and units."""

import re
import unicodedata
from math import nan

from hotprop.grammar.meaning import Meaning

MAX_EXACT = 2**53  # whole numbers beyond this lose digits as floats
_CURRENCY_CODES = (
    "USD|EUR|GBP|CHF|INR|JPY|CAD|AUD|NZD|SGD|HKD|CNY|RMB|KRW|"
    "SEK|NOK|DKK|PLN|CZK|HUF|RUB|BRL|MXN|ZAR|AED|IDR|PKR"
)
CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢£¥₠-₿]|{_CURRENCY_CODES}|(?:Rs|Rp|kr)\.?)"
ZERO_PADDED = re.compile("0[0-9]+")
AMBIGUOUS = r"[-+]?[1-9][0-9]{0,2}MARK[0-9]{3}"  # the mark may stand between thousands

_SPACING = "[ '’]"
_SPACED = f"(?:{_SPACING}[0-9]{{3}})+"
_DIGITS = {  # India groups all but the last three digits in twos
    ".": rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:(?:,[0-9]{{2,3}})*,[0-9]{{3}}|{_SPACED}))(?:\.[0-9]*)?",
    ",": rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:(?:\.[0-9]{{3}})+|{_SPACED}))(?:,[0-9]*)?",
}
_READINGS = [
    (re.compile(_DIGITS[mark]).fullmatch, str.maketrans(mark, ".", f"{thousands} '’"))
    for mark, thousands in (".,", ",.")
]
_UNIT_SIGN = r"(?:[^\W\d_]|[°‰/$¢£¥₠-₿])"
# A digit belongs to a unit only as a power or in a ratio, as in m2, l/100km and x10^9/L.
_UNIT_DIGITS = r"(?:/|\^-?|x|out of )[0-9][0-9.]*"
_UNIT = (
    rf"(?!/[0-9]|x(?!10\^)[0-9])(?=[(\"']|{_UNIT_SIGN})(?!.{{25}})"
    rf"(?:{_UNIT_DIGITS}|{_UNIT_SIGN}|[23](?=[/)]|$)|[·. ()])*|[\"']"
)
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<currency>{CURRENCY}) ?(?P<late_sign>[-+]?))?"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,]|{_SPACING}(?=[0-9]{{3}}))*)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?: ?(?P<percent>%)| ?(?P<unit>{CURRENCY}|{_UNIT}))?"
)
_NEGATIVE = re.compile(r"\((.+)\)|(.*[0-9])-")  # as accountants write it
_INFINITE = re.compile(r"(?i)[-+]?inf(inity)?")
_MINUS_SIGNS = str.maketrans("−–", "--")


def parse_number(cell: str, with_unit: bool = True) -> Meaning | None:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_MINUS_SIGNS)
    if cell[-1] in ")-" and (negative := _NEGATIVE.fullmatch(cell)):
        cell = "-" + (negative[1] or negative[2])
    if not (match := _NUMBER.fullmatch(cell)):
        return Meaning("number", float(cell), float(cell)) if _INFINITE.fullmatch(cell) else None
    sign, currency, late_sign, digits, exponent, percent, unit = match.groups("")
    if (unit and not with_unit) or (exponent and percent) or (sign and late_sign):
        return None
    sign += late_sign
    exponent = "e-2" if percent else exponent
    first, second = (
        float(sign + digits.translate(plainly) + exponent) if fits(digits) else nan
        for fits, plainly in _READINGS
    )
    if first != first and second != second:
        return None
    return Meaning("number", first, second, _unit_key(currency + unit))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(CURRENCY, unit, re.IGNORECASE))


def _unit_key(unit: str) -> str:
    """Letter case tells m from M, but not kg from KG."""
    return unit.rstrip(". ").lower() if len(unit) > 1 else unit
