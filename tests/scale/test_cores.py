"""Counting the cores that a process may use."""

import joblib
import pytest

from hotprop import cores
from hotprop.ensemble.joblib_backend import Backend


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    cores._cores_of.cache_clear()
    yield
    cores._cores_of.cache_clear()


@pytest.mark.parametrize(("limit", "expected"), [("", 8), ("0", 8), ("3", 3), ("64", 8), ("many", 8)])
def test_the_count_is_joblibs_within_the_limit_on_threads(limit, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert cores.usable_cores() == expected


def test_work_leaves_the_process_only_when_a_backend_is_named():
    assert Backend.chosen(cores.usable_cores()) is None
    for settings in ({"n_jobs": 2}, {"backend": "threading"}, {"backend": "sequential"}):
        with joblib.parallel_config(**settings):
            assert Backend.chosen(8) is None
    with joblib.parallel_config("loky", n_jobs=2):
        assert Backend.chosen(8).workers == 2
