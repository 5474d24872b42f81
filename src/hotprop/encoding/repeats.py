"""Columns that name a patient, a customer or the like, whose rows should be held out together."""

from collections.abc import Iterator

import numpy as np

from hotprop.encoding.identifiers import is_named_id, words_of
from hotprop.encoding.values import Values
from hotprop.wording import listed

MIN_GROUPS = 20  # fewer are kinds of thing, which new rows will share
MIN_MEAN_ROWS = 1.5
_SUBJECTS = {
    "patient",
    "subject",
    "participant",
    "person",
    "user",
    "customer",
    "client",
    "speaker",
    "session",
}
_LABELS = {"no", "nr", "num", "number", "code", "key", "name"}


def repeated_ids(values: Values) -> Iterator[str]:
    names = []
    for at, column in enumerate(values.schema.columns):
        words = set(words_of(column.name))
        is_named = is_named_id(column.name) or (words & _SUBJECTS and words <= _SUBJECTS | _LABELS)
        if is_named and column.kind in ("number", "category"):
            if column.kind == "number":
                numbers = values.quantity(at).values
                cells = numbers[numbers % 1 == 0]
            else:
                text = values.levels(at)
                cells = text.codes[text.is_filled()]
            if MIN_GROUPS <= len(np.unique(cells)) <= len(cells) / MIN_MEAN_ROWS:
                names.append(column.name)
    if names:
        yield (
            f"Several rows share each value of {listed(names)}, so held-out rows have relatives in training. "
            "If the model is for new values of it, the scores are too good: give it as `groups`."
        )
