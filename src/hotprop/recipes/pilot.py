"""Two tiny trial runs, which tell a table that rewards long training from one that is soon exhausted."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from hotprop.engines.contract import Examples
from hotprop.ensemble.calibration import Scorer
from hotprop.ensemble.fitting import Fit
from hotprop.ensemble.members import Job, Member, train_member
from hotprop.ensemble.recipe import Recipe
from hotprop.ensemble.sources import InMemory
from hotprop.formulas import Floats

STEPS = (200, 800)
# The gains at which capacity is 0 and 1. An ensemble still gains where one small network loses a little.
POOR_GAIN = -0.05
AMPLE_GAIN = 0.15


def measure_capacity(fit: Fit, recipe: Recipe) -> float:
    """From 0 to 1: how much the held-out loss gains from four times the steps."""
    jobs = fit.jobs(recipe, fit.folds(recipe, fit.problem.rows))
    held = [job.validation for job in jobs if job.validation]
    if len(held) < len(jobs):
        return 0.0
    with ThreadPoolExecutor(fit.cores) as pool:
        logits = list(pool.map(partial(_trial, fit.examples), jobs, held))
    targets = np.concatenate([each.targets for each in held])
    weights = None if held[0].weights is None else np.concatenate([each.weights for each in held])
    problem = fit.problem
    scorer = Scorer(
        problem.target.task, targets, weights, np.zeros(len(targets), int), problem.constant_logits
    )
    short, long = (scorer.curves(np.concatenate(each)).min() for each in zip(*logits, strict=True))
    return float(np.interp(1 - long / max(short, 1e-30), [POOR_GAIN, AMPLE_GAIN], [0, 1]))


def _trial(examples: Examples, job: Job, held: Examples) -> list[Floats]:
    """The held-out logits after each length of training."""
    order = np.random.default_rng(job.seed).permutation(job.rows)
    results = []
    for steps in STEPS:
        rows = np.resize(order, steps * job.recipe.batch_size)
        trial = Job(replace(job.recipe, epochs=1), job.network, job.seed, rows, snapshots=1)
        member = train_member(trial, Member.starting(trial), InMemory(examples))
        results.append(member.network.logits(held.inputs, threads=1))
    return results
