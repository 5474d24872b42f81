"""Free text and messy strings as bags of tokens, weighted by TF-IDF. They follow the blocks' inputs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hotprop.data.cells import Text, as_text
from hotprop.encoding.blocks.block import are_most, gone_empty
from hotprop.encoding.tokens import ROW_BITS, checksum, tokens
from hotprop.encoding.values import Values
from hotprop.engines.contract import Inputs
from hotprop.errors import require
from hotprop.formulas import Array, Floats

MAX_TOKENS = 1 << 16  # of a table; the commonest are kept
MIN_CELLS = 2  # that differ and hold a token, for it to be kept
SAMPLED_CHARACTERS = 8_000_000  # of a column
# Character n-grams forgive misspellings, but there are several times as many of them as of words.
MAX_NGRAM_LENGTH, MAX_NGRAM_CHARACTERS = 120, 20_000_000  # of a mean cell, and of a whole column


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """One column's tokens. Only their hashes are kept, in rising order."""

    column: int
    has_ngrams: bool
    hashes: list[int]
    counts: list[int]  # how many of the `sampled` distinct cells hold each
    sampled: int
    longest: int  # the most tokens that one of those cells has
    missing_share: float

    @classmethod
    def fit(cls, column: int, cells: Collection[str], rows: int, missing: int, most: int) -> Self | None:
        """From a column's distinct cells. None if no token tells some of them from the others."""
        length = sum(map(len, cells)) / max(len(cells), 1)
        has_ngrams = length <= MAX_NGRAM_LENGTH and length * rows <= MAX_NGRAM_CHARACTERS
        limit = 2**32 * SAMPLED_CHARACTERS / max(length * len(cells), 1)
        sample = [cell for cell in cells if checksum(cell) < limit]
        pieces = [(hashes, np.bincount(at).max(initial=0)) for _, hashes, at in tokens(sample, has_ngrams)]
        if not pieces:
            return None
        hashes, counts = np.unique(np.concatenate([each for each, _ in pieces]), return_counts=True)
        useful = np.flatnonzero((counts >= MIN_CELLS) & (counts < len(sample)))
        kept = np.sort(useful[np.argsort(-counts[useful], kind="stable")[:most]])
        if not len(kept):
            return None
        longest = min(int(max(each for _, each in pieces)), len(kept))
        found = hashes[kept].tolist(), counts[kept].tolist()
        return cls(column, has_ngrams, *found, len(sample), longest, missing / rows)

    def encode(self, text: Text) -> Any:
        """A CSR array, in which a row that has any known token has a length of 1."""
        from scipy import sparse

        known, rarities = self._lookup
        pieces = []
        for some, hashes, cells in tokens(text.spellings, self.has_ngrams):
            places = known.searchsorted(hashes).clip(max=len(known) - 1)
            is_known = known[places] == hashes
            keys = np.sort(cells[is_known].astype(np.uint64) << ROW_BITS | places[is_known].astype(np.uint64))
            cells, places = (keys >> ROW_BITS).astype(np.int32), keys.astype(np.int32)
            count = some.stop - some.start
            weights = rarities[places]
            weights /= np.sqrt(np.bincount(cells, weights * weights, count))[cells]
            starts = cells.searchsorted(np.arange(count + 1)).astype(np.int32)
            pieces.append(sparse.csr_array((weights, places, starts), (count, len(known))))
        if not pieces:
            return sparse.csr_array((0, len(known)), dtype=np.float32)
        return (sparse.vstack(pieces, "csr") if pieces[1:] else pieces[0])[text.codes]

    def changes(self, values: Values, rows: Array) -> list[str]:
        text = as_text(values.cells(self.column))
        missing = np.array(sum(not text.spellings[code].strip() for code in text.codes[rows].tolist()))
        is_empty = are_most(missing, len(rows), self.missing_share)
        return [gone_empty(values.schema.columns[self.column].name)] if is_empty else []

    @property
    def note(self) -> str:
        kinds = "words, pairs of words and parts of words" if self.has_ngrams else "words and pairs of words"
        return f"{len(self.hashes):,} {kinds}"

    def check(self) -> None:
        require(0 < len(self.hashes) == len(self.counts), "a vocabulary has no counts")
        require(
            all(0 < count < self.sampled < 2**53 for count in self.counts), "a token's count is impossible"
        )
        require(all(0 <= each < 2**32 for each in self.hashes), "a token's hash is impossible")
        require(self.hashes == sorted(self.hashes), "the tokens are out of order")

    @cached_property
    def _lookup(self) -> tuple[Array, Floats]:
        rarities = 1 + np.log((1 + self.sampled) / (1 + np.array(self.counts)))
        return np.array(self.hashes, np.uint32), rarities.astype(np.float32)


def bag_of(vocabularies: Sequence[Vocabulary], values: Values) -> list[Any]:
    return [each.encode(as_text(values.cells(each.column))) for each in vocabularies]


def dense_part(inputs: Inputs, columns: int) -> Floats:
    """The columns before the bag."""
    return np.asarray(
        inputs[:, :columns] if isinstance(inputs, np.ndarray) else inputs[:, :columns].toarray()
    )


def with_bag(dense: Floats, bags: Sequence[Any]) -> Inputs:
    """A CSR array if there is any bag."""
    if not bags:
        return dense
    from scipy import sparse

    parts = [sparse.csr_array(dense)] * bool(dense.shape[1]) + list(bags)
    return sparse.hstack(parts, "csr") if parts[1:] else parts[0]
