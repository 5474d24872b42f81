"""From a table's encoding and the user's options to the kinds that race on it, and their recipes."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise

import numpy as np

from hotprop.encoding.table import TableEncoding
from hotprop.ensemble.member_inputs import Reading
from hotprop.ensemble.options import Options
from hotprop.ensemble.race import Candidate, Portfolio
from hotprop.ensemble.recipe import Recipe, layerwise_adam
from hotprop.ensemble.warm_start import at_lower_rate
from hotprop.formulas.architecture import Architecture
from hotprop.formulas.embedding import TABLE_WIDTH, Bag, Embedding
from hotprop.formulas.schedules import Schedule
from hotprop.model import Model
from hotprop.recipes.kinds import EFFORTS, KINDS, STANDARD, TEXT, Kind

HELD_SHARE, MAX_HELD = 0.2, 2500  # for each member
LARGE_TABLE, LARGE_NETWORK = 40_000, 100_000  # rows, and weights; beyond them, training is shortened
DECAY_STEPS = 600  # a longer run's decay is spread more thinly, so that its total stays the same
MIN_EPOCH_STEPS = 8  # a tiny table gets no more epochs than if each took this many steps
MIN_SCREENED_INPUTS = 12
MAX_WHITENED_INPUTS = 512
SPARSE_INPUTS = 200  # about the most that are not zero in a sparse row, however many columns it has
MAX_PLAIN_SPARSE = 2048  # more columns of a sparse matrix are read as a bag
MAX_BAG_WIDTH = 32


@dataclass(frozen=True)
class TableRecipes:
    encoding: TableEncoding
    rows: int
    outputs: int
    options: Options

    def portfolio(self) -> Portfolio:
        options = self.options
        effort = EFFORTS[options.effort]
        members = effort.members[self.held_share < HELD_SHARE]
        if options.init:
            candidates = self.carried_on(options.init)
            members = max(len(each.networks) for each in candidates)
            return Portfolio(candidates, members, self.held_share, spread_members=effort.spread_members)
        kinds, spares = (list(filter(self._suits, each)) for each in (effort.kinds, effort.spares))
        kinds.sort(key=lambda kind: not kind.reading.bag_width)  # so that a time limit never skips the text
        if options.hidden_layers is not None:
            kinds, spares = [self.only_kind], []
        if options.epochs:
            effort = effort._replace(lengthenings=0)
        return Portfolio(
            tuple(self.candidate(kind, effort.lengthenings) for kind in kinds),
            options.n_networks or members,
            self.held_share,
            1 if options.n_networks or options.hidden_layers is not None else effort.max_kinds,
            effort.race_rows,
            effort.race_folds,
            effort.spread_members,
            tuple(self.candidate(kind, effort.lengthenings) for kind in spares),
        )

    @property
    def held_share(self) -> float:
        return min(HELD_SHARE, max(MAX_HELD / self.rows, 0.01))

    @property
    def only_kind(self) -> Kind:
        """For layers that the user gives. It reads every column."""
        kind = TEXT if self._bag_size else replace(STANDARD, reading=Reading())
        return replace(kind, name="custom")

    def candidate(self, kind: Kind, lengthenings: int = 0) -> Candidate:
        longer = self.candidate(kind.longer(), lengthenings - 1) if lengthenings and kind.hidden else None
        reading = replace(kind.reading, bag_width=self._bag_width(kind))
        return Candidate(
            kind.name, partial(self.recipe, kind), None if self.encoding.is_sparse else reading, longer
        )

    def carried_on(self, model: Model) -> tuple[Candidate, ...]:
        """Each of the model's kinds, with its own networks."""
        networks = iter(model.networks)
        encoding = model.encoding
        assert isinstance(encoding, TableEncoding)
        reading = Reading(bag_width=bool(encoding.vocabularies)) if encoding.statistics else None
        candidates = []
        for name, count, share in model.kinds:
            own = tuple(islice(networks, count))
            recipe = at_lower_rate(self.recipe_like(name, own[0].architecture), self.options)
            candidates.append(Candidate(name, partial(_same, recipe), reading, networks=own, share=share))
        return tuple(candidates)

    def recipe_like(self, name: str, architecture: Architecture) -> Recipe:
        kind = next((kind for kind in KINDS if kind.name in name), STANDARD)
        return self.recipe(
            replace(kind, hidden=architecture.widths[1:-1]), architecture.embedding, is_given=True
        )

    def recipe(self, kind: Kind, embedding: Embedding | None = None, is_given: bool = False) -> Recipe:
        """Unless it is given, the embedding is of every column."""
        if not (embedding or is_given):
            embedding = self._whole_embedding(kind)
        inputs = embedding.outputs if embedding else self.encoding.embedding.values
        recipe = Recipe(
            inputs=inputs,
            hidden=kind.hidden,
            activation=kind.activation,
            optimizer=layerwise_adam(None, 1, (), 1),
            epochs=0,
            batch_size=_batch_size(self.rows),
            schedule=Schedule("cosine", warmup=0.05),
            fade=Schedule("cosine", hold=0.5) if kind.fades else Schedule("constant"),
            dropout=kind.dropout,
            label_smoothing=kind.label_smoothing,
            embedding=embedding,
            bias_spread=0.5,
            weight_gain=1.2,
        ).overridden_by(replace(self.options, hidden_layers=None) if is_given else self.options)
        trained_rows = self.rows * (1 - self.held_share)
        epochs = self.options.epochs or _epochs(kind, recipe, trained_rows)
        optimizer = layerwise_adam(
            embedding,
            inputs if embedding else min(inputs, SPARSE_INPUTS),
            recipe.hidden,
            self.rows,
            kind.rate,
            kind.decay
            * (1 if kind.fades else min(DECAY_STEPS * recipe.batch_size / (epochs * trained_rows), 1)),
            kind.scale_rate,
            kind.scale_decay,
            kind.table_rate,
            kind.table_decay,
            kind.bag_rate,
        )
        return replace(recipe, epochs=epochs, optimizer=optimizer).with_optimizer_of(self.options)

    def _whole_embedding(self, kind: Kind) -> Embedding | None:
        """A narrow sparse matrix has none, so that the engine can skip its zeros."""
        bag = Bag(self._bag_size, self._bag_width(kind))
        if self.encoding.is_sparse:
            return Embedding(0, bag=bag) if bag.size else None
        return replace(self.encoding.embedding, bag=bag)

    @property
    def _bag_size(self) -> int:
        embedding = self.encoding.embedding
        is_wide = self.encoding.is_sparse and embedding.values > MAX_PLAIN_SPARSE
        return embedding.values if is_wide else embedding.bag.size

    def _bag_width(self, kind: Kind) -> int:
        """Enough to tell the classes apart."""
        if not (self._bag_size and (kind.reading.bag_width or not self._has_dense)):
            return 0
        wanted = TABLE_WIDTH * math.ceil(self.outputs / TABLE_WIDTH)
        return min(max(kind.reading.bag_width, wanted), MAX_BAG_WIDTH)

    @property
    def _has_dense(self) -> bool:
        return self._bag_size < self.encoding.embedding.inputs

    def _suits(self, kind: Kind) -> bool:
        reading = kind.reading
        embedding = self.encoding.embedding
        if reading.bag_width or not self._has_dense:
            return bool(reading.bag_width and self._bag_size)
        if reading.start != "flat":
            return any(lookup.ordered for lookup in embedding.lookups)
        if reading.screened:
            return embedding.values >= MIN_SCREENED_INPUTS and not self.encoding.is_sparse
        if reading.whitened:
            return 1 < embedding.values <= MAX_WHITENED_INPUTS and not self.encoding.is_sparse
        return True


def _same(recipe: Recipe, embedding: Embedding | None) -> Recipe:
    return recipe


def _batch_size(rows: int) -> int:
    return int(np.clip(rows // 32, np.clip(rows // 8, 8, 32), 128 if rows < LARGE_TABLE else 256))


def _epochs(kind: Kind, recipe: Recipe, rows: float) -> int:
    """Past a large table or network, the time grows only as the square root of the work in an epoch."""
    weights = sum(inputs * units for inputs, units in pairwise((recipe.inputs, *recipe.hidden)))
    most = kind.min_steps / MIN_EPOCH_STEPS
    epochs = np.clip(
        kind.min_steps / math.ceil(rows / recipe.batch_size), kind.epochs, max(most, kind.epochs)
    )
    excess = max(rows / LARGE_TABLE, 1) * max(weights / LARGE_NETWORK, 1)
    return math.ceil(float(epochs) / math.sqrt(excess))
