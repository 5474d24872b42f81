"""The native engine against the NumPy one on random cases, with every array against a guard page."""

import importlib
import pkgutil
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from core.random_cases import Case, check_case, treat_small_as_large

from hotprop.engines.native import kernels, program
from hotprop.engines.native.codegen.compiler import assembly
from hotprop.engines.native.codegen.target import NEON, Target, current_target
from hotprop.engines.native.kernels.calling import Kernel
from hotprop.model.committee import Committee

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="guard pages need mprotect")

SEEDS = range(60)
BFLOAT16_KERNELS = {"bf16_along_rows", "bf16_along_columns"}


@pytest.mark.parametrize("seed", SEEDS)
def test_engines_agree(seed, isa, monkeypatch):
    check_case(seed, monkeypatch)


@pytest.fixture(scope="module")
def routines():
    """Each routine that the cases call for."""
    used, compiled = {}, program.compiled

    def noting(routine, target):
        used[routine] = None
        return compiled(routine, target)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(program, "compiled", noting)
        treat_small_as_large(monkeypatch)
        for case in map(Case, SEEDS):
            case.train(engine="native", threads=1, precision=case.precision)
            for X in (case.X, case.X[:1]):
                case.net.logits(X, engine="native")
            Committee([case.net.frozen()] * 2, np.ones(2)).logits(case.X, 1)
    return list(used)


def short_name(routine):
    return routine.name.rpartition(".")[2]


def float32_only(routines):
    return [
        routine
        for routine in routines
        if short_name(routine) not in BFLOAT16_KERNELS and not dict(routine.options).get("bf16")
    ]


def test_the_cases_reach_every_kernel(routines):
    modules = (
        importlib.import_module(f"{kernels.__name__}.{module.name}")
        for module in pkgutil.iter_modules(kernels.__path__)
    )
    names = {name for module in modules for name, value in vars(module).items() if isinstance(value, Kernel)}
    unreached = names - set(map(short_name, routines))
    target = current_target()
    expected = set() if target.has_bfloat16 else BFLOAT16_KERNELS
    assert unreached == expected | (set() if target.name == "avx2" else {"sum_nonzeros"})


def test_the_cases_set_every_switch_both_ways(routines):
    switches = {
        (short_name(routine), name, value)
        for routine in routines
        for name, value in routine.options
        if isinstance(value, bool) and (name != "bf16" or current_target().has_bfloat16)
    }
    assert switches == {(kernel, name, not value) for kernel, name, value in switches}


def test_every_kernel_compiles_for_aarch64(routines):
    for routine in float32_only(routines):
        assert_self_contained(routine, NEON)


@pytest.mark.parametrize(
    "target",
    [
        replace(NEON, triple="arm64-apple-darwin23", cpu="apple-m1"),
        Target(
            "avx512", "x86_64-pc-windows-msvc-elf", "x86-64-v4", "-prefer-256-bit", lanes=16, registers=32
        ),
    ],
    ids=["macOS", "Windows"],
)
def test_kernels_compile_for_other_systems(routines, target):
    for routine in {routine.name: routine for routine in float32_only(routines)}.values():
        assert_self_contained(routine, target)


def assert_self_contained(routine, target):
    """A symbol that the loader can't find, such as Windows's stack probe, would end the process."""
    code = assembly(routine, target)
    assert re.search(r"\bretq?\b", code)
    assert not re.findall(r"chkstk|mem(?:set|cpy|move)|bzero|fmaf|f(?:max|min)imum|\tbl\s", code), (
        routine.name
    )
