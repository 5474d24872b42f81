"""What hotprop raises and warns. Each message gives the mistake, its place and the repair."""

from typing import Any


class HotpropError(ValueError):
    """Something the user can put right. The command line shows these without a traceback."""


class ShapeError(HotpropError):
    """An array's axes don't match the network or another array."""


class LabelError(HotpropError):
    """The labels don't fit the task."""


class DataError(HotpropError):
    """A value or a file can't be used as input."""


class SettingError(HotpropError):
    """An argument is out of range, or conflicts with another."""


class DivergenceError(HotpropError):
    """Training blew up, nearly always because the learning rate is too large."""

    history: Any = None  # the `History` of the epochs before that


class ModelFileError(HotpropError):
    """A model file is damaged, too new, or not a model file."""


class HotpropWarning(UserWarning):
    """The result is valid, but probably not what the user hoped for."""


def require(condition: object, fault: str) -> None:
    """For the checks on a loaded model. The loader turns the fault into a `ModelFileError`."""
    if not condition:
        raise ValueError(fault)
