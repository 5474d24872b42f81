"""Carrying on from a saved model: its encoding, classes and networks stay, and the rest is done afresh."""

from dataclasses import replace

import numpy as np

from hotprop.encoding.table import TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.ensemble.options import Options
from hotprop.ensemble.recipe import Recipe
from hotprop.errors import LabelError, SettingError
from hotprop.formulas import Array
from hotprop.formulas.activations import find_activation
from hotprop.formulas.losses import LOSSES, Loss, find_loss
from hotprop.formulas.tasks import find_task
from hotprop.model import Model

RATE_SHARE = 0.3  # of the recipe's peak rate, which would wipe out what the networks know


def check_init(options: Options, is_table: bool, is_classification: bool | None) -> None:
    if is_classification and options.loss not in (None, "auto"):
        raise SettingError("`loss` is for regression. A classifier always uses cross-entropy.")
    if not (init := options.init):
        return
    if isinstance(init.encoding, TableEncoding) != is_table:
        kinds = ("a table", "images") if is_table else ("images", "a table")
        raise SettingError(f"This fit is on {kinds[0]}, but the model in `init` was trained on {kinds[1]}.")
    if is_classification not in (None, bool(init.target.classes)):
        wanted = "classifier" if is_classification else "regression model"
        raise SettingError(f"`init` must be a {wanted}, but its task is {init.task}.")
    if options.n_networks not in (None, len(init.networks)):
        raise SettingError(f"The model in `init` has {len(init.networks)} networks, which can't change.")
    layers = init.networks[0].architecture
    hidden = layers.widths[1:-1]
    if options.hidden_layers is not None and tuple(np.atleast_1d(options.hidden_layers)) != hidden:
        raise SettingError(f"The model in `init` has the hidden layers {hidden}, which can't change.")
    if options.activation is not None and find_activation(options.activation).name != layers.activation.name:
        raise SettingError(
            f"The model in `init` has the activation {layers.activation.name}, which can't change."
        )


def carried_on(target: TargetEncoding, y_true: Array, asked: str | Loss | None) -> TargetEncoding:
    if target.classes:
        return target
    loss = target.loss if asked in (None, "auto") else find_loss(asked)
    if loss.link != target.loss.link:
        raise SettingError(
            f"The model was trained with the loss {target.loss.name!r}, and {loss.name!r} has another link. "
            "Keep its loss, or fit afresh."
        )
    if asked in (None, "auto") and loss.name == "gamma" and not y_true.all():
        loss = LOSSES["tweedie"]
    if loss.link == "log" and y_true.min() < 0:
        raise LabelError(
            f"The target goes down to {y_true.min():g}, but the model was trained with the loss "
            f"{target.loss.name!r}, which can't predict below 0. Fit afresh."
        )
    return replace(target, task=find_task("regression", loss)).widened_for(y_true)


def with_target(model: Model, target: TargetEncoding) -> Model:
    if target.task == model.target.task:
        return replace(model, target=target)
    return replace(model, target=target, networks=tuple(each.copy(target.loss) for each in model.networks))


def at_lower_rate(recipe: Recipe, options: Options) -> Recipe:
    if options.learning_rate or not isinstance(options.optimizer, str | None):
        return recipe
    rate = RATE_SHARE * recipe.optimizer.learning_rate
    return replace(recipe, optimizer=replace(recipe.optimizer, learning_rate=rate))
