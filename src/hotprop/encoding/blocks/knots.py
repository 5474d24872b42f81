"""A number's position among knots at its column's quantiles: `np.interp(x, knots, arange(len(knots)))`."""

import numpy as np

from hotprop.formulas import Floats, Value


def choose_knots(ordered: Floats, bins: int) -> Floats:
    """At most `bins + 1` of a column's sorted values, at even steps of rank."""
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] > ordered[:-1], [True]]))
    distinct = ordered[edges[:-1]]
    if len(distinct) <= bins + 1:
        return distinct
    # A value that fills many rows, often 0, would otherwise use up the knots that the others need.
    rank = np.cumsum(np.minimum(edges[1:] - edges[:-1], len(ordered) // bins))
    chosen = np.zeros(len(distinct), bool)
    chosen[rank.searchsorted(np.arange(bins + 1) * rank[-1] // bins)] = True
    return distinct[chosen]


class Knots:
    """Positions in many columns at once, without branches."""

    def __init__(self, knots: list[list[float]]) -> None:
        bins = max(map(len, knots)) - 1
        starts, widths = _padded(knots, bins)
        self.first, self.last = (np.array([[column[end]] for column in knots]) for end in (0, -1))
        self.inner = starts.T[1:, :, None].copy()
        self.starts, self.widths = starts.ravel(), widths.ravel()
        self.offsets = np.arange(len(knots))[:, None] * bins
        self.counter = np.min_scalar_type(bins + 1)

    def positions(self, x: Floats) -> Floats:
        """`x` has a row for each column."""
        x = np.minimum(np.maximum(x, self.first), self.last)
        index = np.add.reduce((x >= self.inner).view(np.uint8), axis=0, dtype=self.counter)
        flat = index + self.offsets
        return index + (x - self.starts.take(flat)) / self.widths.take(flat)  # type: ignore[no-any-return]


def graph_positions(x: Value, knots: list[list[float]]) -> Value:
    """The same in an ONNX graph, by bisection. Here `x` has a column for each column."""
    halvings = (max(map(len, knots)) - 2).bit_length()
    starts, widths = _padded(knots, 2**halvings)
    x = np.clip(x, starts[:, 0], np.array([column[-1] for column in knots]))
    first = np.arange(len(knots)) * 2**halvings
    index: Value = x.builder.constant(first)
    for step in 2 ** np.arange(halvings)[::-1]:
        index = np.where(x >= (index + step).picks(starts.ravel()), index + step, index)
    return index - first + (x - index.picks(starts.ravel())) / index.picks(widths.ravel())


def _padded(knots: list[list[float]], bins: int) -> tuple[Floats, Floats]:
    """Each column's bins' starts and widths. Those that it lacks start at infinity."""
    starts, widths = np.full((2, len(knots), bins), np.inf)
    for at, column in enumerate(knots):
        starts[at, : len(column) - 1] = column[:-1]
        widths[at, : len(column) - 1] = np.diff(column)
    return starts, widths
