"""Handing programs to workers, and waiting for them. It is native code, so it needs no interpreter lock."""

import ctypes

from hotprop.engines.native.codegen.compiler import Routine
from hotprop.engines.native.codegen.control import Variable, call, loop, when, while_below
from hotprop.engines.native.codegen.memory import Pointer, words
from hotprop.engines.native.codegen.values import Value, integer
from hotprop.engines.native.kernels.calling import Run
from hotprop.engines.native.kernels.waiting import change, exchange, shared, wait

ASLEEP, IDLE, CALLED, BUSY = range(4)
NO_PROGRAM = 0
IDLE_TURNS = 1000  # about half a millisecond, which covers Python's work between two calls


class Mailbox(ctypes.Structure):
    """What a worker and its caller share. The last four fields are addresses of functions."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("state", "program", "run", "spins", "lock", "acquire", "release", "give_way", "replay")
    ]


def _field(mailbox: Value, name: str) -> Pointer:
    return words(mailbox + getattr(Mailbox, name).offset)


def _serve(mailbox: Value) -> None:
    """A worker's whole life. It ends when it is handed no program."""
    state, program, run, spins, lock, acquire, give_way, replay = (
        _field(mailbox, name)
        for name in ("state", "program", "run", "spins", "lock", "acquire", "give_way", "replay")
    )
    has_ended = Variable(integer(0))
    with while_below(has_ended, 1):
        wait(lambda: shared(state).equals(CALLED), spins[0], give_way[0], IDLE_TURNS)
        with when(change(state, IDLE, ASLEEP)):
            call(acquire[0], lock[0], integer(1))
        with when(change(state, CALLED, BUSY)):
            has_ended.value = integer(1)
            with when(program[0] > NO_PROGRAM):
                has_ended.value = integer(0)
                call(replay[0], program[0], run[0])
            exchange(state, IDLE)


def _run_together(team: Value, run: Value) -> None:
    """A team is the address of `replay`, the number of helpers, each thread's program, and the mailboxes."""
    replay, helpers, programs = words(team)[0], words(team)[1], words(team) + 2
    mailboxes = programs + (helpers + 1)
    with loop(0, helpers) as helper:
        mailbox = mailboxes[helper]
        _field(mailbox, "program").store(programs[helper + 1])
        _field(mailbox, "run").store(run)
        with when(exchange(_field(mailbox, "state"), CALLED).equals(ASLEEP)):
            call(_field(mailbox, "release")[0], _field(mailbox, "lock")[0])
    with when(programs[0] > NO_PROGRAM):
        call(replay, programs[0], run)
    with loop(0, helpers) as helper:
        state, spins, give_way = (_field(mailboxes[helper], name) for name in ("state", "spins", "give_way"))
        with when(words(run + Run.is_queued.offset)[0] > 0):
            change(state, CALLED, IDLE)  # the queue is empty, so nobody waits for a worker to wake
        wait(lambda: shared(state) <= IDLE, spins[0], give_way[0])


def _run_in_turn(pairs: Value, count: Value) -> None:
    """Each pair of words is a team and its run."""
    with loop(0, 2 * count, 2) as pair:
        _run_together(words(pairs)[pair], words(pairs)[pair + 1])


SERVE = Routine("serve", _serve, arity=1)
RUN_TOGETHER = Routine("run_together", _run_together, arity=2)
RUN_IN_TURN = Routine("run_in_turn", _run_in_turn, arity=2)
