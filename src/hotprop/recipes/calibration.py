"""Temperature scaling for a bare Network. The estimators do this for themselves."""

import numpy as np

from hotprop.ensemble.calibration import Scorer, best_inverse_temperature
from hotprop.formulas import Array, Floats
from hotprop.formulas.tasks import Task, find_task


def fit_temperature(task: str | Task, logits: Floats, targets: Array) -> float:
    """The T for which logits / T has the lowest loss on these rows, which must be held out."""
    task = find_task(task) if isinstance(task, str) else task
    logits = np.reshape(logits, (len(logits), -1))
    rows, outputs = logits.shape
    scorer = Scorer(task, task.targets(targets, outputs), None, np.zeros(rows, int), np.zeros(outputs))
    return 1 / best_inverse_temperature(scorer.curves(logits).sum(axis=0))
