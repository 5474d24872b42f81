"""Fitting a table that is in memory."""

import time
from dataclasses import replace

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
from hotprop.ensemble.warm_start import carried_on, check_init, with_target
from hotprop.model import Model
from hotprop.model.evaluation import check_rows
from hotprop.recipes.loss_choice import with_chosen_loss
from hotprop.recipes.portfolio import TableRecipes

ROWS_A_BIN, MIN_BINS, MAX_BINS = 12, 4, 128


def fit_table(
    data: Dataset, is_classification: bool, options: Options, started: float | None = None
) -> Model:
    started = started or time.monotonic()
    check_init(options, True, is_classification)
    if init := options.init:
        assert isinstance(init.encoding, TableEncoding)
        target = carried_on(init.target, init.target.y_true(data.y), options.loss)
        options = replace(options, init=with_target(init, target))
        problem = Problem.of(target, data.y, data.sample_weight, options.class_weight)
        encoding = replace(init.encoding, statistics=None)
        fit = Fit(encoding, problem, encoding.transform(data.X), data, options, started)
        recipes = TableRecipes(encoding, len(problem.rows), target.outputs, options)
        return fit.model(recipes.portfolio(), init.record.leaks)
    target = data.target or TargetEncoding.fit(data.y, is_classification)
    problem = Problem.of(target, data.y, data.sample_weight, options.class_weight)
    chunk = as_chunk(data.X)
    schema = data.schema or infer_schema(chunk, options.categorical)
    check_rows(chunk.rows, problem.y_true)
    fitted = fit_encoding(schema, chunk.rows, [(chunk, problem.y_true)], bins_for(len(problem.rows)))
    encoding = fitted.encoding
    values = Values(fitted.encoding.schema, chunk)
    warn_of_findings(fitted, target, values if data.groups is None and data.validation is None else None)
    fit = with_chosen_loss(Fit(encoding, problem, encoding.encode(values), data, options, started))
    return fit.model(
        TableRecipes(encoding, len(problem.rows), target.outputs, options).portfolio(), fitted.leaks
    )


def bins_for(rows: int) -> int:
    return int(np.clip(rows // ROWS_A_BIN, MIN_BINS, MAX_BINS))


def warn_of_findings(fitted: FittedEncoding, target: TargetEncoding, ungrouped: Values | None) -> None:
    """`ungrouped` are rows that will be held out with no regard to groups."""
    in_target = () if fitted.y_true is None else findings.in_the_target(fitted.y_true, target)
    findings.warn_of([*fitted.findings, *in_target, *(repeated_ids(ungrouped) if ungrouped else ())])
