"""Columns that tell the time, and will go on rising after training: dates, years and counts of days."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hotprop.encoding.blocks import NumberBlock
from hotprop.encoding.blocks.dates import DAYS_A_YEAR
from hotprop.encoding.identifiers import words_of
from hotprop.encoding.table import TableEncoding
from hotprop.formulas import Array, Floats

CALM_YEARS = 20  # with no trend, a date is ordinary for this long; after that it is more likely a slip
ROWS_COMPARED = 256
_TIME_WORDS = re.compile("(t|time|timestamp|date|year|yr|quarter|month|week|day|period|step)s?")


class Clock(NamedTuple):
    block: NumberBlock
    feature: int
    inputs: list[int]  # the network's inputs that hold the time itself, and not its place in a cycle

    def read(self, inputs: Floats) -> Floats:
        return self.block.unscaled(self.feature, inputs[:, self.inputs[0]])


def find_clocks(encoding: TableEncoding, inputs: Floats, times: Array | None) -> list[Clock]:
    """Dates, and then numbers that are named like a time, or are in order of `times` or else of the rows."""
    rows = np.linspace(0, inputs.shape[0] - 1, ROWS_COMPARED).astype(int)
    rows = rows if times is None else np.argsort(times, kind="stable")[rows]
    clocks = []
    for block, plain, looked_up in encoding.slices:
        if not isinstance(block, NumberBlock):
            continue
        steps = np.diff(inputs[rows, plain], axis=0)
        rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
        is_ordered = (np.minimum(rises, falls) == 0) & (rises + falls > 1)
        for feature, (at, part) in enumerate(zip(block.columns, block.parts, strict=True)):
            column = encoding.columns[at]
            is_like_time = is_ordered[feature] or any(map(_TIME_WORDS.fullmatch, words_of(column.name)))
            if not part and (column.kind == "date" or (column.kind == "number" and is_like_time)):
                table = [looked_up.start + block.binned.index(feature)] if feature in block.binned else []
                clocks.append(Clock(block, feature, [plain.start + feature, *table]))
    return sorted(clocks, key=lambda clock: clock.block.kind != "date")


def with_horizon(
    encoding: TableEncoding, clock: Clock, times: Floats, reach: float | None, is_carried_on: bool
) -> TableEncoding:
    """With times flagged once they lie `reach` past these `times`. None means that they show no trend.

    When training is carried on, the new times may be too few to show the trend that the earlier ones did.
    """
    (place,) = (at for at, block in enumerate(encoding.blocks) if block.kind == clock.block.kind)
    block = encoding.blocks[place]
    assert isinstance(block, NumberBlock)
    high = block.high.copy()
    latest = times.max()
    if is_carried_on:
        high[clock.feature] = max(high[clock.feature], latest + np.ptp(times) / 2)
    if reach is not None:
        high[clock.feature] = min(high[clock.feature], latest + reach)
    elif block.kind == "date" and not is_carried_on:
        high[clock.feature] = max(high[clock.feature], latest + CALM_YEARS * DAYS_A_YEAR)
    blocks = (*encoding.blocks[:place], replace(block, high=high), *encoding.blocks[place + 1 :])
    return replace(encoding, blocks=blocks)
