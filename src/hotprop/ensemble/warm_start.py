"""Carrying on from a saved model: its encoding, classes and networks stay, and the rest is done afresh."""

from dataclasses import replace

import numpy as np

from hotprop.encoding.table import TableEncoding
from hotprop.ensemble.options import Options
from hotprop.ensemble.recipe import Recipe
from hotprop.errors import SettingError
from hotprop.formulas.activations import find_activation

RATE_SHARE = 0.3  # of the recipe's peak rate, which would wipe out what the networks know


def check_init(options: Options, is_table: bool, is_classification: bool | None) -> None:
    if not (init := options.init):
        return
    if isinstance(init.encoding, TableEncoding) != is_table:
        kinds = ("a table", "images") if is_table else ("images", "a table")
        raise SettingError(f"This fit is on {kinds[0]}, but the model in `init` was trained on {kinds[1]}.")
    if is_classification not in (None, bool(init.target.classes)):
        wanted = "classifier" if is_classification else "regression model"
        raise SettingError(f"`init` must be a {wanted}, but its task is {init.task}.")
    layers = init.networks[0].architecture
    hidden = layers.widths[1:-1]
    if options.hidden_layers is not None and tuple(np.atleast_1d(options.hidden_layers)) != hidden:
        raise SettingError(f"The model in `init` has the hidden layers {hidden}, which can't change.")
    if options.activation is not None and find_activation(options.activation).name != layers.activation.name:
        raise SettingError(
            f"The model in `init` has the activation {layers.activation.name}, which can't change."
        )


def with_layers_of_init(options: Options) -> Options:
    """So that a recipe's rates and length suit the networks that it will really train."""
    return replace(options, hidden_layers=options.init.networks[0].widths[1:-1]) if options.init else options


def for_init(recipe: Recipe, options: Options) -> Recipe:
    if not options.init:
        return recipe
    optimizer = recipe.optimizer
    if not options.learning_rate and isinstance(options.optimizer, str | None):
        optimizer = replace(optimizer, learning_rate=RATE_SHARE * optimizer.learning_rate)
    return replace(recipe, members=len(options.init.networks), optimizer=optimizer)
