"""All that blocks are fitted from, gathered chunk by chunk. Where the chunks are cut changes nothing."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from hotprop.data.cells import Text, as_text, joined
from hotprop.data.rows import sample, shuffled_sample
from hotprop.encoding.levels import SpellingCounts
from hotprop.encoding.schema import QUANTITIES, Schema
from hotprop.encoding.values import Values
from hotprop.formulas import Array, Floats

LARGEST = 1e300  # leaves room for sums and differences
SAMPLE_CELLS = 2_000_000
SAMPLE_ROWS = (1_000, 50_000)  # at least, at most
PROBE_CELLS = 40_000
PROBE_ROWS = (200, 2_000)


class Statistics:
    """Extremes, missing cells and levels are those of all rows. The sample stands in for everything else.

    `low`, `high` and `missing` have an entry for each column of the schema.
    """

    def __init__(self, schema: Schema, rows: int, batches: Iterable[tuple[Values, Array | None]]) -> None:
        """`batches` have `rows` rows in all, each with its `y_true` if that is known."""
        self.schema = schema
        self.rows = rows
        columns = schema.columns
        self.quantities = [at for at, column in enumerate(columns) if column.kind in QUANTITIES]
        self.low, self.high = np.full((2, len(columns)), np.nan)
        self.missing = np.zeros(len(columns), np.intp)
        self.missing_row = np.zeros(len(columns), np.intp)  # one in which the column is missing, if any is
        self.spellings = {
            at: SpellingCounts()
            for at, column in enumerate(columns)
            if column.kind == "category" or column.notation.has_words or len(column.notation.units) > 1
        }
        sample_size = int(np.clip(SAMPLE_CELLS // max(len(self.quantities), 1), *SAMPLE_ROWS))
        self._sample_rows = sample(rows, sample_size)
        # A small part of the sample, in random order, for which levels are kept too.
        probe_size = int(np.clip(PROBE_CELLS // len(columns), *PROBE_ROWS))
        self.probe = shuffled_sample(len(self._sample_rows), probe_size)
        self._probe_rows = self._sample_rows[np.sort(self.probe)]
        self._probed = defaultdict[int, list[Text]](list)
        self._sample = np.empty((len(self.quantities), len(self._sample_rows)))
        self._places = {at: place for place, at in enumerate(self.quantities)}
        targets = []
        first = 0
        for values, y_true in batches:
            sampled = self._add(values, first)
            if y_true is not None:
                targets.append(y_true[sampled])
            first += values.rows
        self.y_true: Array | None = np.concatenate(targets) if targets else None  # of the sample
        self.low, self.high = self.low.clip(-LARGEST, LARGEST), self.high.clip(-LARGEST, LARGEST)

    def sample(self, columns: list[int], rows: Array | slice = slice(None)) -> Floats:
        """A fresh copy, with a row for each of these quantities."""
        return self._sample[:, rows][[self._places[at] for at in columns]]

    def probed_levels(self, at: int) -> Array:
        """For each row of the probe, a number that only equal cells share."""
        return np.asarray(as_text(joined(self._probed[at])).codes[self.probe.argsort().argsort()])

    def _add(self, values: Values, first: int) -> Array:
        """Returns the chunk's rows that are in the sample."""
        start, end = self._sample_rows.searchsorted([first, first + values.rows])
        sampled = self._sample_rows[start:end] - first
        if self.quantities:
            self._add_extremes(values, first)
            taken = values.take(self.quantities, slice(None) if len(sampled) == values.rows else sampled)
            np.clip(taken.T, -LARGEST, LARGEST, out=self._sample[:, start:end])
        probed = self._probe_rows[slice(*self._probe_rows.searchsorted([first, first + values.rows]))] - first
        for at, counts in self.spellings.items():
            counts.add(text := values.levels(at))
            self._probed[at].append(Text.take(text, probed))
        return sampled

    def _add_extremes(self, values: Values, first: int) -> None:
        columns = np.array(self.quantities)
        low, high = self.low[columns], self.high[columns]
        for rows, piece in values.pieces(self.quantities):
            np.fmin(low, np.fmin.reduce(piece), out=low)
            np.fmax(high, np.fmax.reduce(piece), out=high)
            if (is_missing := np.isnan(piece)).any():
                counts = is_missing.sum(axis=0)
                self.missing[columns] += counts
                firsts = first + rows.start + is_missing.argmax(axis=0)
                self.missing_row[columns[counts > 0]] = firsts[counts > 0]
        self.low[columns], self.high[columns] = low, high
