"""From a Python function that writes instructions to the address of machine code."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

import hotprop.formulas
from hotprop.engines.native.codegen.store import read_code, write_code
from hotprop.engines.native.codegen.target import Target
from hotprop.engines.native.codegen.values import INT, VOID, WRITING, Value, Writing

MAX_IN_MEMORY = 256
ENTRY = "entry"

# LLVM's global state is not thread-safe, and a child must not inherit it in mid-change.
_llvm_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_llvm_lock.acquire, after_in_parent=_llvm_lock.release, after_in_child=_llvm_lock.release
    )


class Routine(NamedTuple):
    """A native function of `arity` 64-bit integers. `write(*arguments, **options)` writes its body."""

    name: str
    write: Callable[..., None]
    arity: int
    options: tuple[tuple[str, Any], ...] = ()


class Compiled(NamedTuple):
    address: int
    owner: llvm.ExecutionEngine  # the code lives as long as this does


@lru_cache(maxsize=MAX_IN_MEMORY)
def compiled(routine: Routine, target: Target) -> Compiled:
    identity = (_source_digest(), llvm.llvm_version_info, target, routine.name, routine.options)
    key = hashlib.sha256(repr(identity).encode()).hexdigest()
    with _llvm_lock:
        code = read_code(key)
        if code is None:
            code = machine_code(routine, target)
            write_code(key, code)
        owner = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(target))
        owner.add_object_file(llvm.ObjectFileRef.from_data(code))
        owner.finalize_object()
        return Compiled(owner.get_function_address(ENTRY), owner)


def machine_code(routine: Routine, target: Target) -> bytes:
    with _optimised(routine, target) as module:
        return bytes(_machine(target).emit_object(module))


def assembly(routine: Routine, target: Target) -> str:
    """The generated code, for people."""
    with _optimised(routine, target) as module:
        return str(_machine(target).emit_assembly(module))


@cache
def can_execute() -> bool:
    """False where the system refuses executable memory."""
    try:
        llvm.check_jit_execution()
    except OSError:
        return False
    return True


def _written(routine: Routine, target: Target) -> ir.Module:
    module = ir.Module()
    module.triple = target.triple
    function = ir.Function(module, ir.FunctionType(VOID, [INT] * routine.arity), ENTRY)
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    body = function.append_basic_block()  # the block before it holds the variables
    builder.branch(body)
    builder.position_at_end(body)
    token = WRITING.set(Writing(builder, target))
    try:
        routine.write(*map(Value, function.args), **dict(routine.options))
    finally:
        WRITING.reset(token)
    builder.ret_void()
    return module


@contextmanager
def _optimised(routine: Routine, target: Target) -> Iterator[llvm.ModuleRef]:
    text = str(_written(routine, target))
    # The global context would keep every constant for ever. This one frees its modules when it goes, so
    # the module is closed first: the garbage collector might take them in the other order.
    with _llvm_lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.verify()
        # The kernels are already unrolled and vectorised, so a few cheap passes are all that pays.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, llvm.create_pass_builder(_machine(target), llvm.create_pipeline_tuning_options(2)))
        yield module


def _machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    family = llvm.Target.from_triple(target.triple)
    return family.create_target_machine(cpu=target.cpu, features=target.features, opt=2, jit=True)


@cache
def _source_digest() -> str:
    """Any change to the generator or to the formulas invalidates every cached file."""
    folders = (Path(__file__).parents[1], Path(hotprop.formulas.__file__).parent)
    sources = sorted(source for folder in folders for source in folder.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
