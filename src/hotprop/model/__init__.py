"""A fitted model: input encoding, networks and output decoding. It needs no scikit-learn."""

from hotprop.model.calibration import Calibration
from hotprop.model.model import Model
from hotprop.model.record import Record, ScoredRows

__all__ = ["Calibration", "Model", "Record", "ScoredRows"]
