"""The plots draw the numbers that scikit-learn computes."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_digits
from sklearn.inspection import permutation_importance

import hotprop
from hotprop import plots

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1600, 4))
SIGNALS = X[:, [2, 0, 1]] * [2, 1, 0.5] + RANDOM.normal(size=(1600, 3))
TARGETS = {
    "binary": SIGNALS[:, 0] > 1,
    "multiclass": np.array(["ash", "elm", "oak"])[SIGNALS.argmax(axis=1)],
    "multilabel": (SIGNALS > 0).astype(int),
    "regression": np.column_stack([SIGNALS.sum(axis=1), 100 * SIGNALS[:, 1]]),
}
WEIGHTS = RANDOM.integers(0, 4, 1000)
SMALL = {"hidden_layers": (16,), "epochs": 10, "n_jobs": 1, "random_state": 0}


@pytest.fixture(scope="module")
def models():
    kinds = dict.fromkeys(TARGETS, hotprop.Classifier) | {"regression": hotprop.Regressor}
    return {task: kinds[task](**SMALL).fit(X[1000:], y[1000:]) for task, y in TARGETS.items()}


def predictions(models, task, weights=None):
    return plots.Predictions.of(models[task], X[:1000], TARGETS[task][:1000], weights)


def drawn(plot, subject, **options):
    ax = Figure().add_subplot()
    assert plot(subject, ax, **options) is ax
    return ax


def counts(ax):
    return [float(text.get_text().replace(",", "")) for text in ax.texts]


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_confusion_matrix(models, task):
    ax = drawn(plots.confusion_matrix, predictions(models, task, WEIGHTS))
    predicted = models[task].predict(X[:1000])
    expected = metrics.confusion_matrix(TARGETS[task][:1000], predicted, sample_weight=WEIGHTS)
    assert counts(ax) == expected.ravel().tolist()


def test_each_label_has_its_four_outcomes(models):
    ax = drawn(plots.confusion_matrix, predictions(models, "multilabel"))
    predicted = models["multilabel"].predict(X[:1000])
    expected = metrics.multilabel_confusion_matrix(TARGETS["multilabel"][:1000], predicted)
    assert counts(ax) == expected.reshape(3, 4)[:, ::-1].ravel().tolist()


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize(
    ("plot", "score"),
    [
        (plots.roc_curves, metrics.roc_auc_score),
        (plots.precision_recall_curves, metrics.average_precision_score),
    ],
)
def test_curves_enclose_the_areas_that_they_state(models, task, plot, score):
    model, y = models[task], TARGETS[task][:1000]
    is_on, given = y if task == "multilabel" else y[:, None] == model.classes_, model.predict_proba(X[:1000])
    columns = [1] if task == "binary" else range(3)
    expected = [score(is_on[:, at], given[:, at], sample_weight=WEIGHTS) for at in columns]
    curves, labels = drawn(plot, predictions(models, task, WEIGHTS)).get_legend_handles_labels()
    assert [label.split()[0] for label in labels] == [f"{area:.3f}" for area in expected]
    areas = [np.trapezoid(curve.get_ydata(), curve.get_xdata()) for curve in curves]
    assert areas == pytest.approx(expected, abs=0.01)


def test_reliability_diagram(models):
    curve = drawn(plots.reliability_diagram, predictions(models, "binary")).lines[0]
    given = models["binary"].predict_proba(X[:1000])[:, 1]
    np.testing.assert_allclose(
        curve.get_data()[::-1],
        calibration_curve(TARGETS["binary"][:1000], given, n_bins=10, strategy="uniform"),
    )


def test_regression_plots(models):
    true, predicted = TARGETS["regression"][:1000, 1], models["regression"].predict(X[:1000])[:, 1]
    for plot, up in ((plots.predicted_against_true, true), (plots.residuals, true - predicted)):
        points = drawn(plot, predictions(models, "regression"), target=1).collections[0].get_offsets()
        np.testing.assert_allclose(points, np.column_stack([predicted, up]))


def test_importance(models):
    found = plots.Importance.of(predictions(models, "multiclass"))
    expected = permutation_importance(
        models["multiclass"], X[:1000], TARGETS["multiclass"][:1000], scoring="neg_log_loss", random_state=0
    ).importances_mean
    assert found.columns == [2, 0, 1, 3]
    np.testing.assert_allclose(found.rises, expected[found.columns], rtol=0.15, atol=0.005)
    assert [bar.get_width() for bar in drawn(plots.column_importance, found).patches] == found.rises.tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
def test_the_columns_that_matter_are_found_in_a_wide_table(form):
    random = np.random.default_rng(0)
    wide = random.normal(size=(800, 400)) * (random.random((800, 400)) < 0.5)
    y = 2 * wide[:, 333] + wide[:, 17]
    model = hotprop.Regressor("fast", **SMALL).fit(form(wide[:600]), y[:600])
    found = plots.Importance.of(plots.Predictions.of(model, form(wide[600:]), y[600:]))
    assert found.columns[:2] == [333, 17] and found.unmeasured == 300


def test_image_plots(digit_model):
    digits = load_digits()
    found = plots.Predictions.of(digit_model, digits.images[1400:], digits.target[1400:])
    worst = digits.images[1400:][found.worst(1).rows]
    first = drawn(plots.confident_mistakes, found).child_axes[0]
    assert first.get_title().endswith(f"→ {digit_model.predict(worst)[0]}")

    tile = drawn(plots.first_layer_weights, digit_model).images[0].get_array()[1:9, 1:9].ravel()
    assert np.corrcoef(tile, digit_model.model_.networks[0].weights[0])[0, 1:].max() > 0.9999


def test_a_plot_for_another_task_is_refused(models):
    for plot, task in [
        (plots.roc_curves, "regression"),
        (plots.residuals, "binary"),
        (plots.confident_mistakes, "binary"),
    ]:
        with pytest.raises(hotprop.SettingError, match=r"is for a|needs a model of images"):
            drawn(plot, predictions(models, task))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_network_is_plotted_with_no_estimator(form):
    X, y = load_digits(return_X_y=True)
    net = hotprop.Network([64, 16, 10], "multiclass", seed=0, input_scale=1 / 16)
    history = hotprop.train(net, X, y, epochs=2, validation=(X, y))
    predictions = plots.Predictions.of(net, form(X), y)
    assert predictions.evaluate().scores["accuracy"] == pytest.approx((net.predict(X) == y).mean())
    assert plots.accuracy_curve(history).lines[0].get_ydata().tolist() == history.validation_accuracy
    worst = plots.confident_mistakes(predictions).child_axes[0].images[0].get_array()
    assert (worst.ravel() == X[predictions.worst(1).rows[0]]).all()
    assert plots.first_layer_weights(net).images
    assert plots.confusion_matrix(predictions).images
    for plot in plots.roc_curves, plots.precision_recall_curves, plots.reliability_diagram:
        assert plot(predictions).lines
    with pytest.raises(hotprop.SettingError):
        plots.Importance.of(predictions)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_regression_network_is_plotted_in_its_targets_units(loss):
    net, X, y = hotprop.Network([3, 1], "regression", loss=loss, seed=0), np.eye(3), [1.5, 2, 3]
    predictions = plots.Predictions.of(net, X, y)
    assert np.allclose(predictions.output[:, 0], net.predict(X))
    assert plots.predicted_against_true(predictions).collections
    assert plots.residuals(predictions).collections
    with pytest.raises(hotprop.SettingError, match="3 inputs"):
        plots.first_layer_weights(net)


@pytest.mark.parametrize(("task", "y"), [("binary", [0, 1, 1]), ("multilabel", [[0, 1], [1, 1], [1, 0]])])
def test_a_network_of_yes_or_no_is_plotted(task, y):
    net = hotprop.Network([3, np.size(y) // 3], task, seed=0)
    predictions = plots.Predictions.of(net, np.eye(3), y)
    assert np.allclose(predictions.output.ravel(), net.predict_proba(np.eye(3)).ravel())
    assert plots.roc_curves(predictions).lines
