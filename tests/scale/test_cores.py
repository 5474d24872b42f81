"""Counting the cores that a process may use."""

import os
import struct

import joblib
import pytest

from hotprop import cores, processor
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


def sysfs(folder, siblings, capacities=None, performance=None):
    for number, own in enumerate(siblings):
        (topology := folder / f"system/cpu/cpu{number}/topology").mkdir(parents=True)
        (topology / "thread_siblings_list").write_text(f"{own}\n")
        if capacities:
            (topology.parent / "cpu_capacity").write_text(f"{capacities[number]}\n")
    if performance:
        (folder / "cpu_core").mkdir()
        (folder / "cpu_core/cpus").write_text(f"{performance}\n")
    return folder


HYBRID = {"siblings": ["0-1", "0-1", "2-3", "2-3", 4, 5, 6, 7], "performance": "0-2,3"}


@pytest.mark.parametrize(
    ("layout", "allowed", "expected"),
    [
        ({"siblings": ["0,4", "1,5", "2,6", "3,7"] * 2}, range(8), 4),
        ({"siblings": ["0,4", "1,5", "2,6", "3,7"] * 2}, [0, 1, 4], 2),
        (HYBRID, range(8), 2),
        (HYBRID, [5, 6, 7], 3),
        ({"siblings": range(8), "capacities": [400] * 4 + [870] * 3 + [1024]}, range(8), 4),
    ],
)
def test_hyperthreads_and_efficiency_cores_are_not_counted_on_linux(layout, allowed, expected, tmp_path):
    assert processor.count_in_sysfs(sysfs(tmp_path, **layout), allowed) == expected


def test_efficiency_cores_are_not_counted_on_windows():
    records = b"".join(struct.pack("<IIBB38x", 0, 48, 1, each) for each in [1, 1, 0, 0, 0, 0, 1])
    assert processor.count_in_windows_records(records) == 3


def test_this_machine_has_some_performance_cores():
    assert 1 <= (processor.performance_cores() or 1) <= os.cpu_count()


def test_a_step_gets_only_the_threads_that_pay_and_that_keep_pace(monkeypatch):
    monkeypatch.setattr(cores, "performance_cores", lambda: 6)
    assert [cores.partners_for(products, 32) for products in (5000, 20_000, 100_000, 10**7)] == [1, 2, 4, 6]
    assert cores.partners_for(10**7, 32, most=3) == 3
