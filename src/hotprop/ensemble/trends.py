"""How far past its last date a model can be believed.

Networks go flat where they have seen no rows. That does no harm if the answer doesn't drift with time, so
the fitted model is asked: the same rows are given times from across the training span.
"""

from dataclasses import replace

import numpy as np

from hotprop.encoding.bags import dense_part, with_bag
from hotprop.encoding.clocks import find_clocks, with_horizon
from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.table import TableEncoding
from hotprop.engines.contract import Inputs
from hotprop.formulas import Array, Floats
from hotprop.model import Model

MOMENTS, ROWS = 48, 16
MAX_CLOCKS = 10
TOLERATED_DRIFT = 0.5  # in logits, or in typical errors of a regression
# For the span since each share of it: the correlation with time that marks a trend, and that seasons miss.
WINDOWS = {0.0: 0.7, 0.5: 0.85}


def with_horizons(
    model: Model,
    encoded_by: TableEncoding | ImageEncoding,
    inputs: Inputs,
    errors: Floats | float,
    given_times: Array | None,
    is_carried_on: bool,
) -> Model:
    """With rows flagged once a trend would have left the answers behind. `inputs` are training rows."""
    encoding = model.encoding
    if (
        not (isinstance(encoding, TableEncoding) and isinstance(encoded_by, TableEncoding))
        or encoding.is_sparse
    ):
        return model
    dense = dense_part(inputs, encoding.of_blocks.dense)
    for clock in find_clocks(encoding, dense, given_times)[:MAX_CLOCKS]:
        times = clock.read(dense)
        order = np.argsort(times)
        moments = order[np.linspace(0, len(order) - 1, MOMENTS).astype(int)]
        chosen = np.tile(np.random.default_rng(0).integers(len(dense), size=ROWS), MOMENTS)
        rows = encoding.adapted(inputs[chosen], encoded_by)
        moved = dense_part(rows, encoding.embedding.dense).copy()
        moved[:, clock.inputs] = dense[moments][:, clock.inputs].repeat(ROWS, axis=0)
        rows = with_bag(moved, [rows[:, moved.shape[1] :]] if encoding.vocabularies else [])
        curves = model.logits_of_encoded(rows, threads=1).reshape(MOMENTS, ROWS, -1).mean(axis=1)
        slope = _steepest_trend(times[moments], curves / np.maximum(errors, 1e-3))
        reach = TOLERATED_DRIFT / slope if slope else None
        encoding = with_horizon(encoding, clock, times, reach, is_carried_on)
    return replace(model, encoding=encoding)


def _steepest_trend(times: Floats, curves: Floats) -> float:
    """The largest slope of any output that moves steadily and far enough, or else 0."""
    slopes = [0.0]
    for since, min_correlation in WINDOWS.items():
        first = int(since * len(times))
        x, y = (each[first:] - each[first:].mean(axis=0) for each in (times, curves))
        if not np.ptp(x):
            continue
        slope = abs(x @ y) / (x @ x)
        is_steady = slope * np.linalg.norm(x) > min_correlation * np.linalg.norm(y, axis=0)
        slopes += slope[is_steady & (slope * np.ptp(x) > TOLERATED_DRIFT)].tolist()
    return max(slopes)
