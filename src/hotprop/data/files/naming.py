"""Names for a file's columns."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from hotprop.data.files.limits import check_width
from hotprop.data.files.options import Request
from hotprop.data.names import folded
from hotprop.errors import DataError


def names_from_header(header: Sequence[str], request: Request) -> list[str]:
    """Distinct names, spelt as in training. A blank one is its position; a repeat of x is x_2."""
    check_width(len(header))
    given = [" ".join(unicodedata.normalize("NFC", n).split()) or str(i) for i, n in enumerate(header, 1)]
    taken = set(given)
    repeats: Counter[str] = Counter()
    names = []
    for name in given:
        repeats[name] += 1
        while repeats[name] > 1 and f"{name}_{repeats[name]}" in taken:
            repeats[name] += 1
        names.append(name if repeats[name] == 1 else f"{name}_{repeats[name]}")
        taken.add(names[-1])
    known = set(request.known_names)
    absent = {folded(name): name for name in sorted(known - taken)}
    keys = {name: folded(name) for name in names if absent and name not in known}
    claims = Counter(keys.values())
    respelt = {name: absent[key] for name, key in keys.items() if key in absent and claims[key] == 1}
    return [respelt.get(name, name) for name in names]


def names_by_position(width: int, request: Request) -> list[str]:
    """Names for a file with no header: those of training if there was one, else "1", "2", ..."""
    check_width(width)
    if not (request.trained.names or request.inputs):
        return [str(position) for position in range(1, width + 1)]
    orders = request.column_orders()
    for names in orders:
        if len(names) == width:
            return names
    raise DataError(
        f"It has no header and {width} columns, but the model takes {len(orders[1])}, "
        f"or {len(orders[0])} with the target. Add a header row, so that columns are matched by name."
    )
