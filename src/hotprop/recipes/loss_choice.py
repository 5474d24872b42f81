"""Choosing among the losses that estimate a mean, by a quick run of each on the same held-out rows."""

from dataclasses import replace

import numpy as np

from hotprop.ensemble.fitting import Fit
from hotprop.ensemble.options import Options
from hotprop.formulas import Floats
from hotprop.formulas.losses import LOSSES, SQUARED_ERROR, Loss, find_loss, mean_and_spread
from hotprop.model import ScoredRows
from hotprop.recipes.kinds import QUICK
from hotprop.recipes.portfolio import TableRecipes

MIN_ROWS = 50
MIN_VARIATION = 0.4  # the standard deviation over the mean; with less, the losses hardly differ
MIN_SKEWNESS = 0.5
SIGNIFICANT = 1.5  # standard errors
FLOOR = 0.01  # of the mean; a prediction below it is judged as if it were that


def with_chosen_loss(fit: Fit) -> Fit:
    if fit.target.classes or fit.options.init:
        return fit
    if fit.options.loss not in (None, "auto"):
        return fit.with_loss(find_loss(fit.options.loss))
    losses = _plausible_losses(fit)
    if len(losses) == 1:
        return fit
    fits = [fit.with_loss(loss) for loss in losses]
    recipes = TableRecipes(fit.encoding, len(fit.problem.rows), fit.target.outputs, Options("fast"))  # type: ignore[arg-type]
    kind = replace(QUICK, reading=replace(QUICK.reading, bag_width=0))
    portfolio = replace(recipes.portfolio(), candidates=(recipes.candidate(kind),))
    trials = [each.trial(portfolio) for each in fits]
    scored = {each: trial for each, trial in zip(fits, trials, strict=True) if trial}
    return list(scored)[_best(list(scored.values()), losses)] if scored else fit


def _plausible_losses(fit: Fit) -> list[Loss]:
    y = fit.problem.y_true[fit.problem.rows]
    lowest = min(y.min(), fit.scored.y_true.min())
    if len(y) < MIN_ROWS or min(*fit.target.low, lowest) < 0 or not y.any(axis=0).all():
        return [SQUARED_ERROR]
    mean, spread = mean_and_spread(y)
    skewness = np.mean(((y - mean) / spread) ** 3, axis=0)
    if not ((spread > MIN_VARIATION * mean) & (skewness > MIN_SKEWNESS)).any():
        return [SQUARED_ERROR]
    return [SQUARED_ERROR, LOSSES["poisson"], LOSSES["gamma" if lowest > 0 else "tweedie"]]


def _best(trials: list[ScoredRows], losses: list[Loss]) -> int:
    """Each is judged by all the losses, but one whose squared error is clearly not the lowest is out."""
    _, y_true, _, weights = trials[0][:4]
    if not (size := y_true.mean(axis=0)).all():  # rows with no event would favour whichever predicts least
        return 0
    shares = np.full(len(y_true), 1 / len(y_true)) if weights is None else weights / weights.sum()

    def row_losses(trial: ScoredRows, loss: Loss) -> Floats:
        floor = min(FLOOR, (y_true / size)[y_true > 0].min(initial=FLOOR))
        logits = loss.logits(np.maximum(trial.output / size, floor))
        return np.asarray(loss.function(logits, y_true / size).mean(axis=1))

    table = np.array([[row_losses(trial, loss) for loss in losses] for trial in trials])
    means = np.maximum(table @ shares, 1e-30)
    excess = table[:, 0] - table[means[:, 0].argmin(), 0]
    errors = np.linalg.norm((excess - (excess @ shares)[:, np.newaxis]) * shares, axis=1)
    return int(np.where(excess @ shares > SIGNIFICANT * errors, np.inf, np.log(means).sum(axis=1)).argmin())
