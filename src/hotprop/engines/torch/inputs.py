"""What happens before the first layer: `formulas.distortion` and `formulas.embedding`, on tensors."""

import numpy as np
import torch
from torch import Tensor

from hotprop.engines.torch.operations import Backend, split
from hotprop.errors import SettingError
from hotprop.formulas.distortion import Distortion
from hotprop.formulas.embedding import TABLE_WIDTH, Embedding
from hotprop.formulas.interpolation import between, bilinear
from hotprop.formulas.scaling import RELAXED


class Distorter:
    def __init__(self, distortion: Distortion, backend: Backend) -> None:
        self.distortion, self.backend = distortion, backend
        self.fields = backend.numbers(distortion.fields).flatten(1)
        self.places, self.channel = backend.numbers(distortion.grid[:2]), backend.indices(distortion.grid[2])
        self.last = backend.numbers(distortion.shape[:2])[:, None] - 1

    def apply(self, images: Tensor, keys: Tensor, strength: Tensor) -> Tensor:
        _, width, channels = self.distortion.shape
        mix = (2 * self.backend.uniform(~keys, images.shape[1], len(self.fields)) - 1) * strength
        before, beyond = split(self.places + torch.unflatten(mix @ self.fields, 2, (2, -1)), self.last)
        (top, left), (down, right) = before.unbind(2), beyond.unbind(2)
        corner = (top * width + left) * channels + self.channel
        corners = [images.gather(2, corner + step) for step in self.distortion.corner_steps]
        distorted: Tensor = bilinear(corners, down, right)
        return distorted


class Embedder:
    """The ordered tables are padded to one length, so that all their running sums are one operation."""

    def __init__(self, embedding: Embedding, backend: Backend) -> None:
        self.values, self.looked_up = embedding.values, embedding.looked_up
        if embedding.bag.size:
            raise SettingError('A network with a bag trains on the CPU. Use device="cpu".')
        selection = embedding.selection
        self.backend = backend
        self.chosen = backend.indices(np.array(selection.columns, np.int64)) if selection else None
        self.is_relaxed = bool(selection and selection.is_relaxed)
        column, start, size, ordered = embedding.tables
        self.column, self.start = backend.indices(column), backend.indices(start)
        self.last = backend.numbers(size - 1)
        start, size = start[ordered > 0, np.newaxis], size[ordered > 0, np.newaxis]
        place = np.arange(size.max(initial=1))
        padded = start + np.minimum(place, size - 1)
        is_real = place < size
        self.padded, self.real = backend.indices(padded), backend.indices(np.flatnonzero(is_real))
        self.ordered_rows = backend.indices(padded[is_real])
        self.is_real, self.shares, self.is_rise = (
            backend.numbers(table)[..., None] for table in (is_real, is_real / size, place > 0)
        )

    def forward(self, x: Tensor, scales: Tensor, learned: Tensor) -> Tensor:
        x = self._selected(x)
        rows = self._with_ordered(learned, self._centred(self._ordered(learned).cumsum(2)))
        below, beyond = self._places(x)
        found = between(rows.gather(1, below), rows.gather(1, below + 1), beyond)
        found = found.reshape(*x.shape[:2], self.looked_up)
        return torch.cat([found, x[..., : self.values] * scales[:, None]], dim=2)

    def backward(self, x: Tensor, gradient: Tensor, learned: Tensor) -> tuple[Tensor, Tensor]:
        x = self._selected(x)
        below, beyond = self._places(x)
        at_found = gradient[..., : self.looked_up].reshape(below.shape)
        at_rows = learned.new_zeros(learned.shape)
        at_rows.scatter_add_(1, below, (1 - beyond) * at_found).scatter_add_(1, below + 1, beyond * at_found)
        at_rises = self._centred(self._ordered(at_rows)).flip(2).cumsum(2).flip(2) * self.is_rise
        at_scales = (x[..., : self.values] * gradient[..., self.looked_up :]).sum(1)
        return at_scales, self._with_ordered(at_rows, at_rises)

    def _selected(self, x: Tensor) -> Tensor:
        x = x if self.chosen is None else x.index_select(2, self.chosen)
        return self.backend.evaluate(RELAXED, x)[0] if self.is_relaxed else x

    def _places(self, x: Tensor) -> tuple[Tensor, Tensor]:
        below, beyond = split(x.index_select(2, self.column), self.last)
        rows = (self.start + below).flatten(1)[..., None]
        return rows.expand(-1, -1, TABLE_WIDTH), beyond.flatten(1)[..., None]

    def _ordered(self, rows: Tensor) -> Tensor:
        """(members, ordered tables, longest table, TABLE_WIDTH)"""
        return rows.index_select(1, self.padded.flatten()).view(len(rows), *self.padded.shape, TABLE_WIDTH)

    def _centred(self, tables: Tensor) -> Tensor:
        return (tables - (tables * self.shares).sum(2, keepdim=True)) * self.is_real

    def _with_ordered(self, rows: Tensor, tables: Tensor) -> Tensor:
        return rows.index_copy(1, self.ordered_rows, tables.flatten(1, 2).index_select(1, self.real))
