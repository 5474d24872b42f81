"""Fitting target statistics: which pairs of categories are worth a table, and the means out of fold."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from hotprop.data.rows import sample
from hotprop.encoding.target_statistics import CODES, PRIOR_ROWS, LevelTable, TargetStatistics
from hotprop.engines.contract import Examples
from hotprop.formulas import Array, Floats
from hotprop.formulas.scaling import scaled
from hotprop.formulas.tasks import Task

MAX_CATEGORIES, MAX_PAIRED, MAX_PAIRS = 32, 10, 16
MAX_KEYS = 50_000  # of a pair's table; the commonest are kept
MAX_OUTPUTS = 4  # of many classes or targets, those that vary most
SAMPLED_ROWS = 30_000  # to choose pairs on
MIN_EVIDENCE = 3.5  # standard errors, by which a pair must add to its two categories
PARTS = 8
MIN_SEEN = 0.5  # of the other rows of a row's level, which must lie in other parts


def choose_tables(
    examples: Examples, parts: Array, categories: list[int], task: Task, outputs: int
) -> TargetStatistics | None:
    """With no features yet. `categories` are the inputs that hold codes, with the largest first."""
    inputs, targets, _ = examples
    rows = sample(len(targets), SAMPLED_ROWS)
    mean = task.best_constant(targets, outputs)
    variances = mean * (1 - mean) if task.is_classification else np.ones(outputs)
    chosen = np.argsort(-variances, kind="stable")[:MAX_OUTPUTS].tolist()
    y = _columns(task, targets[rows], chosen)
    y = y - y.mean(axis=0)
    some = inputs[rows]
    alone = {at: _others_mean(some[:, at].astype(np.int64), y) for at in categories[:MAX_PAIRED]}
    evidence = {}
    for pair in combinations(alone, 2):
        together = _others_mean(LevelTable(*pair, []).keys_of(some)[:, 0], y)
        evidence[pair] = _partial_evidence(y, together, [alone[at] for at in pair])
    pairs = sorted((pair for pair in evidence if evidence[pair] > MIN_EVIDENCE), key=lambda p: -evidence[p])
    named = [(at, at) for at in categories[:MAX_CATEGORIES]] + pairs[: MAX_PAIRS // len(chosen)]
    tables = [_table(inputs, *pair) for pair in named if _is_spread(some, parts[rows], *pair)]
    return TargetStatistics(tables, chosen, np.zeros(0)) if tables else None


@dataclass(frozen=True)
class LevelSums:
    """The weight and the targets' total at each level, for some rows, and for each of their `PARTS`."""

    statistics: TargetStatistics
    task: Task
    mean: Floats
    sums: Floats  # (parts, levels, 1 + outputs)
    earlier: Floats | None = None  # for each level, a number of further rows, and their shifts' total

    @classmethod
    def of(
        cls, statistics: TargetStatistics, task: Task, examples: Examples, places: Array, parts: Array
    ) -> Self:
        _, targets, weights = examples
        weights = np.ones(len(targets)) if weights is None else weights / weights.mean()
        y = _columns(task, targets, statistics.outputs)
        cells = (places + statistics.size * parts[:, np.newaxis]).ravel()
        sums = np.stack(
            [
                np.bincount(cells, each.repeat(places.shape[1]), PARTS * statistics.size)
                for each in (weights, *(y.T * weights))
            ],
            axis=1,
        ).reshape(PARTS, statistics.size, -1)
        sums[:, 0] = 0  # nothing is known of an unknown level
        return cls(statistics, task, weights @ y / weights.sum(), sums.astype(np.float32))

    def beside_earlier(self, places: Array) -> Self:
        """With what the statistics knew already. The rows at `places` may be the very rows that they knew,
        so a level keeps only as many earlier rows as it has beyond those.
        """
        rows = self.statistics.rows
        counts = np.expm1(2 * (rows[:, :1] + 1)).clip(0)
        further = np.maximum(counts - np.bincount(places.ravel(), minlength=len(rows))[:, np.newaxis], 0)
        totals = further * rows[:, 1:] * (1 + PRIOR_ROWS / np.maximum(counts, 1e-6))
        return replace(self, earlier=np.hstack([further, totals]))

    def for_new_rows(self) -> Floats:
        """Each level's features, from all the rows."""
        return self._features(self.sums.sum(axis=0))

    def for_own_rows(self, places: Array, parts: Array) -> Floats:
        """Each row's features, from the parts that it is not in."""
        features = self._features(np.maximum(self.sums.sum(axis=0) - self.sums, self._floor))
        cells = places + self.statistics.size * parts[:, np.newaxis]
        return np.asarray(features.reshape(-1, features.shape[-1]).take(cells, axis=0)).reshape(
            len(places), -1
        )

    @property
    def _floor(self) -> Floats:
        """Rounding must not leave a weight, or a total of targets that are never negative, below 0."""
        return np.array([0] + [-np.inf if self.task.link == "identity" else 0] * len(self.mean), np.float32)

    def _features(self, sums: Floats) -> Floats:
        counts = sums[..., :1]
        shifts = (sums[..., 1:] + PRIOR_ROWS * self.mean) / (counts + PRIOR_ROWS)
        shifts = self.task.constant_logits(shifts) - self.task.constant_logits(self.mean)
        shifts = scaled(shifts, 0, 1)
        if self.earlier is not None:
            totals = shifts * (counts + PRIOR_ROWS) + self.earlier[:, 1:]
            counts = counts + self.earlier[:, :1]
            shifts = totals / (counts + PRIOR_ROWS)
        return np.concatenate([np.log1p(counts) / 2 - 1, shifts], -1, dtype=np.float32)


