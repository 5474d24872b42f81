"""Estimate training on more cores than this machine has: python benchmarks/many_cores.py

A step is planned for the threads that `train` would choose. Each thread's calls in each stage are then timed
alone, and a stage takes as long as its slowest thread. That leaves out the traffic between caches.
"""

import argparse
import ctypes
import time
import timeit
from functools import partial
from unittest.mock import patch

import numpy as np
from epochs import WORKLOADS, random_workload
from timing import print_heading, print_row

import hotprop
from hotprop import cores
from hotprop.engines.native import trainer
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.program import Program

CORES = (1, 4, 16, 64)
EPOCHS = 10
# Assumed seconds for each thread: to start it, to wake it for a call, and for it to pass a barrier.
START, WAKE, BARRIER = 2e-4, 1e-5, 3e-8


def stages_of(program, thread):
    """A one-thread program for each stage."""
    stages = [Program(program.target, program.arena, 1)]
    for call in program.calls[thread]:
        if call is None:
            stages.append(Program(program.target, program.arena, 1))
        else:
            stages[-1].add(0, call)
    return stages


def step_seconds(program, run):
    """The stages run in their order, so that each meets the numbers, and the zeros, of a real step."""
    run = Run.from_buffer_copy(run)
    run.steps = 1
    by_stage = zip(*map(partial(stages_of, program), range(program.threads)), strict=True)
    stages = [[partial(each.run, run) for each in stage] for stage in by_stage]
    rounds = [[[timeit.timeit(part, number=1) for part in stage] for stage in stages] for _ in range(5)]
    return np.min(rounds, axis=0).max(axis=1).sum() + (len(stages) - 1) * program.threads * BARRIER


def estimate(case, X, y, count):
    """The threads, the seconds of planning, and those of the whole training."""
    found, planned, run_steps = {"calls": 0}, trainer.StepPlan, Program.run

    def timed_plan(*arguments):
        start = time.perf_counter()
        plan = planned(*arguments)
        found.update(planning=time.perf_counter() - start, program=plan.program)
        return plan

    def timed_run(program, run):
        if program is not found.get("program"):
            run_steps(program, run)
            return
        if not found["calls"]:
            found["step"] = step_seconds(program, run)
        found["calls"] += 1
        # The steps are not taken, so their losses are made up.
        np.ctypeslib.as_array((ctypes.c_float * run.count).from_address(run.results))[:] = 1

    with (
        patch.multiple(cores, usable_cores=lambda: count, performance_cores=lambda: count),
        patch.multiple(trainer, StepPlan=timed_plan, _idle_workspaces={}),
        patch.object(Program, "run", timed_run),
    ):
        net = hotprop.Network(case.widths, case.task, seed=0)
        # A callback keeps the epochs apart, so that each call passes through `Program.run`.
        hotprop.train(net, X, y, epochs=1, batch_size=case.batch, callback=lambda _: False)
    helpers = found["program"].threads - 1
    epoch = -(-case.rows // case.batch) * found["step"] + found["calls"] * helpers * WAKE
    return helpers + 1, found["planning"], found["planning"] + helpers * START + EPOCHS * epoch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=4, help="how many workloads to draw at random")
    parser.add_argument("--seed", type=int, default=int(time.time()))
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    print(f"Estimated milliseconds for {EPOCHS} epochs (threads; planning), with --seed {options.seed}\n")
    print_heading("widths", "batch", *(f"{count} cores" for count in CORES))
    for case in [*WORKLOADS, *(random_workload(random) for _ in range(options.random))]:
        data, cells, known = case.data(), [], {}
        estimate(
            case._replace(rows=case.batch), *(each[: case.batch] for each in data), 1
        )  # loads the kernels
        for count in CORES:
            threads, planning, seconds = estimate(case, *data, count)
            cells.append(known.setdefault(threads, f"{1e3 * seconds:,.0f} ({threads}; {1e3 * planning:.0f})"))
        print_row("-".join(map(str, case.widths)), case.batch, *cells)


if __name__ == "__main__":
    main()
