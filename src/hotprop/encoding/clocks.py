"""Columns that tell the time, and will go on rising after training: dates, years and counts of days."""

import re
from dataclasses import replace
from typing import NamedTuple

from hotprop.encoding.blocks import NumberBlock
from hotprop.encoding.blocks.dates import DAYS_A_YEAR
from hotprop.encoding.identifiers import words_of
from hotprop.encoding.table import TableEncoding
from hotprop.formulas import Floats

CALM_YEARS = 20  # with no trend, a date is ordinary for this long; after that it is more likely a slip
_TIME_WORDS = re.compile("t|time|timestamp|date|year|yr|quarter|month|week|day|period|step")


class Clock(NamedTuple):
    block: NumberBlock
    feature: int
    inputs: list[int]  # the network's inputs that hold the time itself, and not its place in a cycle

    def read(self, inputs: Floats) -> Floats:
        return self.block.unscaled(self.feature, inputs[:, self.inputs[0]])


def find_clocks(encoding: TableEncoding) -> list[Clock]:
    """Dates come first."""
    clocks = []
    for block, plain, looked_up in encoding.slices:
        if not isinstance(block, NumberBlock):
            continue
        for feature, (at, part) in enumerate(zip(block.columns, block.parts, strict=True)):
            column = encoding.columns[at]
            is_named = column.kind == "number" and any(map(_TIME_WORDS.fullmatch, words_of(column.name)))
            if not part and (column.kind == "date" or is_named):
                table = [looked_up.start + block.binned.index(feature)] if feature in block.binned else []
                clocks.append(Clock(block, feature, [plain.start + feature, *table]))
    return sorted(clocks, key=lambda clock: clock.block.kind != "date")


def with_horizon(encoding: TableEncoding, clock: Clock, latest: float, reach: float | None) -> TableEncoding:
    """With times flagged once they lie `reach` past the `latest`. None means that there is no trend."""
    (place,) = (at for at, block in enumerate(encoding.blocks) if block.kind == clock.block.kind)
    block = encoding.blocks[place]
    assert isinstance(block, NumberBlock)
    high = block.high.copy()
    if reach is not None:
        high[clock.feature] = min(high[clock.feature], latest + reach)
    elif block.kind == "date":
        high[clock.feature] = max(high[clock.feature], latest + CALM_YEARS * DAYS_A_YEAR)
    blocks = (*encoding.blocks[:place], replace(block, high=high), *encoding.blocks[place + 1 :])
    return replace(encoding, blocks=blocks)
