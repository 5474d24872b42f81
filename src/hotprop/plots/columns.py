"""Which columns of a table a model relies on: permutation importance, and its plot."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hotprop.data.rows import sample
from hotprop.encoding.table import TableEncoding
from hotprop.errors import SettingError
from hotprop.formulas.embedding import TABLE_WIDTH
from hotprop.model.predictions import Predictions
from hotprop.plots.axes import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hotprop.formulas import Floats
    from hotprop.network import Network

MAX_MEASURED = 100
MAX_SHOWN = 15
MIN_ROWS, MAX_ROWS = 100, 3000
MAX_PRODUCTS = 1e11  # multiplications, over all the columns measured


class Importance(NamedTuple):
    """How much the loss rises when a column's values are shuffled among the rows, largest first.

    The loss is the log loss, or the squared error as a share of the target's variance.
    """

    names: list[str]
    columns: list[int]  # positions among the training columns
    rises: Floats
    standard_errors: Floats
    rows: int
    unmeasured: int  # in a wide table, the columns to which the first layer responds least

    @classmethod
    def of(cls, predictions: Predictions) -> Importance:
        model = predictions.model
        encoding = predictions.model.encoding
        if not isinstance(encoding, TableEncoding):
            raise SettingError(
                "Importance is for the columns of a table. For images, see first_layer_weights."
            )
        used = np.unique(encoding.origins)
        cost = min(len(used), MAX_MEASURED) * sum(net.architecture.products for net in model.networks)
        budget = int(np.clip(MAX_PRODUCTS / cost, MIN_ROWS, MAX_ROWS))
        picked = sample(len(predictions.rows), budget)
        repeats = min(budget // len(picked), 5)  # a few rows are shuffled several ways
        part = predictions.part(np.tile(picked, repeats))
        inputs = part.inputs()
        weights = part.weights[: len(picked)]
        shuffled = inputs[np.random.default_rng(0).permutation(len(part.rows))]

        def losses(of: Any) -> Floats:
            answers = replace(part, output=model.output_of_encoded(of))
            return np.asarray(answers.losses().mean(axis=1).reshape(repeats, -1).mean(axis=0))

        measured = used
        if len(used) > MAX_MEASURED:
            responses = sum(_responses(network, inputs[:MIN_ROWS]) for network in model.networks)
            measured = used[np.argsort(-np.bincount(encoding.origins, responses)[used])[:MAX_MEASURED]]
        masks = (encoding.origins == column for column in measured)
        mixed = (encoding.adapted(inputs * ~mask + shuffled * mask, encoding) for mask in masks)
        changes = np.array(list(map(losses, mixed))) - losses(inputs)
        shares = weights / weights.sum()
        rises = changes @ shares
        errors = np.linalg.norm((changes - rises[:, np.newaxis]) * shares, axis=1)
        order = np.argsort(-rises, kind="stable")
        columns = measured[order].tolist()
        names = [column_title(encoding.columns[at].name) for at in columns]
        return cls(names, columns, rises[order], errors[order], len(picked), len(used) - len(measured))


def column_importance(importance: Importance, ax: Axes | None = None) -> Axes:
    """The most important columns, from `Importance.of(predictions)`, with one standard error each way."""
    ax = axes_or_new(ax)
    names, rises = importance.names[:MAX_SHOWN], importance.rises[:MAX_SHOWN]
    errors = importance.standard_errors[:MAX_SHOWN]
    ax.barh(range(len(names)), rises, 0.7, xerr=errors, error_kw={"linewidth": 1})
    ax.set_yticks(range(len(names)), [literal(name, 24) for name in names])
    ax.set(xlabel="rise in loss when shuffled", ylim=(len(names) - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=5)
    ax.grid(False, axis="y")
    return ax


def column_title(name: str | int) -> str:
    return name if isinstance(name, str) else f"column {name}"


def _responses(network: Network, inputs: Any) -> Floats:
    """For each encoded column, the variance that it alone causes in the first layer's units."""
    read = network.forward(inputs).activations[0]
    variances = (read**2).mean(axis=0) - read.mean(axis=0) ** 2  # spelt out, since it may be sparse
    responses = np.square(network.weights[0]).sum(axis=0) * variances
    if (embedding := network.architecture.embedding) is None:
        return np.asarray(responses)
    columns = np.append(embedding.tables.column.repeat(TABLE_WIDTH), np.arange(embedding.values))
    columns = np.take(embedding.selection.columns, columns) if embedding.selection else columns
    found = np.bincount(columns.astype(np.intp), responses[: len(columns)], embedding.inputs).astype(float)
    if embedding.bag.width:
        squares = inputs[:, embedding.dense :].power(2).mean(axis=0)
        moves = network.parameters.named["bag"] @ network.weights[0][:, len(columns) :].T
        found[embedding.dense :] = squares * np.square(moves).sum(axis=1)
    return found
