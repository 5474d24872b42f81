"""Text as hashed words, pairs of words and character n-grams, for many cells at once.

Model files hold these hashes, so a change to how they are made needs a new kind of block.
"""

import unicodedata
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from hotprop.formulas import Array
from hotprop.formulas.noise import scramble

CHARACTERS_AT_ONCE = 1 << 18  # so that the temporaries stay in the processor's cache
ROW_BITS = np.uint64(32)

_UNKNOWN, SPACE, LETTER, DIGIT, SYMBOL = range(5)
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between words. Each character then
# counts as a word, and a pair of words is a pair of characters.
_UNSPACED = ((0x0E00, 0x109F), (0x1780, 0x17FF), (0x2E80, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF))
_CLASSES = np.zeros(0x110000, np.uint8)  # filled in as characters are met
_ODD = np.uint32(0x9E3779B1)


def checksum(cell: str) -> int:
    """To sample cells by, so that the order of the rows changes nothing."""
    return zlib.crc32(cell.encode(errors="replace"))


def characters(cells: Sequence[str]) -> tuple[Array, Array]:
    """The code points, in one case and form and with a 0 on each side of a cell, and their classes."""
    joined = "\0".join(["", *(cell.replace("\0", " ") for cell in cells), ""])
    folded = unicodedata.normalize("NFKC", joined).casefold()
    points = np.frombuffer(folded.encode("utf-32-le", "surrogatepass"), np.uint32)
    classes = _CLASSES.take(points)
    if not classes.all():
        for point in np.unique(points[classes == _UNKNOWN]).tolist():
            _CLASSES[point] = _class_of(point)
        classes = _CLASSES.take(points)
    return points, classes


def tokens(cells: Sequence[str], has_ngrams: bool) -> Iterator[tuple[slice, Array, Array]]:
    """Piece by piece: some cells, then their tokens' hashes in order, and which of the cells has each."""
    ends = np.cumsum([len(cell) + 1 for cell in cells])
    first = 0
    while first < len(cells):
        stop = int(ends.searchsorted(ends[first] + CHARACTERS_AT_ONCE))
        hashes, rows = _tokens(cells[first:stop], has_ngrams)
        keys = np.sort(hashes.astype(np.uint64) << ROW_BITS | rows.astype(np.uint64))
        keys = keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]
        yield slice(first, stop), (keys >> ROW_BITS).astype(np.uint32), keys.astype(np.uint32)
        first = stop


def _tokens(cells: Sequence[str], has_ngrams: bool) -> tuple[Array, Array]:
    points, classes = characters(cells)
    cell_of = np.cumsum(points == 0, dtype=np.int32) - 1
    is_start = np.append(True, classes[1:] != classes[:-1]) | (classes == SYMBOL)
    starts = np.flatnonzero(is_start)
    places = np.arange(len(points)) - starts[np.cumsum(is_start) - 1]
    words = np.add.reduceat(scramble(points + places.astype(np.uint32) * _ODD), starts, dtype=np.uint32)
    is_word = classes[starts] != SPACE
    words, rows = words[is_word], cell_of[starts[is_word]]
    is_pair = rows[1:] == rows[:-1]
    found = [(words, rows), (_followed(words[:-1], words[1:])[is_pair], rows[1:][is_pair])]
    if has_ngrams:  # of letters only, since the digits of a counter would give away the order of the rows
        is_letter = classes == LETTER
        letters = points * is_letter
        threes = _followed(_followed(letters[:-2], letters[1:-1]), letters[2:])
        fours = _followed(threes[:-1], letters[3:])
        is_inside = is_letter[1:-2] & is_letter[2:-1]
        found += [
            (threes[is_letter[1:-1]], cell_of[1:-1][is_letter[1:-1]]),
            (fours[is_inside], cell_of[1:-2][is_inside]),
        ]
    hashes, cells_of = map(np.concatenate, zip(*found, strict=True))
    return hashes, cells_of


def _followed(first: Array, second: Array) -> Array:
    return np.asarray(scramble(first * _ODD + second + np.uint32(1)))


def _class_of(point: int) -> int:
    category = unicodedata.category(chr(point))
    if category[0] == "Z" or category in ("Cc", "Cf"):
        return SPACE
    if category == "Nd":
        return DIGIT
    is_spaced = not any(low <= point <= high for low, high in _UNSPACED)
    return LETTER if category[0] in "LM" and is_spaced else SYMBOL
