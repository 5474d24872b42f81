"""The GPU's engine, on PyTorch's CPU tensors, against the NumPy engine."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from core.problems import ACTIVATIONS, EMBEDDING, TASKS, output_of, problem, start_python, trained
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine

import hotprop
from hotprop.engines import torch as torch_engine
from hotprop.engines import torch_engines
from hotprop.formulas.embedding import Embedding, Lookup, Selection

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map_only  # noqa: E402

from hotprop.engines.torch import steps  # noqa: E402

DISTORTION = hotprop.Distortion((3, 4, 2), shift=1, rotation=10, scale=0.1, stretch=0.1, elastic=0.5)


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def cpu_as_cuda(monkeypatch):
    monkeypatch.setattr(torch_engine, "find_device", lambda name: torch.device("cpu"))


def assert_agrees(net, X, y, optimizer=hotprop.Adam, tolerance=1e-9, **options):
    results = []
    for engine in ("torch", "numpy"):
        copy, rule = net.copy(), optimizer()
        history = hotprop.train(
            copy, X, y, optimizer=rule, epochs=3, batch_size=16, validation=(X, y), engine=engine, **options
        )
        results.append([copy.parameters.flat, rule.state, history.train_loss, history.validation_loss])
    assert not np.allclose(results[0][0], net.parameters.flat)
    for ours, reference in zip(*results, strict=True):
        assert_allclose(ours, reference, rtol=tolerance, atol=tolerance)


def with_everything(dtype="float64"):
    embedding = Embedding(21, EMBEDDING.lookups)
    net, X, y = problem(widths=(embedding.outputs, 9, 7, 3), embedding=embedding, dtype=dtype)
    options = {"dropout": 0.3, "label_smoothing": 0.1, "schedule": "cosine", "fade": "linear"}
    return net, 2 * X, y, options | {"distortion": DISTORTION, "sample_weight": np.arange(len(X)) % 3}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", TASKS)
def test_tasks_and_activations_agree(task, activation):
    assert_agrees(*problem(task, (6, 9, 5, 3), activation, dtype="float64"))


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: hotprop.SGD(0.1),
        lambda: hotprop.SGD(0.1, momentum=0.9, weight_decay=0.1),
        lambda: hotprop.Adam(0.01, weight_decay=0.1, rate_factors={"tables": 3}, decay_factors={"biases": 0}),
    ],
)
def test_embeddings_dropout_distortion_and_weights_agree(optimizer):
    net, X, y, options = with_everything()
    assert_agrees(net, X, y, optimizer, **options)


def test_float32_agrees():
    net, X, y, options = with_everything("float32")
    assert_agrees(net, X, y, tolerance=2e-5, **options)


@pytest.mark.parametrize(
    "embedding",
    [
        Embedding(4),
        Embedding(0, (Lookup(3, False),)),
        Embedding(0, (Lookup(3, True),)),
        Embedding(4, (), Selection(6, (5, 0, 0, 2), True)),
        Embedding(0, (Lookup(3, True),), Selection(3, (2,))),
    ],
)
def test_embeddings_that_lack_a_part_agree(embedding):
    assert_agrees(*problem(widths=(4, 3), embedding=embedding, dtype="float64"), dropout=0.1)


@pytest.mark.parametrize(
    "convert", [lambda X: X.astype(np.uint8), lambda X: X[::-1].astype(np.uint16), scipy.sparse.csr_array]
)
def test_every_kind_of_input_agrees(convert, monkeypatch):
    monkeypatch.setattr(steps, "CELLS_AT_ONCE", 100)
    net, X, y = problem(dtype="float64", input_scale=0.02, input_shift=-1)
    assert_agrees(net, convert(np.abs(40 * X)), y, rows=np.arange(3, 38))


def test_batched_members_equal_members_trained_alone(monkeypatch):
    monkeypatch.setattr(steps, "MAX_QUEUED_STEPS", 3)
    net, X, y, options = with_everything()
    members = [
        options | {"rows": np.arange(count), "seed": count, "epochs": epochs, "batch_size": 8}
        for count, epochs in [(40, 2), (33, 4), (32, 1), (5, 3)]
    ]

    def work(seat, member):
        try:
            return trained(net, X, y, engine=seat, **member)
        finally:
            seat.leave()

    with ThreadPoolExecutor(len(members)) as pool:
        batched = list(pool.map(work, torch_engines("cpu", len(members)), members))
    for parameters, member in zip(batched, members, strict=True):
        assert_allclose(parameters, trained(net, X, y, engine="numpy", **member), atol=1e-9)


class Recording(TorchDispatchMode):
    """Replays a step as a CUDA graph would: the same operations on the same tensors, and no Python."""

    def __init__(self, step, device):
        super().__init__()
        self.calls = []
        step()
        with self:
            step()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        needs_host = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operation.tags}
        assert not needs_host and "lift_fresh" not in str(operation), operation
        self.calls.append((operation, arguments, options or {}, operation(*arguments, **options or {})))
        return self.calls[-1][-1]

    def __call__(self):
        new = {}
        for operation, *given, result in self.calls:
            arguments, options = tree_map_only(torch.Tensor, lambda old: new.get(id(old), old), given)
            results = tree_leaves(operation(*arguments, **options))
            new.update(zip(map(id, tree_leaves(result)), results, strict=True))


def test_the_step_obeys_the_rules_of_graph_capture(monkeypatch):
    monkeypatch.setattr(steps, "captured", Recording)
    net, X, y, options = with_everything()
    assert_agrees(net, X, y, **options)


def test_an_ensemble_is_batched_and_predicts_without_pytorch(cpu_as_cuda, monkeypatch, tmp_path):
    X, y = load_wine(return_X_y=True)
    settings = {"epochs": 3, "hidden_layers": [16], "random_state": 0, "n_jobs": 1}
    batches, run = [], steps.Stepper.run
    monkeypatch.setattr(
        steps.Stepper, "run", lambda self, asked: batches.append(len(asked)) or run(self, asked)
    )
    model = hotprop.Classifier(device="cuda", **settings).fit(X, y)
    assert max(batches) == len(model.model_.networks) > 1
    assert model.score(X, y) > 0.8

    model.save(tmp_path / "model")
    np.save(tmp_path / "X.npy", X)
    code = f"""
        import sys, numpy, hotprop
        sys.modules["torch"] = None
        X = numpy.load({str(tmp_path / "X.npy")!r})
        print(hotprop.load({str(tmp_path / "model")!r}).predict(X).tolist())
    """
    assert output_of(start_python(code)) == str(model.predict(X).tolist())


def test_a_race_runs_with_statistics_screening_and_text(cpu_as_cuda):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X["cellar"] = [f"c{at % 12}" for at in range(len(X))]
    X["note"] = [f"wine {'abc'[label]} from row {at} of shelf {at // 3}" for at, label in enumerate(y)]
    scores = [
        hotprop.Classifier("fast", epochs=4, random_state=0, device=device).fit(X, y).oof_scores_["log_loss"]
        for device in ("cuda", "cpu")
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.05)


def test_a_diverging_ensemble_stops_every_member(cpu_as_cuda):
    model = hotprop.Regressor(device="cuda", optimizer=hotprop.SGD(1e6), epochs=50, hidden_layers=[8])
    with pytest.raises(hotprop.DivergenceError):
        model.fit(*load_wine(return_X_y=True))


def test_a_nan_is_named_and_an_unused_one_is_ignored():
    net, X, y = problem(widths=(EMBEDDING.outputs, 3), embedding=EMBEDDING)
    X[0, 4] = np.nan
    with pytest.raises(hotprop.DataError, match="row 0, column 4"):
        trained(net, X, y, engine="torch")
    rows = np.arange(1, 40)
    assert_allclose(trained(net, X, y, engine="torch", rows=rows), trained(net, X, y, rows=rows), atol=1e-5)


def test_an_untraceable_activation_is_refused():
    net, X, y = problem(activation=hotprop.Activation(np.sin, lambda z, h: np.cos(z)))
    with pytest.raises(hotprop.SettingError, match="can't run on tensors"):
        trained(net, X, y, engine="torch")


@pytest.mark.parametrize("absent", ["GPU", "torch"])
def test_an_absent_gpu_is_refused_before_the_data_is_read(absent, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    if absent == "torch":
        monkeypatch.setitem(sys.modules, "torch", None)
    net, X, _ = problem()
    before = net.parameters.flat.copy()
    with pytest.raises(hotprop.SettingError, match=f"needs? (an NVIDIA )?{absent}"):
        hotprop.train(net, None, None, device="cuda")
    with pytest.raises(hotprop.SettingError, match=f"needs? (an NVIDIA )?{absent}"):
        hotprop.Classifier(device="cuda").fit(X, ["too few labels"])
    assert_array_equal(net.parameters.flat, before)


@pytest.mark.parametrize("options", [{"device": "gpu"}, {"device": "cuda", "engine": "native"}])
def test_a_wrong_device_is_refused(options):
    with pytest.raises(hotprop.SettingError, match=r"Unknown device|runs on the CPU"):
        trained(*problem(), **options)
