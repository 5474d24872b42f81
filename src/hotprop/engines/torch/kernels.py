"""The training step of dense layers, as Triton kernels: forward, head, backward and update.

A program computes one tile for one member. Capitals are known when a kernel is compiled.
Legend: `h` is a layer's input, and `delta` is ∂loss/∂z. Parameters of two members lie STRIDE apart.
"""

from typing import TypeAlias

import triton
import triton.language as tl
from triton.language import constexpr

Pointer: TypeAlias = tl.tensor  # noqa: UP040 (Triton accepts only its own types in annotations)
Block: TypeAlias = tl.tensor  # noqa: UP040


@triton.jit
def _cells(array: Pointer, rows: Block, columns: Block, ROWS: constexpr, COLUMNS: constexpr) -> Block:
    """Addresses in a matrix that is stored by rows, and which of them are inside it."""
    inside = (rows[:, None] < ROWS) & (columns[None, :] < COLUMNS)
    return array + rows[:, None] * COLUMNS + columns[None, :], inside


@triton.jit
def _load(array: Pointer, rows: Block, columns: Block, ROWS: constexpr, COLUMNS: constexpr) -> Block:
    cells, inside = _cells(array, rows, columns, ROWS, COLUMNS)
    return tl.load(cells, inside, 0.0)


@triton.jit
def _store(
    array: Pointer, values: Block, rows: Block, columns: Block, ROWS: constexpr, COLUMNS: constexpr
) -> None:
    cells, inside = _cells(array, rows, columns, ROWS, COLUMNS)
    tl.store(cells, values, inside)


@triton.jit
def _product(left: Block, right: Block) -> Block:
    """Three passes of the tensor cores give float32's precision."""
    return tl.dot(left, right, input_precision="tf32x3")


@triton.jit
def _affine(
    h: Pointer,
    weights: Pointer,
    biases: Pointer,
    rows: Block,
    units: Block,
    BATCH: constexpr,
    INPUTS: constexpr,
    UNITS: constexpr,
    DEPTH: constexpr,
) -> Block:
    z = tl.zeros((rows.shape[0], units.shape[0]), tl.float32)
    bias = tl.load(biases + units, units < UNITS, 0.0)
    for start in range(0, INPUTS, DEPTH):
        inputs = start + tl.arange(0, DEPTH)
        incoming = _load(weights, units, inputs, UNITS, INPUTS)
        z += _product(_load(h, rows, inputs, BATCH, INPUTS), tl.trans(incoming))
    return z + bias[None, :]


@triton.jit
def forward(
    h: Pointer,
    weights: Pointer,
    biases: Pointer,
    masks: Pointer,
    outputs: Pointer,
    slopes: Pointer,
    ACTIVATION: constexpr,
    STRIDE: constexpr,
    BATCH: constexpr,
    INPUTS: constexpr,
    UNITS: constexpr,
    TILE: constexpr,
) -> None:
    """A hidden layer's outputs and slopes, after dropout."""
    member = tl.program_id(2).to(tl.int64)
    rows = tl.program_id(0) * TILE[0] + tl.arange(0, TILE[0])
    units = tl.program_id(1) * TILE[1] + tl.arange(0, TILE[1])
    h, weights, biases = h + member * BATCH * INPUTS, weights + member * STRIDE, biases + member * STRIDE
    output, slope = ACTIVATION(_affine(h, weights, biases, rows, units, BATCH, INPUTS, UNITS, TILE[2]))
    mine = member * BATCH * UNITS
    if masks is not None:
        mask = _load(masks + mine, rows, units, BATCH, UNITS)
        output, slope = output * mask, slope * mask
    _store(outputs + mine, output, rows, units, BATCH, UNITS)
    _store(slopes + mine, slope, rows, units, BATCH, UNITS)


@triton.jit(do_not_specialize_on_alignment=["targets", "shares", "losses"])  # they move with each step
def head(
    h: Pointer,
    weights: Pointer,
    biases: Pointer,
    targets: Pointer,
    shares: Pointer,
    losses: Pointer,
    deltas: Pointer,
    slopes: Pointer,
    earlier_deltas: Pointer,
    smoothing: Block,
    SCORE: constexpr,
    STRIDE: constexpr,
    BATCH: constexpr,
    INPUTS: constexpr,
    UNITS: constexpr,
    TILE: constexpr,
) -> None:
    """The last layer, the loss, and backpropagation to the layer before. A tile holds whole rows."""
    member = tl.program_id(2).to(tl.int64)
    rows, units = tl.program_id(0) * TILE[0] + tl.arange(0, TILE[0]), tl.arange(0, TILE[1])
    mine, earlier, weights = member * BATCH * UNITS, member * BATCH * INPUTS, weights + member * STRIDE
    y = _load(targets + mine, rows, units, BATCH, UNITS)
    share = tl.load(shares + member * BATCH + rows, rows < BATCH, 0.0)
    z = _affine(h + earlier, weights, biases + member * STRIDE, rows, units, BATCH, INPUTS, UNITS, TILE[2])
    is_unit = units[None, :] < UNITS
    loss, delta = SCORE(z, y, smoothing, tl.full((), UNITS, tl.float32), is_unit)
    delta = tl.where(is_unit, delta * share[:, None], 0.0)
    _store(losses + member * BATCH, loss, rows, tl.arange(0, loss.shape[1]), BATCH, 1)
    _store(deltas + mine, delta, rows, units, BATCH, UNITS)
    if slopes is not None:
        for start in range(0, INPUTS, TILE[2]):
            inputs = start + tl.arange(0, TILE[2])
            slope = _load(slopes + earlier, rows, inputs, BATCH, INPUTS)
            passed_back = _product(delta, _load(weights, units, inputs, UNITS, INPUTS))
            _store(earlier_deltas + earlier, passed_back * slope, rows, inputs, BATCH, INPUTS)


