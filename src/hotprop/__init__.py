"""Fast, accurate and safe fully connected neural networks."""

from importlib import import_module

__version__ = "0.1.0"

# Names load on first use, so that the command line starts quickly and only estimators import scikit-learn.
# Type checkers and editors find them in __init__.pyi.
_MODULES = {
    "data.download": ["load_mnist"],
    "data.files": ["TableFiles"],
    "errors": [
        *("DataError", "DivergenceError", "HotpropError", "HotpropWarning"),
        *("LabelError", "ModelFileError", "SettingError", "ShapeError"),
    ],
    "estimators": ["Classifier", "ImageClassifier", "Regressor"],
    "formulas.activations": ["Activation"],
    "formulas.distortion": ["Distortion"],
    "formulas.losses": ["Loss"],
    "formulas.optimizers": ["SGD", "Adam", "Optimizer"],
    "formulas.schedules": ["Schedule"],
    "model": ["Model"],
    "scores": ["calibration_error", "reliability_curve"],
    "network": ["Network"],
    "storage.export": ["export_onnx"],
    "storage.model_file": ["load", "save"],
    "training": ["History", "train"],
    "training.range_test": ["RangeTest", "find_learning_rate"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name == "plots":
        return import_module("hotprop.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'hotprop' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"hotprop.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
