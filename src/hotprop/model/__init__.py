"""A fitted model: input encoding, networks and output decoding. It needs no scikit-learn."""

from hotprop.model.model import Model
from hotprop.model.record import Record, ScoredRows
from hotprop.model.uncertainty import Calibration, Residuals

__all__ = ["Calibration", "Model", "Record", "Residuals", "ScoredRows"]
