"""What a model remembers of its training images, so that any picture can be brought to their form."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hotprop.data.chunks import Chunk
from hotprop.data.files import TableFiles
from hotprop.data.images.pictures import Images, gather, load_unit, title
from hotprop.data.images.pixels import (
    BYTE_RANGE,
    Pixels,
    Range,
    Shape,
    are_flat,
    from_unit,
    has_colour,
    range_among,
    reshaped,
    sheet,
    to_unit,
    with_channels,
)
from hotprop.encoding.images.glyphs import GlyphForm
from hotprop.encoding.images.survey import REDRAWN_SHAPE, redrawing_helps, survey
from hotprop.encoding.schema import ARRAY_TYPE, Column, Schema
from hotprop.encoding.table import read_table
from hotprop.encoding.values import Values
from hotprop.errors import DataError, ShapeError, require
from hotprop.formulas import Value
from hotprop.formulas.embedding import Embedding

if TYPE_CHECKING:
    from PIL.Image import Image

_SMALLEST_GLYPH_SIDE = 6
_GLYPH_TRAITS = 6


class EncodedImages(NamedTuple):
    rows: Pixels  # (n, height * width * channels), channels last
    blank: NDArray[np.bool_]  # which images show nothing, so that a prediction for them means nothing


@dataclass(frozen=True)
class ImageEncoding:
    """Turns images into a network's input rows.

    Images are an array of (n, height, width[, channels]), or a list of paths, Pillow images and arrays of
    any sizes. Files are read one at a time, so a list of paths costs only the memory of its rows.
    """

    shape: Shape  # what the network sees
    source_shape: Shape  # the training images' own
    levels: Range  # black and white
    dtype: str  # of the rows: "uint8" or "float32"
    reports_blanks: bool  # False if blank images are part of what is to be learned
    glyphs: GlyphForm | None = None
    # The training array's dtype and the shape of one image in it, unless the images came as a list of files.
    array_dtype: str | None = None
    array_shape: tuple[int, ...] = ()
    table: Schema | None = None  # if the training images were the rows of a table

    @property
    def schema(self) -> Schema:
        """How a table with an image in each row is read."""
        return self.table or pixel_schema(math.prod(self.source_shape))

    @property
    def scale(self) -> float:
        """The factor that puts black and white 1 apart."""
        return 1 / (self.levels[1] - self.levels[0])

    @property
    def nudges(self) -> bool:
        """Whether glyphs that are a pixel out of place are shifted, and not redrawn."""
        is_unchanged = self.source_shape == self.shape and self.shape[2] == 1
        return bool(self.glyphs and self.glyphs.means and is_unchanged)

    @classmethod
    def fit(cls, images: Any, labels: ArrayLike | None = None) -> Self:
        """Learn the form of the training images from a bounded sample.

        Photographs of glyphs are redrawn to one size and place only if `labels` show that it helps, because
        size, place or colour may be the very thing to learn.
        """
        images = gather(images)
        found = survey(images)
        blank = are_flat(found.sample, (0, 1))
        plain = cls(found.shape, found.source_shape, found.levels, found.dtype, bool(blank.mean() < 0.01))
        if isinstance(images, np.ndarray):
            plain = replace(plain, array_dtype=images.dtype.name, array_shape=images.shape[1:])
        if min(found.shape[:2]) < _SMALLEST_GLYPH_SIDE:
            return plain
        is_grey = found.shape[2] in (1, 3) and not has_colour(found.sample)
        if is_grey and (form := GlyphForm.learn(found.sample[..., 0])):
            return replace(plain, glyphs=form)
        if labels is None:
            return plain
        labels = np.asarray(labels)
        if labels.shape == (len(images),) and redrawing_helps(images, labels, found):
            return replace(plain, shape=REDRAWN_SHAPE, reports_blanks=True, glyphs=GlyphForm())
        return plain

    def transform(self, images: Any, refuse_blanks: bool = False) -> EncodedImages:
        """Rows for the network. Flat rows of the training images' size are accepted too."""
        if isinstance(images, Chunk | TableFiles):
            images = np.concatenate(
                [as_images(each, self.source_shape) for each in read_table(self.schema, images)]
            )
        images = gather(images)
        if isinstance(images, np.ndarray):
            images = self._stacked(images)
        if isinstance(images, np.ndarray) and images.shape[1:] == self.source_shape == self.shape:
            encoded = self._transform_stack(images)
        else:
            encoded = self._transform_each(images)
        if refuse_blanks and encoded.blank.any():
            first = title(images, int(encoded.blank.argmax()))
            raise DataError(f"{first} is blank, so there is nothing to classify. See `is_blank`.")
        return encoded

    def nudged(self, rows: Value) -> Value:
        """Rows from 0 to 1, with glyphs that are a pixel out of place moved back. ONNX runs this too."""
        assert self.glyphs
        return self.glyphs.paint(self.glyphs.nudged(self.glyphs.paint(rows), self.shape[1]))

    def pictures(self, rows: Pixels) -> NDArray[np.uint8]:
        """Encoded rows as (n, height, width, 3), to look at."""
        unit = to_unit(np.reshape(rows, (-1, *self.shape)), self.levels)
        return from_unit(with_channels(unit[..., : 3 if self.shape[2] >= 3 else 1], 3), BYTE_RANGE, "uint8")

    def preview(self, rows: Pixels) -> Image:
        """Encoded rows as one enlarged picture, ten to a line."""
        from PIL import Image

        tiles = self.pictures(rows)
        image = Image.fromarray(sheet(tiles, min(len(tiles), 10), gap=128))
        zoom = max(1, (224 if len(tiles) <= 100 else 56) // max(self.shape[:2]))
        return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)

    def summary(self) -> list[str]:
        return [f"Images: {' x '.join(map(str, self.shape))} (height, width, channels)"]

    def check(self) -> Embedding:
        """For a loaded encoding. Returns what the networks must read."""
        black, white = self.levels
        require(min(*self.shape, *self.source_shape) > 0, "the images have no pixels")
        require(-math.inf < black < white < math.inf, "black is not below white")
        require(self.glyphs or self.source_shape[2] == self.shape[2], "the channels differ")
        require(self.dtype in ("uint8", "float32"), "the pixels' type is unknown")
        if self.array_dtype is not None:
            require(ARRAY_TYPE.fullmatch(self.array_dtype), "the array's type is unknown")
            require(self.array_shape in (self.source_shape, self.source_shape[:2]), "the array differs")
        if self.table:
            self.table.check()
            require(len(self.table.used) == math.prod(self.source_shape), "the table has other pixels")
        if glyphs := self.glyphs:
            lengths = np.array([*glyphs.box, *glyphs.centre, glyphs.thickness])
            require(((lengths >= 0) & (lengths <= 2 * max(self.shape))).all(), "glyphs don't fit the images")
            require(
                min(glyphs.box) > 0 and len(glyphs.limits) in (0, _GLYPH_TRAITS), "the glyphs have no form"
            )
            require(
                len(glyphs.means) == len(glyphs.variances) in (0, math.prod(self.shape[:2])),
                "the glyphs have another size",
            )
            require(glyphs.limits or not glyphs.means, "coarse glyphs have no limits")
        return Embedding(math.prod(self.shape))

    def _stacked(self, images: Pixels) -> Pixels:
        """An array as (n, height, width, channels)."""
        if images.ndim == 2 and images.shape[1] == math.prod(self.source_shape):
            return images.reshape(-1, *self.source_shape)
        if images.ndim == 4 or (images.ndim == 3 and images.shape[2] > min(4, self.source_shape[1] - 1)):
            return images.reshape(*images.shape[:3], -1)
        raise ShapeError(
            f"Got an array of shape {images.shape}, but expected (n, height, width[, channels]) or rows of "
            f"{math.prod(self.source_shape)} pixels. If this is a single image, put it in a list."
        )

    def _transform_each(self, images: Images) -> EncodedImages:
        rows = np.empty((len(images), math.prod(self.shape)), self.dtype)
        blank = np.empty(len(images), bool)
        for index in range(len(images)):
            picture = load_unit(images, index, self.levels, self.dtype, self.shape[2])
            rows[index], blank[index] = self._encode(picture)
        return EncodedImages(rows, blank)

    def _transform_stack(self, images: Pixels) -> EncodedImages:
        """Images of the training shape, all at once. Those in the training form are left as they are."""
        levels = range_among(images, self.levels)
        if levels != self.levels or (self.dtype == "uint8" and images.dtype != np.uint8):
            stack = from_unit(to_unit(images, levels), self.levels, self.dtype)
        else:
            stack = images.astype(self.dtype, copy=False)
        rows = stack.reshape(len(stack), -1)
        if self.glyphs is None:
            return EncodedImages(rows, are_flat(stack, self.levels) & self.reports_blanks)

        blank = np.zeros(len(rows), bool)
        if self.nudges:
            rows = from_unit(self.nudged(to_unit(rows, self.levels)), self.levels, self.dtype)
        strays = np.flatnonzero(~self._need_no_redrawing(stack, self.levels))
        if len(strays):
            rows = rows.copy()  # they may be the caller's
        for index in strays:
            rows[index], blank[index] = self._encode(to_unit(images[index], levels))
        return EncodedImages(rows, blank)

    def _encode(self, picture: Pixels) -> tuple[Pixels, bool]:
        """The row for one picture from 0 to 1, and whether it is blank."""
        unit = reshaped(picture, self.shape)
        blank = are_flat(unit[None], (0, 1))[0]
        is_ready = False
        if self.glyphs and picture.shape[:2] == self.source_shape[:2]:
            is_ready = self._need_no_redrawing(unit[None], (0, 1))[0]
            if not is_ready and self.nudges and self._need_no_redrawing(1 - unit[None], (0, 1))[0]:
                unit, is_ready = 1 - unit, True  # only its ink and paper were swapped
        if is_ready and self.nudges:
            unit = self.nudged(unit.reshape(1, -1))
        elif self.glyphs and not is_ready:
            from hotprop.encoding.images.redrawing import redraw  # SciPy is slow to import

            ink = redraw(picture, self.glyphs, *self.shape[:2])
            unit = with_channels(self.glyphs.paint(ink)[..., None], self.shape[2])
            blank = not ink.any()
        return from_unit(unit, self.levels, self.dtype).reshape(-1), self.reports_blanks and blank

    def _need_no_redrawing(self, stack: Pixels, levels: Range) -> Pixels:
        assert self.glyphs
        are_ready = self.glyphs.nearly_matches if self.nudges else self.glyphs.matches
        return are_ready(with_channels(stack, 1)[..., 0], levels)


def pixel_schema(pixels: int) -> Schema:
    """For a table whose columns are taken in order."""
    return Schema(tuple(Column(at, "number") for at in range(pixels)), "uint8")


def as_images(values: Values, shape: tuple[int, ...]) -> Pixels:
    """A table's rows as images."""
    for column in values.schema.columns:
        if column.kind != "number" or column.notation.has_words:
            raise DataError(f"Column {column.name!r} doesn't hold pixels, which are numbers. Leave it out.")
    pixels = np.empty((values.rows, math.prod(shape)), np.float32)
    for rows, piece in values.pieces(values.schema.used):
        pixels[rows] = piece
    are_bytes = pixels.min() >= 0 and pixels.max() <= 255 and (pixels == pixels.round()).all()
    return (pixels.astype(np.uint8) if are_bytes else pixels).reshape(-1, *shape)
