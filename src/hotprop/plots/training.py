"""Plots of how training went."""

from typing import TYPE_CHECKING

from hotprop.errors import SettingError
from hotprop.plots.axes import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hotprop.training import History
    from hotprop.training.range_test import RangeTest

MAX_MARKED_EPOCHS = 30
WIDEST_LINEAR_RANGE = 20  # the highest loss over the lowest


def learning_curves(history: History, ax: Axes | None = None) -> Axes:
    """The training and validation loss by epoch, with the best epoch marked."""
    ax = axes_or_new(ax)
    marker = "." if history.epochs <= MAX_MARKED_EPOCHS else ""
    for name, losses in {"training": history.train_loss, "validation": history.validation_loss}.items():
        if losses:
            ax.plot(range(1, len(losses) + 1), losses, marker=marker, label=name)
    if history.best_epoch is not None:
        _mark(ax, history.best_epoch + 1, f"best epoch, {history.best_epoch + 1}")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return _finish(ax, "epoch", history.train_loss + history.validation_loss)


def accuracy_curve(history: History, ax: Axes | None = None) -> Axes:
    """A classifier's validation accuracy by epoch."""
    if not (accuracy := history.validation_accuracy):
        raise SettingError("This history has no accuracy. Train a classifier with `validation=(X, y)`.")
    ax = axes_or_new(ax)
    ax.plot(range(1, len(accuracy) + 1), accuracy, marker="." * (len(accuracy) <= MAX_MARKED_EPOCHS))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="epoch", ylabel="validation accuracy")
    return ax


def range_test(result: RangeTest, ax: Axes | None = None) -> Axes:
    """The loss against the learning rate, from `hotprop.find_learning_rate`, with the suggestion marked."""
    ax = axes_or_new(ax)
    ax.semilogx(result.rates, result.losses, label="loss as the rate grows")
    if result.suggestion is not None:
        _mark(ax, result.suggestion, f"suggested, {result.suggestion:g}")
    return _finish(ax, "learning rate", result.losses.tolist())


def _mark(ax: Axes, place: float, label: str) -> None:
    ax.axvline(place, color="grey", linestyle="--", label=label)


def _finish(ax: Axes, across: str, losses: list[float]) -> Axes:
    if losses and 0 < WIDEST_LINEAR_RANGE * min(losses) < max(losses):
        ax.set_yscale("log")
    ax.set(xlabel=across, ylabel="loss")
    ax.legend()
    return ax
