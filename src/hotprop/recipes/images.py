"""The recipe for images."""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hotprop.encoding.images import ImageEncoding
from hotprop.encoding.labelled import Dataset
from hotprop.encoding.targets import TargetEncoding
from hotprop.ensemble.fitting import Fit
from hotprop.ensemble.options import Options
from hotprop.ensemble.problem import Problem
from hotprop.ensemble.race import Candidate, Portfolio
from hotprop.ensemble.recipe import Recipe
from hotprop.ensemble.warm_start import at_lower_rate, check_init
from hotprop.formulas import Array
from hotprop.formulas.distortion import Distortion
from hotprop.formulas.optimizers import Adam
from hotprop.formulas.schedules import Schedule
from hotprop.model import Model


class Effort(NamedTuple):
    hidden: tuple[int, ...]
    epochs: int
    min_steps: int
    batch_size: int
    rate: float
    members: int
    warp: float  # the elastic distortion of glyphs, as a share of the side; 0 for no distortion of any kind
    glyph_dropout: float  # glyphs need little, as they have their distortions
    dropout: float


EFFORTS = {
    "fast": Effort((256, 128), 3, 500, 128, 4e-3, 1, 0, 0, 0),
    "balanced": Effort((256, 256), 26, 3000, 256, 3e-3, 2, 0.055, 0, 0.1),
    "best": Effort((512, 256), 85, 6000, 256, 3e-3, 8, 0.07, 0.05, 0.2),
}
HELD_SHARE, MAX_HELD = 0.15, 1500
MAX_EPOCHS = 4  # times the usual, however few the images
SAMPLED_IMAGES = 500
SHIFT = 0.043  # of the side


def fit_images(data: Dataset, options: Options) -> Model:
    started = time.monotonic()
    check_init(options, False, True)
    init = options.init
    target = init.target if init else data.target or TargetEncoding.fit(data.y, True)
    problem = Problem.of(target, data.y, data.sample_weight, options.class_weight)
    encoding = (
        init.encoding if init else replace(ImageEncoding.fit(data.X, problem.y_true[:, 0]), table=data.schema)
    )
    assert isinstance(encoding, ImageEncoding)
    rows = encoding.transform(data.X).rows
    recipe = image_recipe(encoding, rows, options)
    candidate = Candidate("standard", lambda _: recipe)
    if init:
        candidate = Candidate("standard", lambda _: at_lower_rate(recipe, options), networks=init.networks)
    members = len(candidate.networks) or options.n_networks or EFFORTS[options.effort].members
    portfolio = Portfolio((candidate,), members, min(HELD_SHARE, MAX_HELD / len(rows)))
    return Fit(encoding, problem, rows, data, options, started).model(portfolio)


def image_recipe(encoding: ImageEncoding, rows: Array, options: Options) -> Recipe:
    effort, (count, inputs) = EFFORTS[options.effort], rows.shape
    batch_size = options.batch_size or int(np.clip(count // 32, 16, effort.batch_size))
    epochs = np.clip(
        effort.min_steps / math.ceil(count / batch_size), effort.epochs, MAX_EPOCHS * effort.epochs
    )
    mean = rows[:: max(count // SAMPLED_IMAGES, 1)].mean(dtype=np.float64)
    recipe = Recipe(
        inputs=inputs,
        hidden=effort.hidden,
        activation="silu",
        optimizer=Adam(effort.rate, (0.9, 0.99), weight_decay=0.05, decay_factors={"biases": 0}),
        epochs=math.ceil(epochs),
        batch_size=batch_size,
        schedule=Schedule("linear", warmup=0.1),
        fade=Schedule("linear", hold=0.7, floor=0.2),
        dropout=effort.glyph_dropout if encoding.glyphs else effort.dropout,
        label_smoothing=0.03,
        distortion=_distortion(encoding, effort.warp) if options.augment else None,
        input_scale=encoding.scale,
        input_shift=-float(mean) * encoding.scale,
        image_shape=encoding.shape,
    )
    return recipe.overridden_by(options).with_optimizer_of(options)


def _distortion(encoding: ImageEncoding, warp: float) -> Distortion | None:
    """Handwriting bends and turns. Other pictures may not, so they are only nudged."""
    side = min(encoding.shape[:2])
    if side < 2 or not warp:
        return None
    if encoding.glyphs:
        return Distortion(
            encoding.shape, 0.85 * warp * side, rotation=13, scale=0.13, stretch=0.08, elastic=warp * side
        )
    return Distortion(encoding.shape, SHIFT * side, scale=0.03)
