"""`formulas.distortion`: draw each image's mix of fields, and resample it where the mix says."""

from hotprop.engines.native.codegen.control import loop
from hotprop.engines.native.codegen.functions import split
from hotprop.engines.native.codegen.memory import Matrix, Pointer
from hotprop.engines.native.codegen.values import FLOAT, INT, U32, Value, lane_numbers, lanes
from hotprop.engines.native.kernels.calling import Setting, Step, kernel
from hotprop.engines.native.kernels.records import BatchRows
from hotprop.formulas.interpolation import bilinear
from hotprop.formulas.noise import UNIFORM_STEPS, draw


@kernel
def draw_mix(step: Step, rows: BatchRows, fields: Value, mix: Matrix) -> None:
    strength = step.setting(Setting.DISTORTION)
    key = ~step.key
    with rows.each() as row, loop(0, fields, lanes()) as field:
        drawn = draw(key, row.to(U32), lane_numbers() + field.to(U32), fields.to(U32))
        mix.at(row, field).store((drawn.to(FLOAT) * (2 / UNIFORM_STEPS) - 1) * strength)


@kernel
def resample(
    step: Step,
    rows: BatchRows,
    images: Matrix,
    height: Value,
    width: Value,
    channels: Value,
    channel_of: Pointer,
    down: Matrix,
    right: Matrix,
    out: Matrix,
    *,
    grey: bool,
) -> None:
    """Each input is read at the row that `down` gives and the column that `right` gives."""
    with rows.each() as row, loop(0, height * width * channels, lanes()) as column:
        top, past_top = split(down.at(row, column).vector(), height, U32)
        left, past_left = split(right.at(row, column).vector(), width, U32)
        corner = (top * width.to(U32) + left) * channels.to(U32) + (channel_of + column).vector().to(U32)
        offsets = [corner.lane(lane).to(INT, signed=False) for lane in range(lanes())]
        lines = [images.at(row), images.at(row, width * channels)]
        if grey:  # the neighbour on the right comes with the same load
            corners = [side for line in lines for side in line.gather_pairs(offsets)]
        else:
            corners = [start.gather(offsets) for line in lines for start in (line, line + channels)]
        out.at(row, column).store(bilinear(corners, past_top, past_left))