def _columns(task: Task, targets: Array, outputs: list[int]) -> Floats:
    return np.asarray(targets == outputs if task.has_class_indices else targets[:, outputs], np.float64)


def _table(inputs: Floats, first: int, second: int) -> LevelTable:
    keys, counts = np.unique(LevelTable(first, second, []).keys_of(inputs), return_counts=True)
    usable = np.flatnonzero((counts > 1) & (keys >= CODES) & (keys % CODES > 0))
    kept = usable[np.argsort(-counts[usable], kind="stable")[: CODES if first == second else MAX_KEYS]]
    return LevelTable(first, second, np.sort(keys[kept]).tolist())


def _is_spread(inputs: Floats, parts: Array, first: int, second: int) -> bool:
    """A level whose rows are all equal, or in one group, lies in one part, and is unknown to its rows."""
    _, levels, counts = np.unique(
        LevelTable(first, second, []).keys_of(inputs)[:, 0], return_inverse=True, return_counts=True
    )
    cells = levels * PARTS + parts
    others, seen = counts[levels] - 1, counts[levels] - np.bincount(cells)[cells]
    return bool(np.sum(seen / np.maximum(others, 1)) >= MIN_SEEN * np.count_nonzero(others))


def _others_mean(keys: Array, y: Floats) -> Floats:
    """For each row, the shrunken mean of the other rows that have its key."""
    _, levels, counts = np.unique(keys, return_inverse=True, return_counts=True)
    totals = np.column_stack([np.bincount(levels, column) for column in y.T])
    return np.asarray((totals[levels] - y) / (counts[levels, np.newaxis] - 1 + PRIOR_ROWS))


def _partial_evidence(y: Floats, feature: Floats, others: list[Floats]) -> float:
    """The correlation of y with the feature, beyond the others, in standard errors."""
    known = np.column_stack([each.ravel() for each in others])
    both = np.column_stack([y.ravel(), feature.ravel()])
    rest = both - known @ np.linalg.lstsq(known.T @ known, known.T @ both)[0]
    products = rest.prod(axis=1).reshape(y.shape).sum(axis=1)
    return float(products.sum() / (np.sqrt(2) * np.linalg.norm(products) + 1e-30))  # each pair counts twice
