"""A fit's checkpoint file, which has an entry for each member that has begun."""

import copy
import math
import time
from dataclasses import asdict, fields
from typing import Any

from hotprop.ensemble.members import Job, Member
from hotprop.ensemble.options import Options
from hotprop.training import History
from hotprop.training.checkpoint import Checkpoint, State
from hotprop.training.fingerprint import fingerprint
from hotprop.training.snapshots import Snapshot

# A run may be resumed with other values of these.
FREE_OPTIONS = {"n_jobs", "progress", "device", "checkpoint", "resume"}


def open_checkpoint(options: Options, **identity: Any) -> Checkpoint:
    names = [field.name for field in fields(options) if field.name not in FREE_OPTIONS]
    settings = {name: getattr(options, name) for name in names}
    settings["init"] = options.init and [network.parameters.flat for network in options.init.networks]
    return Checkpoint(options.checkpoint, options.resume, **settings, **identity)


class MemberStore:
    """One member's entry: the member after its last whole visit, and the loop's state within the next."""

    def __init__(self, checkpoint: Checkpoint, job: Job) -> None:
        self._checkpoint = checkpoint
        self._saved_at = -math.inf
        # A fit may train several ensembles, so the entry is named for the work that it holds.
        self._name = fingerprint(
            [job.recipe, job.network.parameters.flat, job.seed, job.rows, job.validation]
        )
        entry = checkpoint.saved.get(self._name, {})
        self._member_state: State = entry.get("member", {})
        self.saved: State = entry.get("visit", {})
        self.member = _restored(job, self._member_state)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._saved_at + self._checkpoint.pause

    def save(self, state: State) -> None:
        self._checkpoint.put(self._name, {"member": self._member_state, "visit": state})
        self._saved_at = time.monotonic()

    def end_visit(self, member: Member) -> None:
        if member.error:  # a resumed run meets it again
            return
        self._member_state = _state_of(member)
        self.saved = {}
        self.save({})


def _state_of(member: Member) -> State:
    """A copy, since it may be written later, from another thread."""
    optimizer = member.optimizer
    return {
        "parameters": member.network.parameters.flat.copy(),
        "optimizer": [None if member.is_finished else optimizer.state, optimizer.steps],
        "history": asdict(member.history),
        "snapshots": list(member.snapshots),
        "progress": [member.visits, member.seconds, member.monitor],
    }


def _restored(job: Job, state: State) -> Member:
    member = Member.starting(job)
    if not state:
        return member
    member.network.parameters.flat[:] = state["parameters"]
    member.optimizer.state, member.optimizer.steps = state["optimizer"]
    snapshots = [Snapshot(*each) for each in state["snapshots"]]
    visits, seconds, monitor = state["progress"]
    history = History(**copy.deepcopy(state["history"]))
    return Member(member.network, member.optimizer, history, snapshots, visits, seconds, monitor)
