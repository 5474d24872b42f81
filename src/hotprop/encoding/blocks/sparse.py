"""A sparse matrix: every column is a number, scaled about zero so that zeros stay zeros."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hotprop.encoding.blocks.block import MIN_TELLING_ROWS, allowed_false_alarms, are_most, rescaled
from hotprop.encoding.blocks.numbers import UNUSUAL_SHARE, NumberBlock, least_margin, plausible_range
from hotprop.encoding.schema import Schema
from hotprop.encoding.statistics import LARGEST
from hotprop.encoding.values import Values
from hotprop.errors import require
from hotprop.formulas import Array, Floats
from hotprop.formulas.scaling import scaled

FAR_RATIO = 30  # to a column's geometric mean


@dataclass(frozen=True, eq=False)
class SparseBlock(NumberBlock):
    kind: str = "sparse"

    @classmethod
    def of(cls, values: Values, keep_constants: bool) -> Self:
        """A matrix is always whole, so it needs no `Statistics`. Columns that are always 0 are left out."""
        width = values.chunk.width
        matrix = _matrix(values, list(range(width)))
        is_missing = np.isnan(matrix.data)
        missing = np.bincount(matrix.indices[is_missing], minlength=width)
        is_filled = (matrix.data != 0) & ~is_missing
        at = matrix.indices[is_filled]
        x = matrix.data[is_filled].astype(float).clip(-LARGEST, LARGEST)
        filled = np.bincount(at, minlength=width)
        # The geometric mean shrugs off a wild cell nearly as the median does, and needs no sort.
        scale = np.exp(np.bincount(at, np.log(abs(x)), width) / np.maximum(filled, 1))
        used = np.flatnonzero((filled + missing > 0) | keep_constants)
        ends = np.array([*-_two_highest(at, -x, width), *_two_highest(at, x, width)[::-1]])[:, used]
        low, high = plausible_range(ends[0], ends[-1], filled[used], least_margin(ends, values.rows))
        return cls(
            used.tolist(),
            [""] * len(used),
            np.zeros(len(used)),
            scale[used],
            low,
            high,
            small=np.zeros(len(used)),
            large=np.full(len(used), LARGEST),
            missing_share=missing[used] / values.rows,
            flags_missing=bool((missing == 1).sum() <= allowed_false_alarms(values.rows)),
            indicated=np.flatnonzero(missing[used]).tolist(),
            binned=[],
            knots=[],
        )

    def inputs(self, values: Values) -> Any:
        """What `transform` would fill in, as a CSR array."""
        from scipy import sparse

        matrix = _matrix(values, self.columns)

        def like_input(data: Array) -> Any:
            result = sparse.csr_array(
                (data, matrix.indices, matrix.indptr), matrix.shape, np.float32, copy=True
            )
            result.eliminate_zeros()
            return result

        is_missing = np.isnan(matrix.data)
        with np.errstate(over="ignore"):
            inputs = like_input(scaled(np.where(is_missing, 0, matrix.data), 0.0, self.scale[matrix.indices]))
        if not self.indicated:
            return inputs
        return sparse.hstack([inputs, like_input(is_missing)[:, self.indicated]], format="csr")

    def unfamiliar(self, values: Values) -> Array:
        matrix = _matrix(values, self.columns)
        flagged = np.zeros(values.rows, bool)
        flagged[_rows_of(matrix, self._is_unfamiliar(matrix.data, matrix.indices))] = True
        return flagged

    def changes(self, values: Values, rows: Array) -> list[str]:
        """Only the cells that are not zero say anything."""
        if len(rows) < MIN_TELLING_ROWS or not values.chunk.is_sparse:
            return []
        piece = values.chunk.matrix[rows]
        piece = piece if len(self.columns) == values.chunk.width else piece[:, self.columns]
        is_filled = abs(piece.data.astype(float)) > 0
        features, places = np.unique(piece.indices[is_filled], return_inverse=True)
        sizes = np.log(abs(piece.data[is_filled].astype(float))) - np.log(self.scale[features])[places]
        counts = [np.bincount(places, side * sizes > np.log(FAR_RATIO), len(features)) for side in (-1, 1)]
        is_rescaled = are_most(np.array(counts), np.bincount(places, minlength=len(features)), UNUSUAL_SHARE)
        return [
            rescaled(self.columns[features[at]], bool(is_larger))
            for is_larger, at in np.argwhere(is_rescaled)
        ]

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require(not self.knots, "a sparse table has look-ups")


def _matrix(values: Values, columns: list[int]) -> Any:
    """Those columns in CSR format, whether the input is sparse or dense."""
    from scipy import sparse

    if not values.chunk.is_sparse:
        pieces = [sparse.csr_array(piece) for _, piece in values.pieces(columns)]
        return sparse.vstack(pieces, format="csr") if pieces else sparse.csr_array((0, len(columns)))
    matrix = values.chunk.matrix if len(columns) == values.chunk.width else values.chunk.matrix[:, columns]
    if (is_inf := np.isinf(matrix.data)).any():
        raise values.infinite(columns[matrix.indices[is_inf.argmax()]], int(_rows_of(matrix, is_inf)[0]))
    return matrix


def _two_highest(columns: Array, x: Floats, width: int) -> Floats:
    """Each column's highest value and its next, counting the zeros."""
    ends = np.zeros((2, width))
    np.maximum.at(ends[0], columns, x)
    is_lower = x < ends[0, columns]
    np.maximum.at(ends[1], columns[is_lower], x[is_lower])
    is_tied = np.bincount(columns[~is_lower], minlength=width) > 1
    ends[1, is_tied] = ends[0, is_tied]
    return ends


def _rows_of(matrix: Any, chosen: Array) -> Any:
    """The rows in which the chosen stored cells lie."""
    return matrix.indptr.searchsorted(np.flatnonzero(chosen), side="right") - 1
