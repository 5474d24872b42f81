"""Finding the column that a person means."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral

from hotprop.errors import DataError
from hotprop.wording import listed

Name = str | int


def folded(name: Name) -> str:
    """A name without the differences that people overlook: case, spacing, quotes and forms of characters."""
    name = re.sub("^'(.+)'$", r"\1", str(name))
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def match_columns(wanted: Sequence[Name], names: Sequence[Name], known: Collection[Name] = ()) -> list[int]:
    """Where each wanted name lies among `names`: exactly or, if that leaves one candidate, loosely.

    A name in `known` belongs to another column, so it is never a candidate.
    """
    exact = {str(name): at for at, name in enumerate(names)}
    if all(str(name) in exact for name in wanted):
        return [exact[str(name)] for name in wanted]
    taken = set(map(str, (*wanted, *known)))
    spare: dict[str, list[int]] = {}
    for spelling, at in exact.items():
        if spelling not in taken:
            spare.setdefault(folded(spelling), []).append(at)

    def find(name: Name) -> int:
        if str(name) in exact:
            return exact[str(name)]
        candidates = spare.pop(folded(name), [])
        if len(candidates) == 1:
            return candidates[0]
        candidates = candidates or [
            spare[key][0] for key in difflib.get_close_matches(folded(name), spare, 1)
        ]
        guesses = " or ".join(repr(names[at]) for at in candidates)
        repair = f"Did you mean {guesses}?" if guesses else f"The columns are {listed(names)}."
        raise DataError(f"Column {name!r} is missing. {repair}")

    return list(map(find, wanted))


def find_column(reference: Name, names: Sequence[Name]) -> int:
    """The column with that name, or else at that position.

    An integer counts from 0, as Python does. Digits in text count from 1, as a spreadsheet's user does.
    """
    if isinstance(reference, Integral):
        if reference in names:
            return list(names).index(reference)
        position = int(reference)
        first = 0
    elif re.fullmatch("-?[0-9]{1,9}", str(reference)) and str(reference) not in map(str, names):
        position = int(reference)
        first = 1
    else:
        return match_columns([reference], names)[0]
    if not (first <= position < first + len(names) or -len(names) <= position < 0):
        raise DataError(
            f"There is no column {position}. Positions run from {first} to {first + len(names) - 1}, "
            "and -1 is the last."
        )
    return position - first if position >= 0 else len(names) + position


def find_columns(references: Name | Iterable[Name], names: Sequence[Name]) -> list[int]:
    """As `find_column`, but text may also be a pattern such as "Class*", or a list such as "a,b"."""
    if isinstance(references, str | Integral):
        references = [references]
    assert isinstance(references, Iterable)
    return list(dict.fromkeys(at for reference in references for at in _meant(reference, names)))


def _meant(reference: Name, names: Sequence[Name]) -> list[int]:
    try:
        return [find_column(reference, names)]
    except DataError:
        if not isinstance(reference, str):
            raise
        if "," in reference:
            return find_columns(reference.split(","), names)
        pattern = reference.casefold()
        if found := [
            at for at, name in enumerate(names) if fnmatch.fnmatchcase(str(name).casefold(), pattern)
        ]:
            return found
        raise
