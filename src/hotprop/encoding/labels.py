"""Labels as text: which spellings are one class, whether they are classes at all, and finding them again."""

import difflib
from collections.abc import Callable
from typing import Any

import numpy as np

from hotprop import grammar
from hotprop.data.cells import Text
from hotprop.encoding.levels import UNSEEN, Matcher, SpellingCounts, value_of
from hotprop.errors import LabelError
from hotprop.formulas import Array
from hotprop.grammar.numbers import ZERO_PADDED
from hotprop.wording import listed, warn

MAX_NUMBERED_CLASSES = 30  # whole numbers with more values than this are amounts
MIN_ROWS_A_CLASS = 5  # on average


def usual_spellings(counts: SpellingCounts) -> list[str]:
    """One for each class. Ways to write one label, such as Yes and yes or 1 and 1.0, become the commonest."""
    levels = counts.levels(are_labels=True)
    usual: dict[object, str] = {}
    for spelling in sorted(counts.rows, key=lambda spelling: (-counts.rows[spelling], spelling)):
        whole = None if counts.is_declared else whole_number(levels[spelling])
        label = usual.setdefault(levels[spelling] if whole is None else whole, spelling)
        if grammar.tidy(label) != grammar.tidy(spelling):
            warn(f"The label {spelling!r} is read as {label!r}.")
    return list(usual.values())


def classes_in_file(counts: SpellingCounts, keep_spelling: bool) -> Array:
    """Sorted, and typed if all are whole numbers or booleans, unless 1.0 and TRUE keep their spelling."""
    labels = list(map(grammar.tidy, usual_spellings(counts)))
    numbers = [number for number in map(whole_number, labels) if number is not None and abs(number) < 2**63]
    if len(numbers) < len(labels):
        return np.array(sorted(labels), object)
    if keep_spelling and labels != list(map(str, numbers)):
        return np.array(labels, object)[np.argsort(numbers)]
    are_booleans = all(grammar.parse(label).kind == "boolean" for label in labels)
    return np.sort(np.array(numbers, bool if are_booleans else np.int64))


def refuse_fractions(name: str, classes: Array) -> None:
    meanings = [grammar.parse(str(label)) for label in classes.tolist()]
    are_numbers = all(each.kind == "number" and not each.unit for each in meanings)
    if are_numbers and any(each.value % 1 > 0 for each in meanings):
        raise LabelError(f"The target {name!r} holds fractions; to predict numbers, use a regressor.")


def whole_number(label: object) -> int | None:
    """What 1, 1.0 and TRUE have in common. A code such as 007 is no number."""
    value = None if ZERO_PADDED.fullmatch(str(label)) else value_of(str(label))
    return int(value) if isinstance(value, int | float) and value % 1 == 0 else None


def are_classes(name: object, counts: SpellingCounts, most_numbered: int = MAX_NUMBERED_CLASSES) -> bool:
    """Whether a target whose task is not given holds classes, and not amounts."""
    rows = counts.rows.total()
    meanings = {spelling: grammar.parse(spelling) for spelling in counts.rows}
    words = [spelling for spelling, meaning in meanings.items() if meaning.kind != "number"]
    word_rows = sum(counts.rows[word] for word in words)
    if word_rows > rows / 20:  # fewer are slips among numbers, and are then named
        if len(meanings) > max(MAX_NUMBERED_CLASSES, rows / 2):
            raise LabelError(
                f"The target {name!r} is text, such as {words[0]!r}, and differs in most rows, so it holds "
                'neither classes nor numbers. Choose another `target`, or pass `task="classification"`.'
            )
        return True
    if any(ZERO_PADDED.fullmatch(spelling.strip()) for spelling in meanings):
        return True
    values = {meaning.value for meaning in meanings.values() if meaning.kind == "number"}
    is_few = len(values) <= max(2, min(most_numbered, rows / MIN_ROWS_A_CLASS))
    return is_few and all(value % 1 == 0 for value in values)


def class_indices(labels: Text, classes: Array, subject: Callable[[int], str]) -> Array:
    """Each row's index among `classes`. `subject` names a row's label, to begin a message."""
    known: list[Any] = classes.tolist()
    matcher = Matcher({str(label): index for index, label in enumerate(known)})
    indices = np.array(matcher.find(labels.spellings), np.intp)[labels.codes]
    if (is_unknown := indices == UNSEEN).any():
        row = int(is_unknown.argmax())
        label = labels.spellings[labels.codes[row]]
        near = difflib.get_close_matches(label, list(map(str, known)), 1, 0.75)
        raise LabelError(
            f"{subject(row)} {label!r} is not one of the model's classes, {listed(known)}. "
            + "".join(f"Is it {each!r}, spelt another way? " for each in near)
            + f"{is_unknown.sum():,} of {len(indices):,} labels are unknown. Spell them as in training."
        )
    return indices
