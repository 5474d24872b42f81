"""The native engine's planner refuses a wrong argument in Python, before machine code can trust it."""

import numpy as np
import pytest

from hotprop.engines.native.arena import Address, Arena, MatrixRef
from hotprop.engines.native.codegen.target import current_target
from hotprop.engines.native.kernels import embedding, pack
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.records import Record
from hotprop.engines.native.kernels.transpose import transpose
from hotprop.engines.native.kernels.updates import Trainable
from hotprop.engines.native.program import Program

ADDRESS = Address(4096)  # never read: no program that holds it is run
MATRIX = MatrixRef(ADDRESS, 16)
SCALE = {"rows": range(4), "x": MATRIX, "columns": 3, "scales": ADDRESS, "h": MATRIX}


@pytest.fixture
def program():
    return Program(current_target(), Arena(1000), threads=1)


def test_a_kernel_gets_each_argument_by_its_name_in_any_order(program):
    source = program.arena.matrix(2, 3)
    out = program.arena.matrix(3, 2)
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
