"""Epochs, schedules and stopping: written once, for every engine."""

from hotprop.training.api import train
from hotprop.training.history import History

__all__ = ["History", "train"]
