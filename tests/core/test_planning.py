"""The native engine's planner refuses wrong arguments in Python, and its plans can be printed."""

import re

import numpy as np
import pytest
from core.problems import EMBEDDING

import hotprop
from hotprop.engines.native.arena import Address, Arena, MatrixRef
from hotprop.engines.native.codegen.target import current_target
from hotprop.engines.native.kernels import embedding, pack
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.records import Record
from hotprop.engines.native.kernels.transpose import transpose
from hotprop.engines.native.kernels.updates import Trainable
from hotprop.engines.native.listing import format_step
from hotprop.engines.native.program import Program
from hotprop.errors import SettingError

ADDRESS = Address(4096)  # never read: no program that holds it is run
MATRIX = MatrixRef(ADDRESS, 16)
SCALE = {"rows": range(4), "x": MATRIX, "columns": 3, "scales": ADDRESS, "h": MATRIX}


@pytest.fixture
def program():
    return Program(current_target(), Arena(1000), threads=1)


def test_a_kernel_gets_each_argument_by_its_name_in_any_order(program):
    source = program.arena.matrix(2, 3, "source")
    out = program.arena.matrix(3, 2, "out")
    source.view(2, 3)[:] = [[1, 2, 3], [4, 5, 6]]
    program.call(0, transpose, out=out, columns=np.int64(3), rows=2, source=source)
    program.run(Run(steps=1))
    assert out.view(3, 2).tolist() == [[1, 4], [2, 5], [3, 6]]


def test_arguments_without_names_are_refused(program):
    with pytest.raises(TypeError, match="positional"):
        program.call(0, embedding.scale, *SCALE.values())


@pytest.mark.parametrize("name", SCALE)
def test_a_missing_argument_is_named(program, name):
    with pytest.raises(TypeError, match=f": {name} is missing"):
        program.call(0, embedding.scale, **{key: value for key, value in SCALE.items() if key != name})


def test_an_unknown_argument_is_named(program):
    with pytest.raises(TypeError, match="scale takes rows, x, columns, scales, h: width is unknown"):
        program.call(0, embedding.scale, **SCALE, width=3)


def test_a_missing_option_is_named(program):
    with pytest.raises(TypeError, match="gather needs the option 'sparse'"):
        program.call(0, pack.gather, rows=range(4), columns=3, x=MATRIX, dtype="float32")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("columns", "scales", "a whole number for columns, but got Address"),
        ("rows", "x", "a range for rows, but got MatrixRef"),
        ("scales", "h", "an Address for scales, but got MatrixRef"),
        ("x", "columns", "a MatrixRef for x, but got int"),
    ],
)
def test_swapped_arguments_are_refused_though_the_words_add_up(program, first, second, message):
    with pytest.raises(TypeError, match=message):
        program.call(0, embedding.scale, **SCALE | {first: SCALE[second], second: SCALE[first]})


def test_a_nested_record_is_checked_too():
    with pytest.raises(TypeError, match="Trainable takes an Address for values, but got int"):
        Record(Trainable, values=16, slot_stride=ADDRESS, settings=5)


@pytest.mark.parametrize(
    "tables", [(ADDRESS, 0, 2), Record(Trainable, values=ADDRESS, slot_stride=0, settings=2)]
)
def test_nothing_else_of_the_same_length_passes_for_a_nested_record(program, tables):
    with pytest.raises(TypeError, match="a Record of TableRange for tables"):
        program.call(0, embedding.build_tables, tables=tables, learned=ADDRESS, lookup_rows=ADDRESS)


def kernels_in(listing):
    return re.findall(r"^  (\S+)", listing, re.MULTILINE)


def test_a_printed_step_gives_the_kernels_in_order(isa):
    listing = format_step(hotprop.Network([5, 4, 3], "multiclass"), 8)
    assert kernels_in(listing) == [
        "pack.gather",
        "layers.forward_training",
        "layers.forward",
        "outputs.loss",
        "transpose.transpose",
        "layers.backward",
        *["updates.update"] * 4,  # each layer's weights, then its biases
    ]


def test_a_printed_step_names_arguments_and_buffers(isa):
    listing = format_step(hotprop.Network([5, 4, 3], "multiclass"), 8)
    biases = 5 * current_target().padded(4)  # they follow a row for each input
    assert "pack.gather dtype=float32 sparse=False\n      rows=0:8 columns=5 x=h[0]/16\n" in listing
    assert f"rows=0:8 depth=5 biases=panel[0][0:4]+{biases} h=h[1]/16 slopes=dz[1] " in listing
    assert "product: tiles=tiles " in listing
    assert "parameters: values=panel[1][0:3] " in listing


def test_a_printed_step_shows_each_threads_share_and_no_raw_address():
    net = hotprop.Network([EMBEDDING.outputs, 200, 3], "multiclass", embedding=EMBEDDING)
    listing = format_step(net, 8, optimizer=hotprop.SGD(0.1), threads=2)
    _, first, second = re.split(r"^thread \d$", listing, flags=re.MULTILINE)
    assert "rows=0:4" in first
    assert "rows=4:8" in second
    assert kernels_in(first).count("barrier") == kernels_in(second).count("barrier") > 0
    assert not re.search(r"\d{7}", listing)


@pytest.mark.parametrize(
    ("dtype", "batch_size", "message"), [("float64", 8, "computes in float32"), ("float32", 0, "batch_size")]
)
def test_a_step_that_cannot_be_planned_is_not_printed(dtype, batch_size, message):
    with pytest.raises(SettingError, match=message):
        format_step(hotprop.Network([5, 3], "multiclass", dtype=dtype), batch_size)
