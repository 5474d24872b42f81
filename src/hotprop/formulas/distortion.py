"""Image augmentation: a fresh shift, turn, stretch and elastic warp each time an image is seen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hotprop.errors import SettingError
from hotprop.formulas import Floats
from hotprop.formulas.interpolation import bilinear, split

WARP_KNOTS = 4  # along each side


@dataclass(frozen=True)
class Distortion:
    """Each amount is the largest that is drawn. Images are rows of X, flattened from `shape`.

    Every kind of distortion is a fixed field of pixel displacements. An image gets a random mix of the
    fields, so that a batch's displacements are one matrix product.
    """

    shape: tuple[int, int, int]  # height, width, channels
    shift: float = 0.0  # pixels
    rotation: float = 0.0  # degrees
    scale: float = 0.0  # a share of the size
    stretch: float = 0.0  # change of aspect, and shear, as a share of the size
    elastic: float = 0.0  # pixels

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or min(self.shape[:2]) < 2 or self.shape[2] < 1:
            raise SettingError(f"shape is (height, width, channels), at least 2 x 2 x 1; got {self.shape}.")

    @cached_property
    def grid(self) -> Floats:
        """(3, inputs): each input's own row, column and channel."""
        return np.indices(self.shape, dtype=np.float32).reshape(3, -1)

    @cached_property
    def fields(self) -> Floats:
        """(fields, 2, inputs): how far down and how far right each field looks for each input."""
        height, width, _ = self.shape
        down, right = self.grid[0] - (height - 1) / 2, self.grid[1] - (width - 1) / 2
        none = np.zeros_like(down)
        turn = np.tan(np.radians(self.rotation))
        fields = [
            (none + self.shift, none),
            (none, none + self.shift),
            (turn * right, -turn * down),
            (self.scale * down, self.scale * right),
            (self.stretch * down, -self.stretch * right),
            (self.stretch * right, self.stretch * down),
        ]
        if self.elastic:
            for across in _bumps(self.grid[0] / (height - 1)):
                for along in _bumps(self.grid[1] / (width - 1)):
                    fields += [(self.elastic * across * along, none), (none, self.elastic * across * along)]
        return np.array(fields, dtype=np.float32)

    def apply(self, images: Floats, mix: Floats) -> Floats:
        """Distort each row of `images` by its row of `mix`, which holds an amount from -1 to 1 a field."""
        height, width, channels = self.shape
        places = self.grid[:2] + np.tensordot(mix, self.fields, axes=1)
        (top, down), (left, right) = split(places[:, 0], height), split(places[:, 1], width)
        corner = (top * width + left) * channels + self.grid[2].astype(np.int64)
        corners = [np.take_along_axis(images, corner + step, axis=1) for step in self.corner_steps]
        return np.asarray(bilinear(corners, down, right), dtype=images.dtype)

    @property
    def corner_steps(self) -> tuple[int, int, int, int]:
        """From an input to itself and to its neighbours on the right, below, and both."""
        _, width, channels = self.shape
        return 0, channels, width * channels, (width + 1) * channels


def _bumps(position: Floats) -> list[Floats]:
    """Smooth bumps that add up to 1, centred on knots spread over the middle of [0, 1]."""
    place = np.clip(position * WARP_KNOTS - 0.5, 0, WARP_KNOTS - 1)
    return [np.cos(np.pi / 2 * np.minimum(abs(place - knot), 1)) ** 2 for knot in range(WARP_KNOTS)]