@triton.jit
def backward(
    deltas: Pointer,
    weights: Pointer,
    slopes: Pointer,
    earlier_deltas: Pointer,
    STRIDE: constexpr,
    BATCH: constexpr,
    INPUTS: constexpr,
    UNITS: constexpr,
    TILE: constexpr,
) -> None:
    """From a hidden layer's deltas to those of the layer before."""
    member = tl.program_id(2).to(tl.int64)
    rows = tl.program_id(0) * TILE[0] + tl.arange(0, TILE[0])
    inputs = tl.program_id(1) * TILE[1] + tl.arange(0, TILE[1])
    earlier = member * BATCH * INPUTS
    slope = _load(slopes + earlier, rows, inputs, BATCH, INPUTS)
    passed_back = tl.zeros_like(slope)
    for start in range(0, UNITS, TILE[2]):
        units = start + tl.arange(0, TILE[2])
        delta = _load(deltas + member * BATCH * UNITS, rows, units, BATCH, UNITS)
        passed_back += _product(delta, _load(weights + member * STRIDE, units, inputs, UNITS, INPUTS))
    _store(earlier_deltas + earlier, passed_back * slope, rows, inputs, BATCH, INPUTS)


@triton.jit(do_not_specialize_on_alignment=["settings", "is_active"])
def update(
    h: Pointer,
    deltas: Pointer,
    weights: Pointer,
    biases: Pointer,
    settings: Pointer,
    is_active: Pointer,
    RULE: constexpr,
    STRIDE: constexpr,
    SLOT_STRIDE: constexpr,
    SETTINGS: constexpr,
    BATCH: constexpr,
    WIDTHS: constexpr,
    FIRST_TILES: constexpr,
    TILE: constexpr,
) -> None:
    """Every layer's gradient and update. The first four arguments have an entry for each layer.

    `settings` has SETTINGS numbers for each layer's weights, and as many for its biases.
    """
    member = tl.program_id(2).to(tl.int64)
    if tl.load(is_active + member) == 0:
        return
    for layer in tl.static_range(len(h)):
        if (tl.program_id(0) >= FIRST_TILES[layer]) & (tl.program_id(0) < FIRST_TILES[layer + 1]):
            tile, across = tl.program_id(0) - FIRST_TILES[layer], tl.cdiv(WIDTHS[layer], TILE[1])
            units = tile // across * TILE[0] + tl.arange(0, TILE[0])
            inputs = tile % across * TILE[1] + tl.arange(0, TILE[1])
            my_h = h[layer] + member * BATCH * WIDTHS[layer]
            my_deltas = deltas[layer] + member * BATCH * WIDTHS[layer + 1]
            first_rows = tl.arange(0, TILE[2])
            at_weights = tl.zeros((units.shape[0], inputs.shape[0]), tl.float32)
            at_biases = tl.zeros((first_rows.shape[0], units.shape[0]), tl.float32)
            for start in range(0, BATCH, TILE[2]):
                rows = start + first_rows
                delta = _load(my_deltas, rows, units, BATCH, WIDTHS[layer + 1])
                at_weights += _product(tl.trans(delta), _load(my_h, rows, inputs, BATCH, WIDTHS[layer]))
                at_biases += delta
            mine, its_settings = member * STRIDE, settings + (member * len(h) + layer) * 2 * SETTINGS
            cells, inside = _cells(weights[layer] + mine, units, inputs, WIDTHS[layer + 1], WIDTHS[layer])
            RULE(cells, at_weights, its_settings, inside, SLOT_STRIDE)
            if tile % across == 0:
                total, is_unit = tl.sum(at_biases, 0), units < WIDTHS[layer + 1]
                RULE(biases[layer] + mine + units, total, its_settings + SETTINGS, is_unit, SLOT_STRIDE)
