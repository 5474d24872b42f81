"""The network itself: explicit, with no hidden steps."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from hotprop.checks import check_examples, check_inputs, refuse_non_finite
from hotprop.cores import check_threads
from hotprop.engines import choose_engine
from hotprop.engines.contract import Inputs, NotFiniteError, Predictor
from hotprop.engines.gradients import mean_gradients
from hotprop.errors import DataError, SettingError, ShapeError
from hotprop.formulas import Array, Floats
from hotprop.formulas.activations import Activation, find_activation, initial_gain
from hotprop.formulas.architecture import Architecture, LayerArrays, Parameters, Trace
from hotprop.formulas.embedding import Embedding
from hotprop.formulas.losses import Loss
from hotprop.formulas.tasks import find_task
from hotprop.saving import Saveable
from hotprop.torch_modules import read_module, to_module
from hotprop.wording import Summary


class Network(Saveable):
    """Fully connected layers: h(l) = φ(h(l-1) W(l)ᵀ + b(l)), ending in the task's output function.

    >>> net = Network([784, 128, 10], task="multiclass", activation="relu", seed=0)
    >>> net.weights[0].shape, net.biases[0].shape
    ((128, 784), (128,))

    `widths` runs from the inputs to the outputs. The network reads `X * input_scale + input_shift`.
    A regression's `loss` is "squared_error" unless another name, or a `Loss`, is given.
    """

    def __init__(
        self,
        widths: Sequence[int],
        task: str,
        activation: str | Activation = "relu",
        *,
        loss: str | Loss | None = None,
        seed: int | None = None,
        dtype: DTypeLike = "float32",
        input_scale: float = 1.0,
        input_shift: float = 0.0,
        embedding: Embedding | None = None,
    ) -> None:
        architecture = Architecture(
            _whole_numbers(widths),
            find_task(task, loss),
            find_activation(activation),
            np.dtype(dtype),
            float(input_scale),
            float(input_shift),
            embedding,
        )
        self._adopt(Parameters(architecture))
        self._randomize(np.random.default_rng(seed))

    @classmethod
    def untrained(cls, architecture: Architecture, seed: int) -> Self:
        network = cls.from_parameters(Parameters(architecture))
        network._randomize(np.random.default_rng(seed))
        return network

    @classmethod
    def from_parameters(cls, parameters: Parameters) -> Self:
        """A network that uses these very arrays."""
        network = cls.__new__(cls)
        network._adopt(parameters)
        return network

    @classmethod
    def from_sklearn(cls, mlp: Any) -> Self:
        """The network inside a fitted `MLPClassifier` or `MLPRegressor`. Class k is `mlp.classes_[k]`."""
        tasks = {
            "identity": "regression",
            "exp": "regression",
            "softmax": "multiclass",
            "logistic": "multilabel",
        }
        if getattr(mlp, "out_activation_", None) not in tasks:
            raise SettingError("Pass a fitted MLPClassifier, or a fitted MLPRegressor.")
        widths = [len(mlp.coefs_[0]), *map(len, mlp.intercepts_)]
        task = (
            "binary" if (mlp.out_activation_, widths[-1]) == ("logistic", 1) else tasks[mlp.out_activation_]
        )
        activation = mlp.activation.replace("logistic", "sigmoid")
        loss = "poisson" if mlp.out_activation_ == "exp" else None
        network = cls(widths, task, activation, loss=loss, dtype=mlp.coefs_[0].dtype)
        network.weights = [weights.T for weights in mlp.coefs_]
        network.biases = mlp.intercepts_
        return network

    @classmethod
    def from_torch(cls, module: Any, task: str) -> Self:
        """A copy of a `torch.nn.Sequential` of `Linear` layers, with one kind of activation between them."""
        weights, biases, activation = read_module(module, task)
        widths = [weights[0].shape[1], *map(len, weights)]
        network = cls(widths, task, activation, dtype=weights[0].dtype)
        network.weights, network.biases = weights, biases
        return network

    def to_torch(self) -> Any:
        """A copy as a `torch.nn.Sequential`, which gives the logits."""
        return to_module(self.parameters)

    def _adopt(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.architecture = parameters.architecture
        self._predictors: dict[str, Predictor] = {}

    def _randomize(self, random: np.random.Generator) -> None:
        architecture = self.architecture
        gains = [initial_gain(architecture.activation)] * (len(self.weights) - 1) + [1.0]
        for weights, gain in zip(self.weights, gains, strict=True):
            weights[:] = random.standard_normal(weights.shape, architecture.dtype)
            weights *= gain / weights.shape[1] ** 0.5
        if architecture.embedding:
            self.parameters.named["scales"][:] = 1

    @property
    def weights(self) -> LayerArrays:
        """W(l), of shape (units, inputs). Writing into them changes the network."""
        return self.parameters.weights

    @weights.setter
    def weights(self, arrays: Iterable[Any]) -> None:
        self.weights.assign(arrays)

    @property
    def biases(self) -> LayerArrays:
        return self.parameters.biases

    @biases.setter
    def biases(self, arrays: Iterable[Any]) -> None:
        self.biases.assign(arrays)

    @property
    def widths(self) -> list[int]:
        return list(self.architecture.widths)

    @property
    def task(self) -> str:
        return self.architecture.task.name

    def forward(self, X: Any, *, engine: str = "auto") -> Trace:
        """Every z(l) and h(l), with a row an example."""
        inputs = check_inputs(X, self.architecture)
        try:
            return self._predictor(engine).trace(inputs)
        except NotFiniteError:
            raise self._not_finite(inputs) from None

    def logits(self, X: Any, *, engine: str = "auto", threads: int | None = None) -> Floats:
        return self._output(X, engine, threads, logits=True)

    def predict(self, X: Any, *, engine: str = "auto", threads: int | None = None) -> Array:
        """Class indices, 0/1 labels or numbers, in the format of the task's labels."""
        return self.architecture.task.decide(self._output(X, engine, threads))

    def predict_proba(self, X: Any, *, engine: str = "auto", threads: int | None = None) -> Floats:
        """Probabilities of shape (examples, outputs), or (examples,) for a binary network."""
        task = self.architecture.task
        if not task.is_classification:
            raise SettingError("A regression network gives numbers, not probabilities. Use predict.")
        output = self._output(X, engine, threads)
        return output[:, 0] if task.is_binary else output

    def loss(self, X: Any, y: Any, sample_weight: Any = None, *, engine: str = "auto") -> float:
        """The task's loss, averaged over the examples."""
        inputs, targets, weights = check_examples(X, y, sample_weight, self.architecture)
        return self.architecture.task.mean_loss(self.logits(inputs, engine=engine), targets, weights)

    def gradients(self, X: Any, y: Any, sample_weight: Any = None, *, engine: str = "auto") -> Parameters:
        """∂loss/∂θ by backpropagation: `.weights` and `.biases`, shaped like the parameters."""
        examples = check_examples(X, y, sample_weight, self.architecture)
        try:
            return mean_gradients(choose_engine(engine, self.architecture), self.parameters, examples)
        except NotFiniteError:
            raise self._not_finite(examples.inputs) from None

    def collapse(self) -> Network:
        """The one affine map that identity layers amount to, as a network with no hidden layer."""
        architecture = self.architecture
        if len(self.weights) > 1 and architecture.activation.name != "identity":
            raise SettingError(
                f"Only identity layers collapse into one; these are {architecture.activation.name}."
            )
        weights, biases = self.weights[0].astype(np.float64), self.biases[0].astype(np.float64)
        for W, b in zip(self.weights[1:], self.biases[1:], strict=True):
            weights, biases = W @ weights, W @ biases + b
        single = Parameters(replace(architecture, widths=(architecture.widths[0], architecture.outputs)))
        merged = self.parameters.named | {"weights.0": weights, "biases.0": biases}
        for name, array in single.named.items():
            array[...] = merged[name]
        return Network.from_parameters(single)

    def copy(self, loss: str | Loss | None = None) -> Network:
        """With another loss, if one is given."""
        architecture = self.architecture
        parameters = Parameters(
            replace(architecture, task=find_task(self.task, loss)) if loss else architecture
        )
        parameters.flat[:] = self.parameters.flat
        return Network.from_parameters(parameters)

    def frozen(self) -> Network:
        """A read-only copy. It predicts faster, since engines needn't reread its weights at each call."""
        flat = self.parameters.flat.copy()
        flat.flags.writeable = False
        return Network.from_parameters(Parameters(self.architecture, flat))

    def summary(self) -> str:
        architecture = self.architecture
        lines = [f"{self.task} network, {architecture.size:,} parameters, {architecture.dtype}"]
        if architecture.embedding:
            lines.append(f"embedding  {architecture.inputs} columns to {architecture.widths[0]} inputs")
        for layer, (inputs, units) in enumerate(pairwise(architecture.widths), start=1):
            function = "logits" if layer == len(self.weights) else architecture.activation.name
            lines.append(f"layer {layer}  {f'W ({units}, {inputs})':<18}{f'b ({units},)':<12}{function}")
        return Summary("\n".join(lines))

    def __repr__(self) -> str:
        task, activation = self.architecture.task, self.architecture.activation.name
        loss = "" if task == find_task(task.name) else f", loss={task.loss_name!r}"
        return f"Network({self.widths}, task={task.name!r}, activation={activation!r}{loss})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.parameters, self.parameters.flat.flags.writeable)

    def __getstate__(self) -> dict[str, Any]:
        """For savers that read the attributes, as skops does. Predictors hold machine code."""
        return vars(self) | {"_predictors": {}}

    def _output(self, X: Any, engine: str, threads: int | None, logits: bool = False) -> Floats:
        inputs = check_inputs(X, self.architecture)
        predictor = self._predictors.get(engine) or self._predictor(engine)  # each call shows, for one row
        if threads is not None:
            check_threads(threads)
        try:
            return predictor.logits(inputs, threads) if logits else predictor.output(inputs, threads)
        except NotFiniteError:
            raise self._not_finite(inputs) from None

    def _predictor(self, engine: str) -> Predictor:
        if engine not in self._predictors:
            self._predictors[engine] = choose_engine(engine, self.architecture).Predictor(self.parameters)
        return self._predictors[engine]

    def _not_finite(self, inputs: Inputs) -> DataError:
        refuse_non_finite(inputs, self.architecture)
        if not np.isfinite(self.parameters.flat).all():
            return DataError("The network's own weights hold NaN or infinity.")
        return DataError(
            f"The results are not finite: X is too large for these weights in {self.architecture.dtype}."
        )


def _restore(parameters: Parameters, is_writeable: bool) -> Network:
    network = Network.from_parameters(parameters)
    return network.copy() if is_writeable else network.frozen()


def _whole_numbers(widths: Sequence[int]) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, widths))
    except TypeError:
        raise ShapeError(f"widths must be whole numbers, such as [784, 128, 10]; got {widths!r}.") from None
