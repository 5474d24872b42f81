"""What the held-out rows say about trained members: where to stop, how to calibrate, and an honest score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from hotprop.engines.contract import Examples
from hotprop.ensemble.calibration import Scorer, best_inverse_temperature, for_ensemble
from hotprop.ensemble.members import Member
from hotprop.formulas import Array, Floats
from hotprop.formulas.tasks import Task
from hotprop.model import Calibration


@dataclass(frozen=True)
class Selection:
    snapshot: int
    calibration: Calibration
    rows: Array
    # Each block's logits come from the snapshot and temperature that the other blocks chose.
    logits: Floats
    scorer: Scorer
    progress: float  # the share of the training that had passed at that snapshot
    noise: Floats  # a draw of the members' own noise in `logits`: how far the first of two is from their mean

    @property
    def unexplained(self) -> float:
        """The loss, as a share of the best constant answer's."""
        own, constant = self.scorer.losses([self.logits, 0 * self.logits + self.scorer.centre]).sum(axis=0)
        return float(own / max(constant, 1e-30))


def select(
    members: list[Member],
    held: list[Array],
    all_blocks: Array,
    examples: Examples,
    task: Task,
    centre: Floats,
) -> Selection | None:
    """`held` are each member's validation rows, among the `examples`. None if there are none."""
    scored = [
        ([snapshot.logits for snapshot in member.snapshots if snapshot.logits is not None], rows)
        for member, rows in zip(members, held, strict=True)
        if member.snapshots and len(rows)
    ]
    if not scored:
        return None
    rows, counts, places = _places(np.concatenate([own for _, own in scored]))
    blocks = np.unique(all_blocks[rows], return_inverse=True)[1]
    weights = None if examples.weights is None else examples.weights[rows]
    scorer = Scorer(task, examples.targets[rows], weights, blocks, centre)

    padding = np.zeros((1, len(centre)), np.float32)
    divisors = counts[:, np.newaxis].astype(np.float32)

    @lru_cache(maxsize=2)
    def logits_at(snapshot: int, averaged: bool = True) -> Floats:
        each = [logits[min(snapshot, len(logits) - 1)] for logits, _ in scored]
        joined = np.concatenate([*each, padding])
        return np.asarray(
            joined.take(places, axis=0).sum(axis=0) / divisors if averaged else joined[places[0]]
        )

    last = max(len(logits) for logits, _ in scored) - 1
    losses = scorer.losses(map(logits_at, range(last + 1)))
    curves = cache(lambda snapshot: scorer.curves(logits_at(snapshot)))
    numbers = np.arange(len(losses))
    chosen = _snapshot(losses, curves, numbers)
    honest = np.empty((len(rows), len(centre)))
    for block in numbers:
        others = numbers[numbers != block]
        snapshot = _snapshot(losses, curves, others)
        inverse_temperature = (
            best_inverse_temperature(curves(snapshot)[others].sum(axis=0)) if len(others) else 1
        )
        calibration = Calibration(1 / inverse_temperature, tuple(centre))
        honest[blocks == block] = calibration.apply(logits_at(snapshot)[blocks == block])

    averaged = curves(chosen).sum(axis=0)
    count = float(counts.mean())
    size = len(members)
    alone = scorer.curves(logits_at(chosen, averaged=False)).sum(axis=0) if 1 < count < size else averaged
    inverse_temperature = best_inverse_temperature(averaged)
    inverse_temperature = np.clip(
        for_ensemble(best_inverse_temperature(alone), inverse_temperature, count, size),
        inverse_temperature,
        1.25 * inverse_temperature,
    )
    calibration = Calibration(float(1 / inverse_temperature), tuple(centre.tolist()))
    noise = (logits_at(chosen, averaged=False) - logits_at(chosen)) * inverse_temperature * (count < size)
    return Selection(chosen, calibration, rows, honest, scorer, (chosen + 1) / (last + 1), noise)


def _snapshot(losses: Floats, curves: Callable[[int], Floats], blocks: Array) -> int:
    """The last, unless in these blocks an earlier one beats it, once calibrated, by a clear margin.

    Few held-out rows often favour an early snapshot by luck, and averaging forgives some overfitting.
    So the margin is one standard error for the first snapshots, and grows to two.
    """
    best = int(losses[blocks].sum(axis=0).argmin())
    last = int(losses.shape[1]) - 1
    if best == last or len(blocks) < 2:
        return last
    late, early = (curves(snapshot)[blocks] for snapshot in (last, best))
    gains = late[:, late.sum(axis=0).argmin()] - early[:, early.sum(axis=0).argmin()]
    return best if gains.mean() > (1 + best / last) * gains.std(ddof=1) / len(gains) ** 0.5 else last


def _places(held: Array) -> tuple[Array, Array, Array]:
    """The distinct rows, how often each occurs in `held`, and where: a column a row, padded with -1."""
    order = np.argsort(held, kind="stable")
    rows, first, counts = np.unique(held[order], return_index=True, return_counts=True)
    turn = np.arange(counts.max())[:, np.newaxis]
    return rows, counts, np.where(turn < counts, order.take(first + turn, mode="clip"), -1)
