"""The public names, for type checkers and editors. At run time they load on first use."""

from hotprop import plots as plots
from hotprop.data.download import load_mnist as load_mnist
from hotprop.data.files import TableFiles as TableFiles
from hotprop.errors import DataError as DataError
from hotprop.errors import DivergenceError as DivergenceError
from hotprop.errors import HotpropError as HotpropError
from hotprop.errors import HotpropWarning as HotpropWarning
from hotprop.errors import LabelError as LabelError
from hotprop.errors import ModelFileError as ModelFileError
from hotprop.errors import SettingError as SettingError
from hotprop.errors import ShapeError as ShapeError
from hotprop.estimators import Classifier as Classifier
from hotprop.estimators import ImageClassifier as ImageClassifier
from hotprop.estimators import Regressor as Regressor
from hotprop.formulas.activations import Activation as Activation
from hotprop.formulas.distortion import Distortion as Distortion
from hotprop.formulas.losses import Loss as Loss
from hotprop.formulas.optimizers import SGD as SGD
from hotprop.formulas.optimizers import Adam as Adam
from hotprop.formulas.optimizers import Optimizer as Optimizer
from hotprop.formulas.schedules import Schedule as Schedule
from hotprop.model import Model as Model
from hotprop.network import Network as Network
from hotprop.scores import calibration_error as calibration_error
from hotprop.scores import reliability_curve as reliability_curve
from hotprop.storage.export import export_onnx as export_onnx
from hotprop.storage.model_file import load as load
from hotprop.storage.model_file import save as save
from hotprop.training import History as History
from hotprop.training import train as train
from hotprop.training.range_test import RangeTest as RangeTest
from hotprop.training.range_test import find_learning_rate as find_learning_rate

__version__: str
