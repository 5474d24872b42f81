"""Numbers and booleans: robust scaling, an indicator for missing cells, and positions among quantiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from hotprop.encoding.blocks.block import (
    FALSE_ALARM_SHARE,
    MIN_TELLING_ROWS,
    Block,
    GraphValues,
    allowed_false_alarms,
    are_most,
    gone_empty,
    rescaled,
)
from hotprop.encoding.blocks.knots import Knots, choose_knots, graph_positions
from hotprop.encoding.schema import Column, Schema
from hotprop.encoding.statistics import LARGEST, Statistics
from hotprop.encoding.values import Values
from hotprop.errors import require
from hotprop.formulas import Array, Floats, Value
from hotprop.formulas.embedding import Lookup
from hotprop.formulas.scaling import LIMIT, scaled

MAX_KNOTS, MIN_BINS = 12_800, 8  # in a wide table, the columns share these
UNUSUAL_SHARE = 0.1  # of a column's sizes, at each end; a changed scale puts most sizes twice as far out
FAR_SHARE = 0.009  # of ordinary sizes may be `FAR` times as far out again, so three such rows are telling
FAR = 5
MAX_WILD_CELLS = 3
MIN_RANGE_CELLS = 5  # fewer filled cells, among missing ones, show nothing of a column's range


@dataclass(frozen=True, eq=False)
class NumberBlock(Block):
    """The lists and arrays have an entry for each feature: the part `parts[i]` of column `columns[i]`.

    The plain inputs are the scaled features, and then the indicators.
    """

    KINDS: ClassVar[tuple[str, ...]] = ("number", "boolean")
    PARTS: ClassVar[dict[str, Callable[[Value], Value]]] = {}  # beside "", the value itself
    DRIFTS: ClassVar[bool] = False  # whether it is natural for new rows to lie beyond the range

    columns: list[int]
    parts: list[str]
    centre: Floats  # also stands in for a missing cell
    scale: Floats
    low: Floats  # the plausible range
    high: Floats
    small: Floats  # sizes that few cells are below, other than zero
    large: Floats  # and that few are above
    missing_share: Floats
    flags_missing: bool  # whether a missing cell is a surprise in a column that had none
    indicated: list[int]  # the features that have an indicator
    binned: list[int]  # the features that have a look-up table
    knots: list[list[float]]
    kind: str = "number"

    @classmethod
    def fit(cls, statistics: Statistics, columns: list[int], bins: int) -> Self:
        """A feature gets at most `bins` quantile bins, or no table if 0."""
        features = [(at, part) for at in columns for part in ("", *cls._parts_of(statistics, at))]
        columns = [at for at, _ in features]
        parts = [part for _, part in features]
        is_whole = np.array([not part for part in parts])
        low, high, missing = statistics.low[columns], statistics.high[columns], statistics.missing[columns]
        ordered = statistics.sample(columns)
        if any(parts):
            ordered = cls._features(ordered.T, parts).T
        ordered.sort()  # with missing cells last
        # The sample may miss every filled cell of a nearly empty column.
        ordered[:, 0] = np.where(np.isnan(ordered[:, 0]), low, ordered[:, 0])
        # A lone value may be a private one, and only its presence can be learned from.
        is_lone = low == high
        lone, step = _roughly(low[is_lone])
        ordered[is_lone] = np.where(np.isnan(ordered[is_lone]), np.nan, lone[:, None])
        low[is_lone] = high[is_lone] = lone
        filled = np.count_nonzero(ordered == ordered, axis=1)
        centre, scale, varying = _centre_and_scale(ordered, filled, high - low)

        ends = [_at_rank(ordered, rank) for rank in (0, np.minimum(1, filled - 1), filled - 2, filled - 1)]
        margin = least_margin(np.array(ends)[:, is_whole], ordered.shape[1])
        low, high = plausible_range(low, high, varying * statistics.rows / ordered.shape[1], margin)
        low[is_lone], high[is_lone] = lone - step, lone + step
        is_unbounded = ~is_whole | ((missing > 0) & (statistics.rows - missing < MIN_RANGE_CELLS))
        low[is_unbounded], high[is_unbounded] = -LARGEST, LARGEST
        lone_rows = np.unique(statistics.missing_row[columns][missing == 1])

        steps = np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)
        binned = np.flatnonzero((steps >= 2) & (bins > 0)).tolist()
        bins = min(bins, max(MAX_KNOTS // max(len(binned), 1), MIN_BINS))
        return cls(
            columns,
            parts,
            centre,
            scale,
            low,
            high,
            *cls._usual_sizes(ordered),
            missing_share=missing / statistics.rows,
            flags_missing=len(lone_rows) <= allowed_false_alarms(statistics.rows),
            indicated=np.flatnonzero((missing > 0) & is_whole).tolist(),
            binned=binned,
            knots=[choose_knots(ordered[at, : filled[at]], bins).tolist() for at in binned],
        )

    @property
    def width(self) -> int:
        return len(self.columns) + len(self.indicated)

    @property
    def lookups(self) -> list[Lookup]:
        return [Lookup(len(each), ordered=True) for each in self.knots]

    def origins(self) -> tuple[list[int], list[int]]:
        columns = self.columns
        return [*columns, *(columns[at] for at in self.indicated)], [columns[at] for at in self.binned]

    def transform(self, values: Values, inputs: Floats, positions: Floats) -> None:
        count = len(self.columns)
        for rows, x in values.pieces(self.columns):
            x = self._features(x, self.parts) if self.PARTS else x
            is_missing = np.isnan(x)
            np.copyto(x, self.centre, where=is_missing)
            with np.errstate(over="ignore"):
                inputs[rows, :count] = scaled(x, self.centre, self.scale)
            if self.indicated:
                inputs[rows, count:] = is_missing.take(self._indicated, axis=1)
            if self.binned:
                positions[rows] = self._knots.positions(x.T.take(self._binned, axis=0)).T

    def unscaled(self, feature: int, inputs: Floats) -> Floats:
        """A feature's values, from the plain inputs that they gave."""
        x = inputs.astype(np.float64)
        z = x / np.sqrt(np.maximum(1 - x * x / LIMIT**2, 1e-7))
        return np.asarray(self.centre[feature] + self.scale[feature] * z)

    def graph(self, values: GraphValues) -> tuple[list[Value], list[Value]]:
        x: Value = values.take(self.columns)
        x = self._features(x, self.parts) if self.PARTS else x
        is_missing: Value = np.isnan(x)
        x = np.where(is_missing, self.centre, x)
        inputs = [scaled(x, self.centre, self.scale)]
        inputs += [is_missing.columns(self.indicated)] if self.indicated else []
        return inputs, [graph_positions(x.columns(self.binned), self.knots)] if self.binned else []

    def unfamiliar(self, values: Values) -> Array:
        flagged = np.zeros(values.rows, bool)
        for rows, x in values.pieces(self.columns):
            flagged[rows] = self._is_unfamiliar(x, slice(None)).any(axis=1)
        return flagged

    def changes(self, values: Values, rows: Array) -> list[str]:
        if len(rows) < MIN_TELLING_ROWS:
            return []
        x = values.take(self.columns, rows)
        sizes = abs(x)
        is_counted = sizes > 0
        signs = [
            np.isnan(x),
            (x < self.low) | (x > self.high),
            is_counted & (sizes < self.small),
            sizes > self.large,
            is_counted,
        ]
        tallies = np.add.reduce(np.array(signs).view(np.uint8), axis=1, dtype=np.intp)
        counts, counted = tallies[:-1], tallies[-1]
        if not ((counts >= MIN_TELLING_ROWS) & (2 * counts > counted)).any():
            return []
        missing, outside = counts[:2]
        far = np.array([is_counted & (sizes < self.small / FAR), sizes / FAR > self.large]).sum(axis=1)
        is_rescaled = are_most(counts[2:], counted, UNUSUAL_SHARE) | are_most(far, counted, FAR_SHARE)
        is_moved = are_most(outside, len(rows) - missing, UNUSUAL_SHARE) & ~is_rescaled.any(axis=0)
        names = [values.schema.columns[at].name for at in self.columns]
        found = [
            gone_empty(names[at]) for at in np.flatnonzero(are_most(missing, len(rows), self.missing_share))
        ]
        found += [rescaled(names[at], bool(is_larger)) for is_larger, at in np.argwhere(is_rescaled)]
        if not self.DRIFTS:
            found += [
                f"Column {names[at]!r} lies well outside its training range in most of these rows."
                for at in np.flatnonzero(is_moved)
            ]
        return found

    def notes(self, statistics: Statistics) -> dict[int, str]:
        notes: dict[int, str] = {}
        facts = (
            each[self.columns].tolist() for each in (statistics.low, statistics.high, statistics.missing)
        )
        for at, part, low, high, missing in zip(self.columns, self.parts, *facts, strict=True):
            column = statistics.schema.columns[at]
            if part:
                notes[at] += f"; {part}"
            else:
                span = f"{self._shown(column, low)} to {self._shown(column, high)} {column.notation.units[0]}"
                notes[at] = span.rstrip() if low < high else "one value"
                if missing:
                    notes[at] += f"; {missing:,} missing" + " or words" * column.notation.has_words
        return notes

    def check(self, schema: Schema) -> None:
        count = len(self.columns)
        require(
            all(at >= 0 and schema.columns[at].kind in self.KINDS for at in self.columns),
            "a column is misread",
        )
        require(0 < count == len(self.parts) and set(self.parts) <= {"", *self.PARTS}, "a part is unknown")
        arrays = [self.centre, self.scale, self.low, self.high, self.small, self.large, self.missing_share]
        require(
            np.shape(arrays) == (len(arrays), count)
            and np.isfinite(np.array(arrays)).all()
            and (self.scale > 0).all(),
            "the columns' scales are impossible",
        )
        require(all(0 <= at < count for at in self.indicated + self.binned), "an index is out of range")
        require(len(self.knots) == len(self.binned), "a column has no knots")
        for each in self.knots:
            is_ordered = all(-math.inf < a < b < math.inf for a, b in pairwise(each))
            require(len(each) > 1 and is_ordered, "knots are out of order")

    def _is_unfamiliar(self, x: Floats, features: Any) -> Array:
        is_outside = (x < self.low[features]) | (x > self.high[features])
        if self.flags_missing:
            is_outside |= np.isnan(x) & (self.missing_share[features] == 0)
        return np.asarray(is_outside)

    @classmethod
    def _parts_of(cls, statistics: Statistics, at: int) -> list[str]:
        return []

    @classmethod
    def _features(cls, x: Value, parts: list[str]) -> Value:
        each = (x[:, at : at + 1] for at in range(len(parts)))
        return np.hstack(
            [cls.PARTS[part](value) if part else value for value, part in zip(each, parts, strict=True)]
        )

    @staticmethod
    def _usual_sizes(ordered: Floats) -> tuple[Floats, Floats]:
        sizes = abs(ordered[:, :: max(ordered.shape[1] // 500, 1)])
        sizes[sizes == 0] = np.nan
        sizes.sort()
        counts = np.count_nonzero(sizes == sizes, axis=1)
        small, large = (_quantile(sizes, counts, share) for share in (UNUSUAL_SHARE, 1 - UNUSUAL_SHARE))
        is_known = counts >= 1 / UNUSUAL_SHARE
        return np.where(is_known, small / 2, 0), np.where(is_known, 2 * large, LARGEST)

    @staticmethod
    def _shown(column: Column, value: float) -> str:
        if column.kind == "boolean":
            return str(bool(value)).lower()
        return f"{value:.12g}" if value % 1 == 0 else f"{value:.6g}"

    @cached_property
    def _knots(self) -> Knots:
        return Knots(self.knots)

    @cached_property
    def _indicated(self) -> Array:
        return np.array(self.indicated)

    @cached_property
    def _binned(self) -> Array:
        return np.array(self.binned)


def least_margin(ends: Floats, rows: int) -> float:
    """The margin, in lengths of a column's range, that few ordinary rows pass in any of the columns.

    `ends` holds each column's two lowest and two highest values. Had the row with an extreme been left out
    of training, it would have passed the range by a known share. The margin is what few rows would have
    passed. It is scaled up from a lower rank, as for the heaviest of tails, so that wild cells don't set it.
    """
    lowest, next_lowest, next_highest, highest = ends
    beyond = np.concatenate([next_lowest - lowest, highest - next_highest])
    others = np.concatenate([highest - next_lowest, next_highest - lowest])
    with np.errstate(over="ignore"):
        shares = np.sort(beyond[others > 0] / others[others > 0])[::-1]
    allowed = FALSE_ALARM_SHARE * (rows + 1)
    rank = math.ceil(allowed) + MAX_WILD_CELLS
    return float(shares[rank - 1] * rank / allowed) if rank <= len(shares) else 0.0


def plausible_range(low: Floats, high: Floats, varying_rows: Array, margin: float) -> tuple[Floats, Floats]:
    """The training range with a margin, which is wider when few rows showed how far the column can go."""
    with np.errstate(over="ignore"):
        shares = np.maximum(0.5 + 50 / np.maximum(varying_rows, 1), min(margin, 1e6))
        margins = np.maximum(high - low, 1e-9 * abs(high)) * shares
    return np.maximum(low - margins, -LARGEST), np.minimum(high + margins, LARGEST)


def _roughly(x: Floats) -> tuple[Floats, Floats]:
    """To two significant digits, and the size of the second."""
    step = 10.0 ** (np.floor(np.log10(np.where(abs(x) > 1 / LARGEST, abs(x), 1))) - 1)
    return np.rint(x / step) * step, step


def _centre_and_scale(ordered: Floats, filled: Array, span: Floats) -> tuple[Floats, Floats, Array]:
    """The median, the interquartile range, and how many values differ from the median."""
    lower, centre, upper = (_quantile(ordered, filled, share) for share in (0.25, 0.5, 0.75))
    scale = upper - lower
    # Where one value fills a quartile, the spread of the other values says more.
    tied = np.flatnonzero((lower == centre) | (upper == centre))
    varying = np.count_nonzero((ordered < centre[:, None]) | (ordered > centre[:, None]), axis=1)
    distance = np.sort(np.nan_to_num(abs(ordered[tied] - centre[tied, None])), axis=1)[:, ::-1]
    scale[tied] = np.maximum(scale[tied], _quantile(distance, varying[tied], 0.5))
    return centre, np.where(scale > 0, scale, np.where(span > 0, span, np.maximum(abs(centre), 1))), varying


def _quantile(ordered: Floats, counts: Array, share: float) -> Floats:
    """For each row, the value that lies `share` of the way through its first `counts` values."""
    return _at_rank(ordered, np.rint(share * (counts - 1)).astype(np.intp))


def _at_rank(ordered: Floats, ranks: Array | int) -> Floats:
    return ordered[np.arange(len(ordered)), np.maximum(ranks, 0)]
