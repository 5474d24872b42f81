"""The recipe for tables. Most of it comes from RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024)."""

import math
import time
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hotprop.data.frames import as_chunk
from hotprop.encoding import findings
from hotprop.encoding.fitting import FittedEncoding, fit_encoding
from hotprop.encoding.labelled import Dataset
from hotprop.encoding.repeats import repeated_ids
from hotprop.encoding.survey import infer_schema
from hotprop.encoding.table import TableEncoding
from hotprop.encoding.targets import TargetEncoding
from hotprop.encoding.values import Values
from hotprop.ensemble.fitting import Fit
from hotprop.ensemble.options import Options
from hotprop.ensemble.problem import Problem
from hotprop.ensemble.recipe import Recipe
from hotprop.ensemble.warm_start import check_init, for_init, with_layers_of_init
from hotprop.formulas.optimizers import Adam
from hotprop.formulas.schedules import Schedule
from hotprop.model import Model
from hotprop.model.evaluation import check_rows
from hotprop.recipes.pilot import measure_capacity


class Size(NamedTuple):
    width: float
    epochs: float
    min_steps: float


class Effort(NamedTuple):
    members: int
    small_table_members: int  # they are cheap there, and between them can hold out every row
    least: Size  # for a table that longer training doesn't help
    most: Size

    def size(self, capacity: float) -> Size:
        return Size(
            *(low * (high / low) ** capacity for low, high in zip(self.least, self.most, strict=True))
        )


EFFORTS = {
    "fast": Effort(2, 2, Size(128, 16, 500), Size(128, 16, 500)),
    "balanced": Effort(6, 10, Size(128, 14, 400), Size(192, 36, 2000)),
    "best": Effort(16, 16, Size(128, 16, 800), Size(320, 80, 6000)),
}
PILOT = Options("fast", hidden_layers=(64, 64))
ROWS_A_BIN, MIN_BINS, MAX_BINS = 12, 4, 128
ROWS_A_CURVE = 100  # with fewer rows for each embedded number, the tables learn more slowly
SPARSE_INPUTS = 200  # about the most that are not zero in a sparse row, however many columns it has
HELD_SHARE, MAX_HELD = 0.2, 2000
LARGE_TABLE, LARGE_NETWORK = 40_000, 100_000  # rows, and weights; beyond them, training is shortened


def fit_table(
    data: Dataset, is_classification: bool, options: Options, started: float | None = None
) -> Model:
    started = started or time.monotonic()
    check_init(options, True, is_classification)
    if init := options.init:
        assert isinstance(init.encoding, TableEncoding)
        problem = Problem.of(init.target, data.y, data.sample_weight, options.class_weight)
        fit = Fit(init.encoding, problem, init.encode(data.X), data, options, started)
        return fit.model(chosen_recipe(fit, init.encoding, len(problem.rows)), init.record.leaks)
    target = data.target or TargetEncoding.fit(data.y, is_classification)
    problem = Problem.of(target, data.y, data.sample_weight, options.class_weight)
    chunk = as_chunk(data.X)
    schema = data.schema or infer_schema(chunk, options.categorical)
    check_rows(chunk.rows, problem.y_true)
    fitted = fit_encoding(schema, chunk.rows, [(chunk, problem.y_true)], bins_for(len(problem.rows)))
    encoding = fitted.encoding
    values = Values(fitted.encoding.schema, chunk)
    warn_of_findings(fitted, target, values if data.groups is None and data.validation is None else None)
    fit = Fit(encoding, problem, encoding.encode(values), data, options, started)
    return fit.model(chosen_recipe(fit, encoding, len(problem.rows)), fitted.leaks)


def bins_for(rows: int) -> int:
    return int(np.clip(rows // ROWS_A_BIN, MIN_BINS, MAX_BINS))


def warn_of_findings(fitted: FittedEncoding, target: TargetEncoding, ungrouped: Values | None) -> None:
    """`ungrouped` are rows that will be held out with no regard to groups."""
    in_target = () if fitted.y_true is None else findings.in_the_target(fitted.y_true, target)
    findings.warn_of([*fitted.findings, *in_target, *(repeated_ids(ungrouped) if ungrouped else ())])


def chosen_recipe(fit: Fit, encoding: TableEncoding, rows: int) -> Recipe:
    """The recipe, sized by a pilot run unless there is nothing for that to decide."""
    options = fit.options
    effort = EFFORTS[fit.options.effort]
    if options.epochs or options.init or effort.least == effort.most:
        return for_init(table_recipe(encoding, rows, with_layers_of_init(options)), options)
    pilot = table_recipe(encoding, len(fit.problem.rows), PILOT)
    return table_recipe(encoding, rows, options, measure_capacity(fit, pilot))


def table_recipe(encoding: TableEncoding, rows: int, options: Options, capacity: float = 0.5) -> Recipe:
    effort = EFFORTS[options.effort]
    size = effort.size(capacity)
    share = min(HELD_SHARE, max(MAX_HELD / rows, 0.01))
    # Sparse rows stay plain, so that the engine can skip their zeros.
    embedding = None if encoding.is_sparse else encoding.embedding
    recipe = Recipe(
        inputs=embedding.outputs if embedding else encoding.embedding.values,
        hidden=(32 * round(size.width / 32),) * 2,
        activation="silu",
        optimizer=Adam(),
        epochs=0,
        batch_size=_batch_size(rows),
        members=effort.small_table_members if share == HELD_SHARE else effort.members,
        held_share=share,
        schedule=Schedule("cosine", warmup=0.05),
        fade=Schedule("cosine", hold=0.5),
        dropout=0.1,
        embedding=embedding,
        bias_spread=0.5,
        weight_gain=1.2,
    ).overridden_by(options)
    epochs = options.epochs or _epochs(size, recipe, rows * (1 - share))
    return replace(recipe, epochs=epochs, optimizer=_adam(recipe, rows)).with_optimizer_of(options)


def _batch_size(rows: int) -> int:
    return int(np.clip(rows // 32, np.clip(rows // 8, 8, 32), 128 if rows < LARGE_TABLE else 256))


def _epochs(size: Size, recipe: Recipe, rows: float) -> int:
    """Past a large table or network, the time grows only as the square root of the work in an epoch."""
    weights = sum(inputs * units for inputs, units in pairwise((recipe.inputs, *recipe.hidden)))
    epochs = np.clip(size.min_steps / math.ceil(rows / recipe.batch_size), size.epochs, 4 * size.epochs)
    excess = max(rows / LARGE_TABLE, 1) * max(weights / LARGE_NETWORK, 1)
    return math.ceil(float(epochs) / math.sqrt(excess))


def _adam(recipe: Recipe, rows: int) -> Adam:
    """A layer's rate falls with its number of inputs, so that one setting suits every width."""
    first = recipe.inputs if recipe.embedding else min(recipe.inputs, SPARSE_INPUTS)
    rates = {f"weights.{layer}": inputs**-0.5 for layer, inputs in enumerate((first, *recipe.hidden))}
    rates[f"weights.{len(recipe.hidden)}"] /= 2
    rates = rates | {"biases": 0.1}
    decays = {"biases": 0.0}
    if recipe.embedding:
        curves = sum(lookup.ordered for lookup in recipe.embedding.lookups)
        rates |= {"scales": 4, "tables": 0.25 * rows / max(ROWS_A_CURVE * curves, rows)}
        decays |= {"scales": 3}
    return Adam(0.055, (0.9, 0.99), weight_decay=0.02, rate_factors=rates, decay_factors=decays)
