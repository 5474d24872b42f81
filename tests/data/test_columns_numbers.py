"""Scaling, knot positions, sparse input, the range flag and leaks."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from data.encoded import encoding_of, fitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.preprocessing import RobustScaler

from hotprop.errors import DataError, HotpropWarning

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def encode(X, **options):
    return encoding_of(X, **options).transform(X)


def leaks(X, y, classification):
    found = fitted(X, y.astype(int if classification else float)).leaks
    return [int(name) if name.isdigit() else name for name, _ in found]


def test_scaling_is_scikit_learns_then_clipped(rng):
    X = rng.lognormal(size=(401, 5))
    z = RobustScaler().fit_transform(X)
    assert_allclose(encode(X, bins=0), z / np.sqrt(1 + z**2 / 9), atol=1e-6)


@pytest.mark.parametrize("bins", [1, 4, 32, 300])
def test_positions_interpolate_the_knots(rng, bins):
    X = np.c_[rng.normal(size=900), rng.integers(0, 4, 900), rng.exponential(size=900).round(1)]
    encoding = encoding_of(X, bins=bins)
    new = np.r_[X, rng.normal(size=(200, 3)) * 5]
    positions = encoding.transform(new)[:, encoding.embedding.values :]
    for knots, x, found in zip(encoding.blocks[0].knots, new.T, positions.T, strict=True):
        assert 2 <= len(knots) <= bins + 1
        assert_allclose(found, np.interp(x, knots, np.arange(len(knots))), rtol=1e-6, atol=1e-6)


def test_a_mostly_zero_column_keeps_its_detail(rng):
    X = (rng.uniform(100, 900, 2000) * (rng.random(2000) < 0.08))[:, None]
    X[0] = 1e12
    encoding = encoding_of(X, bins=32)
    assert encoding.embedding.lookups[0].size > 16 and 300 < encoding.blocks[0].scale[0] < 700


@pytest.mark.parametrize(("factor", "offset"), [(1e9, 0), (1e-200, 0), (1e200, 0), (1, 1.7e9)])
def test_units_and_offsets_change_nothing(rng, factor, offset):
    X = rng.normal(size=(300, 2))
    assert_allclose(encode(X * factor + offset), encode(X), atol=1e-4)


def test_wild_cells_have_bounded_influence(rng):
    X = rng.normal(size=(300, 2))
    wild = X.copy()
    wild[:2] = [[999999, 1.7e308], [-999999, -1.7e308]]
    encoding = encoding_of(wild, bins=0)
    encoding.check()
    assert abs(encoding.transform(wild)).max() <= 3
    assert_allclose(encoding.transform(X), encode(X, bins=0), atol=0.1)


def test_a_gap_is_the_centre_plus_an_indicator():
    encoding = encoding_of(np.array([[1, 1], [2, 2], [3, 3], [np.nan, 2]]), bins=0)
    assert_array_equal(encoding.transform([[np.nan, np.nan], [2, 2]]), [[0, 0, 1], [0, 0, 0]])


def test_layouts_and_dtypes_agree_and_are_not_modified(rng):
    X = rng.integers(0, 50, (100, 4))
    frozen = X.astype(float)
    frozen.flags.writeable = False
    for same in frozen, np.asfortranarray(X), X.astype(">f4"), X.astype("u1"), X.repeat(2, axis=1)[:, ::2]:
        assert_array_equal(encode(same), encode(X))
    assert_array_equal(encode(np.ma.masked_equal(X, 3)), encode(np.where(X == 3, np.nan, X)))


def test_cells_that_the_sample_misses_still_count():
    X = np.zeros((300_000, 3))
    X[:, 2] = np.nan
    X[123_457] = [5, np.nan, 2]
    encoding = encoding_of(X)
    assert all(column.used for column in encoding.columns) and encoding.embedding.values == 5
    assert np.isfinite(encoding.transform(X)).all()
    X[250_001, 1] = np.inf
    with pytest.raises(DataError, match="Column 1 has inf in row 250001"):
        encoding.transform(X)


def test_memory_stays_near_the_outputs_size(rng):
    X = rng.integers(0, 256, (5000, 784), dtype=np.uint8)
    encoding = encoding_of(X, bins=0)
    tracemalloc.start()
    size = encoding.transform(X).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * size


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array])
def test_sparse_and_dense_agree(rng, form):
    X = rng.normal(size=(200, 12)) * (rng.random((200, 12)) < 0.2) * 1000
    X[:, 3], X[5, 7], X[6, 0] = 0, np.nan, 1e15
    matrix = form(X)
    encoding = encoding_of(matrix)
    encoded = encoding.transform(matrix)
    assert encoded.format == "csr" and encoded.dtype == np.float32 and abs(encoded).max() <= 3
    assert encoded.shape[1] == encoding.embedding.values == 12 and encoded.nnz == np.count_nonzero(X)
    assert_array_equal(encoding.transform(X).toarray(), encoded.toarray())
    assert_array_equal(encoding_of(X).transform(matrix), encode(X))
    assert_array_equal(matrix.toarray(), X)
    X[9, 8] = 1e6
    assert_array_equal(np.flatnonzero(encoding.out_of_range(form(X))), [9])
    X[9, 8] = np.inf
    with pytest.raises(DataError, match="Column 8 has inf in row 9"):
        encoding.transform(form(X))


def test_a_matrix_too_large_to_densify(rng):
    X = sparse.random_array((1_000_000, 50_000), density=4e-6, format="csr", rng=rng)
    assert encode(X).nnz == X.nnz
    assert leaks(X, rng.integers(0, 2, X.shape[0]), True) == []


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits, load_iris])
def test_only_far_rows_are_out_of_range(load):
    X = load().data
    encoding = encoding_of(X[::2])
    assert encoding.out_of_range(X[1::2]).mean() < 0.02
    with pytest.warns(HotpropWarning, match="far larger"):
        assert encoding.out_of_range(X[1::2] * 100).all()


def test_a_column_that_restates_the_class_is_a_leak(rng):
    y = rng.integers(0, 3, 500)
    frame = pd.DataFrame(
        {
            "weak": y + rng.normal(size=500),
            "score": y + rng.random(500) / 2,
            "status": np.array(["a", "b", "c"])[y],
            "detail": [f"{label}x{at % 4}" for at, label in enumerate(y)],
            "many": pd.Categorical(rng.integers(0, 300, 500)),
            "refund": np.where(y == 0, np.nan, rng.normal(size=500)),
        }
    )
    assert leaks(frame, y, True) == ["score", "status", "detail"]
    assert "refund" in leaks(frame, (y == 0).astype(int), True)


def test_columns_that_add_up_to_the_target_are_leaks(rng):
    X = rng.lognormal(size=(500, 8)) * [1, 5, 1, 1, 6, 1, 4, 1]
    assert leaks(X, (X[:, 1] + X[:, 4] - X[:, 6])[:, None], False) == [1, 4, 6]
    assert leaks(X, np.log(X[:, [2]]), False) == [2]
    assert leaks(X, X @ rng.normal(size=(8, 1)), False) == []


@pytest.mark.parametrize("rows", [30, 100, 3000])
def test_noise_is_no_leak(rng, rows):
    X = np.c_[rng.normal(size=(rows, 300)), rng.random((rows, 50)) < 0.02]
    assert leaks(X, np.sort(rng.random(rows) < 0.1).astype(int), True) == []
    assert leaks(X, np.sort(rng.lognormal(0, 3, (rows, 2)), axis=0), False) == []
