"""What a model makes of a drawing, as plain data for the page."""

from typing import Any

import numpy as np
from PIL import Image

from hotprop.model.predictions import class_names
from hotprop.model.subject import image_encoding, model_of
from hotprop.plots.axes import shortened

CANVAS_SIDE = 280
MAX_CLASSES = 12
MAX_UNITS = 1024  # of a layer


class Reader:
    def __init__(self, model: Any) -> None:
        self.model, self.encoding = model_of(model), image_encoding(model)
        self.names = [shortened(name, 40) for name in class_names(self.model)]
        # Other images are stretched to the training shape, so the canvas has that shape to begin with.
        height, width = (1, 1) if self.encoding.glyphs else self.encoding.source_shape[:2]
        self.size = tuple(max(1, CANVAS_SIDE * side // max(height, width)) for side in (width, height))
        self.read(bytes(self.pixels))  # a model that can't read a drawing fails now, not at the first stroke

    @property
    def pixels(self) -> int:
        return self.size[0] * self.size[1]

    def describe(self) -> dict[str, Any]:
        return {
            "canvas": self.size,
            "input": self.encoding.shape[1::-1],
            "readsEitherInk": self.encoding.glyphs is not None,
            "networks": len(self.model.networks),
            "layers": self.model.networks[0].widths[1:-1],
            "mostUnits": MAX_UNITS,
            "classes": self.names[:MAX_CLASSES],
            "classCount": len(self.names),
        }

    def read(self, grey: bytes) -> dict[str, Any]:
        """`grey` has a byte for each pixel of the canvas, line by line."""
        rows, blank = self.encoding.transform(Image.frombytes("L", (self.size[0], self.size[1]), grey))
        if blank[0]:
            return {"blank": True}
        probabilities = self.model.target.probabilities(self.model.output_of_encoded(rows, threads=1))[0]
        shown = np.arange(len(probabilities))
        if len(shown) > MAX_CLASSES:
            shown = np.argsort(-probabilities)[:MAX_CLASSES]
        hidden = self.model.networks[0].forward(rows).activations[1:-1]
        return {
            "blank": False,
            "input": self.encoding.pictures(rows).ravel().tolist(),
            "layers": [layer[0, :MAX_UNITS].astype(float).round(4).tolist() for layer in hidden],
            "classes": [self.names[at] for at in shown],
            "probabilities": probabilities[shown].tolist(),
        }
