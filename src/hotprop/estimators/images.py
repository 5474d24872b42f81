"""The estimator for small images."""

from dataclasses import dataclass
from typing import Any

from hotprop.encoding.labelled import Dataset
from hotprop.ensemble.options import Options
from hotprop.estimators.base import ClassifierMethods
from hotprop.formulas import Array
from hotprop.model import Model
from hotprop.recipes.images import fit_images


@dataclass(eq=False, repr=False, kw_only=True)
class ImageClassifier(ClassifierMethods):
    """Fully connected networks for images: an array (n, height, width[, channels]), or a list of files.

    Its arguments are `Classifier`'s, less `categorical`. `augment=False` turns off the random shifts and
    warps, for images whose class depends on exactly where things lie.
    """

    augment: bool = True

    def is_blank(self, images: Any) -> Array:
        """Which images show nothing. `predict` refuses those."""
        return self._fitted.is_blank(images)

    def _fit(self, data: Dataset, options: Options) -> Model:
        return fit_images(data, options)
